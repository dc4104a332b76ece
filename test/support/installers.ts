import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { rm, symlink } from 'node:fs/promises';
import { machine, type } from 'node:os';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { UV } from '../../lib/runner/programs';
import { pythonTool, ROOT, tempFolder } from './paths';
import { mustRun, run } from './programs';

/** Installs with real pip or uv, from the given indexes alone. `installed` holds `name-version` for each project. */
export async function install(tool: 'pip' | 'uv', args: string[]) {
  const target = tempFolder();
  const command =
    tool === 'pip'
      ? ['install', '--isolated', '--disable-pip-version-check', '--no-input', '--retries', '0']
      : ['pip', 'install', '--no-config', '--python', pythonTool('python')];
  const settings = Object.keys(process.env).filter((name) => /^(PIP|UV)_|_PROXY$/i.test(name));
  const env = { ...Object.fromEntries(settings.map((name) => [name, undefined])), PIP_CONFIG_FILE: '/dev/null' };
  const result = await run(pythonTool(tool), [...command, '--no-cache-dir', '--target', target, ...args], { env });
  const installed = readdirSync(target).flatMap((name) => /^.*(?=\.dist-info$)/.exec(name) ?? []);
  return { ...result, installed: installed.sort() };
}

/**
 * The `bin` folder of a virtual environment that holds `requirements`, for tools whose pins would clash in `.venv`.
 * It is made once and kept under `.cache`.
 */
export async function toolEnvironment(...requirements: string[]) {
  const folder = await kept(requirements, async (own) => {
    await mustRun(pythonTool('python'), ['-m', 'venv', '--without-pip', own]);
    await mustRun(pythonTool('pip'), ['--python', join(own, 'bin', 'python'), 'install', '--quiet', ...requirements]);
  });
  return join(folder, 'bin');
}

/** A folder with the wheel that `pip download` gets for these arguments. It is kept too. */
export function downloads(...args: string[]) {
  return kept(['download', ...args], (own) =>
    mustRun(pythonTool('pip'), ['download', '--no-deps', '-d', own, ...args]),
  );
}

async function kept(name: string[], fill: (folder: string) => Promise<unknown>) {
  const folder = join(ROOT, '.cache', 'tools', sha256(name.join('\n')).slice(0, 16));
  if (!existsSync(folder)) {
    // Two test files may ask at once, so each fills a folder of its own, and the first to finish is linked.
    const own = `${folder}-${randomUUID()}`;
    await fill(own);
    await symlink(own, folder).catch(() => rm(own, { recursive: true }));
  }
  return folder;
}

/** Variables that give the runner a cache in which this script is the uv that it has fetched. */
export function cacheWithUv(script: string) {
  const XDG_CACHE_HOME = tempFolder({ 'gpu-wheels/.keep': '' });
  const program = join(XDG_CACHE_HOME, 'gpu-wheels', `uv-${UV.version}-${type()}-${machine()}`);
  writeFileSync(program, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { XDG_CACHE_HOME };
}

/** Variables that give the runner an empty cache with the real uv in it, on the disk that jobs run on. */
export const ownCache = () => cacheWithUv(`exec ${pythonTool('uv')} "$@"`);
