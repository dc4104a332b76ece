import { spawnSync } from 'node:child_process';
import { dirname, resolve } from 'node:path';
import { firstOf } from '../base/text';
import type { CheckedPipeline } from '../config';
import type { Pipeline } from '../config/pipeline';
import { isFolder } from '../config/sources';
import { gitEnvironment } from '../runner/sources/git-environment';
import { note } from './output';

/** Before a local run, prints the description's warnings, and names the sources whose edits will not be tested. */
export function noteCautions(
  file: string,
  { pipeline, warnings }: CheckedPipeline,
  refs: Readonly<Record<string, string>> = {},
): void {
  for (const warning of warnings) note(warning);
  noteUncommitted(file, pipeline, refs);
}

/**
 * A `url` source is the repository's last commit. Without this note, a user would think that their edits had passed.
 */
function noteUncommitted(file: string, { sources }: Pipeline, refs: Readonly<Record<string, string>>): void {
  for (const [name, source] of sources) {
    if (source.kind !== 'git' || !isFolder(source.url) || source.ref || Object.hasOwn(refs, name)) continue;
    const cwd = resolve(dirname(file), source.url);
    const args = ['--no-optional-locks', 'diff', '--name-only', '--relative', '-z', 'HEAD'];
    const { stdout } = spawnSync('git', args, { cwd, env: gitEnvironment(process.env), encoding: 'utf8' });
    // The pipeline file is read as it is now.
    const edited = (stdout ?? '').split('\0').filter((path) => path && resolve(cwd, path) !== resolve(file));
    if (edited.length === 0) continue;
    note(
      `Warning: The source "${name}" is the last commit of ${cwd}. Your changes to ${firstOf(edited, 3)} are not committed, so they are left out.`,
    );
  }
}
