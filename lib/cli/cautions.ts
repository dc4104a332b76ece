import { spawnSync } from 'node:child_process';
import { dirname, resolve } from 'node:path';
import type { CheckedPipeline } from '../config';
import type { Pipeline } from '../config/pipeline';
import { isFolder } from '../config/sources';
import { gitEnvironment } from '../runner/sources/git-environment';
import { note } from './output';

/** Says, before a local run, why a pass might not mean what its reader takes it to. */
export function noteCautions(
  file: string,
  { pipeline, warnings }: CheckedPipeline,
  refs: Readonly<Record<string, string>> = {},
): void {
  for (const warning of warnings) note(warning);
  noteUncommitted(file, pipeline, refs);
}

/** Whoever edits a repository that a `url` names would otherwise take a cached pass for a test of the edit. */
function noteUncommitted(file: string, { sources }: Pipeline, refs: Readonly<Record<string, string>>): void {
  for (const [name, source] of sources) {
    if (source.kind !== 'git' || !isFolder(source.url) || source.ref || Object.hasOwn(refs, name)) continue;
    const cwd = resolve(dirname(file), source.url);
    const args = ['--no-optional-locks', 'status', '--porcelain', '--untracked-files=no'];
    if (spawnSync('git', args, { cwd, env: gitEnvironment(process.env) }).stdout?.length) {
      note(`Source ${name} is the last commit of ${cwd}. The changes there that are not committed are left out.`);
    }
  }
}
