import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { normalizeProject } from '../../wheels';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from './job';
import type { NeededWheel } from './needed-wheels';
import type { Python } from './python';

/** What a wheel job does when it has no `command`: a PEP 517 build into `$OUTPUT_DIR`. Gives pip's status. */
export async function buildWheel(
  { task, folders }: JobContext,
  environment: Environment,
  python: Python,
  needed: readonly NeededWheel[],
): Promise<number> {
  if (!['pyproject.toml', 'setup.py'].some((file) => existsSync(join(folders.working, file)))) {
    const { subdirectory } = task.settings;
    const where = subdirectory === undefined ? 'at the top' : `in the folder ${subdirectory}`;
    const advice = 'Set "subdirectory" to the folder of the project.';
    throw new JobFailure('no-wheel', `There is no pyproject.toml or setup.py ${where} of the source. ${advice}`);
  }
  const { isolation, image, project } = task.settings;
  // Without isolation pip installs nothing, so a constraint could do nothing but reject the version being built.
  if (!isolation) await environment.set(new Map([['PIP_CONSTRAINT', '']]));
  else if (image && project) await python.unpin([normalizeProject(project)]);
  if (isolation && needed.length > 0) {
    // Pins the needed wheels, since the index may offer the same version or a newer one. Only a recent pip takes a file
    // as a constraint.
    const pin = ({ project, version, path }: NeededWheel): string =>
      python.pip >= 22 ? `${project} @ ${pathToFileURL(environment.inside(path))}` : `${project}==${version}`;
    const file = pathToFileURL(await environment.place('constraints.txt', needed.map(pin).join('\n'))).href;
    for (const name of ['PIP_CONSTRAINT', 'PIP_BUILD_CONSTRAINT']) await environment.prepend(name, file, ' ');
  }
  const flags = [
    ...(isolation ? [] : ['--no-build-isolation']),
    ...(isolation && python.pip >= 19 ? ['--use-pep517'] : []),
    // Without --verbose, a build that takes an hour shows nothing until it ends.
    ...(python.pip >= 22 ? ['--verbose'] : []),
  ];
  return python.runPip(['wheel', '--no-deps', ...flags, '--wheel-dir', environment.inside(folders.output), '.']);
}

/** The same build as a line for a person to run. */
export function buildCommand({ task }: JobContext): string {
  return `python -m pip wheel --no-deps${task.settings.isolation ? '' : ' --no-build-isolation'} --wheel-dir "$OUTPUT_DIR" .`;
}

/** What to add to the reason of a failed build, where its log shows a cause that lies with the pipeline file. */
export function buildAdvice({ folders, log }: JobContext): string {
  const askedGit = /SCM_PRETEND_VERSION|unable to detect version|not a git repository|version control system/i;
  if (!askedGit.test(log.tail()) || existsSync(join(folders.checkout, '.git'))) return '';
  return ' It seems to ask git for its version, but the source has no .git folder. Only a "url" source without "paths" has one. In a local run, you can write "url: ." for the current repository.';
}
