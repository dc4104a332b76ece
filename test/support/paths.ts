import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

export const ROOT = join(__dirname, '..', '..');

/** A program of the pinned virtual environment: `uv`, `moto_server`, `cfn-lint`, `python`. */
export const pythonTool = (name: string) => join(ROOT, '.venv', 'bin', name);

export function sitePackages(venv = join(ROOT, '.venv')) {
  return join(venv, 'lib', readdirSync(join(venv, 'lib'))[0]!, 'site-packages');
}

/** A file of the optional reference folder beside the checkout, or undefined in a plain clone. */
export function sharedFile(path: string) {
  const file = join(ROOT, '..', 'shared', path);
  if (existsSync(file)) return file;
  process.stderr.write(
    `Notice: ../shared/${path} is not beside this checkout, so the tests made from it are left out.\n`,
  );
  return undefined;
}

const folders: string[] = [];
afterAll(() => {
  for (const folder of folders) rmSync(folder, { recursive: true, force: true });
});

/** A new folder holding `files`, removed when the test file ends. */
export function tempFolder(files: Record<string, string | Buffer> = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'gpu-wheels-test-')));
  folders.push(folder);
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}
