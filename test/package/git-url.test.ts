import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { version } from '../../package.json';
import { ROOT, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { installInEmptyApp, SLOW } from './installed';

/** The working tree as a repository of its own, so that changes are tested before they are committed. */
async function commitWorkingTree() {
  const repository = tempFolder();
  const files = await mustRun('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const file of files.split('\0').filter((file) => file && existsSync(join(ROOT, file)))) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  const commit = 'git init -q && git add -f . && git -c user.name=test -c user.email=test@example.com commit -qm test';
  await mustRun('sh', ['-c', commit], { cwd: repository });
  return repository;
}

// packed.test.ts shows that these files work.
test(
  'installed from a git URL, the package builds itself into the same files as the tarball has',
  async () => {
    const app = await installInEmptyApp(`git+file://${await commitWorkingTree()}`);
    const [{ files }] = JSON.parse(
      await mustRun('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], { cwd: ROOT }),
    );
    const hashesIn = (folder: string) => files.map(({ path }) => [path, sha256(readFileSync(join(folder, path)))]);
    expect(hashesIn(join(app, 'node_modules/cdk-gpu-wheels'))).toEqual(hashesIn(ROOT));
    expect(await mustRun(join(app, 'node_modules/.bin/gpu-wheels'), ['--version'])).toBe(`${version}\n`);
  },
  SLOW,
);
