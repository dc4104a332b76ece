import { spawnSync } from 'node:child_process';
import { dirname, resolve } from 'node:path';
import { firstOf } from '../base/text';
import type { Pipeline } from '../config/pipeline';
import { isFolder } from '../config/sources';
import { gitEnvironment } from '../runner/sources/git-environment';

/** A `url` source is the repository's last commit. Without a warning, a user would think that their edits had passed. */
export function uncommittedWarnings(
  file: string,
  { sources }: Pipeline,
  refs: Readonly<Record<string, string>> = {},
): string[] {
  return [...sources].flatMap(([name, source]) => {
    if (source.kind !== 'git' || !isFolder(source.url) || source.ref || Object.hasOwn(refs, name)) return [];
    const cwd = resolve(dirname(file), source.url);
    const args = ['--no-optional-locks', 'diff', '--name-only', '--relative', '-z', 'HEAD'];
    const { stdout } = spawnSync('git', args, { cwd, env: gitEnvironment(process.env), encoding: 'utf8' });
    // The pipeline file is read as it is now.
    const edited = (stdout ?? '').split('\0').filter((path) => path && resolve(cwd, path) !== resolve(file));
    if (edited.length === 0) return [];
    return `The source "${name}" is the last commit of ${cwd}. Your changes to ${firstOf(edited, 3)} are not committed, so they are left out.`;
  });
}
