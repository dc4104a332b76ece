import { existsSync } from 'node:fs';
import { readdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { InputError } from '../../base/errors';
import { workKeys } from '../../run/keys';
import { inspectWheel, normalizeProject, stampWheel, type WheelInfo } from '../../wheels';
import { putBlob } from '../blobs';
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
    const advice = 'If the project is in a subfolder, write command: pip wheel --no-deps -w "$OUTPUT_DIR" ./subfolder';
    throw new JobFailure('no-wheel', `There is no pyproject.toml or setup.py at the top of the source. ${advice}`);
  }
  const { isolation, image, project } = task.settings;
  // Without isolation pip installs nothing, so a pin could only refuse the version that is being built.
  if (!isolation) await environment.set(new Map([['PIP_CONSTRAINT', '']]));
  else if (image && project) await python.unpin([normalizeProject(project)]);
  if (isolation && needed.length > 0) {
    // The index may have the same version, or a newer one. Only a recent pip takes a file as a constraint.
    const pin = ({ project, version, path }: NeededWheel): string =>
      python.pip >= 22 ? `${project} @ ${pathToFileURL(environment.inside(path))}` : `${project}==${version}`;
    const file = pathToFileURL(await environment.place('constraints.txt', needed.map(pin).join('\n'))).href;
    for (const name of ['PIP_CONSTRAINT', 'PIP_BUILD_CONSTRAINT']) await environment.prepend(name, file, ' ');
  }
  const flags = [
    ...(isolation ? [] : ['--no-build-isolation']),
    ...(isolation && python.pip >= 19 ? ['--use-pep517'] : []),
    // Without it, a build that takes an hour shows nothing until it ends.
    ...(python.pip >= 22 ? ['--verbose'] : []),
  ];
  return python.runPip(['wheel', '--no-deps', ...flags, '--wheel-dir', environment.inside(folders.output), '.']);
}

/** What to add to the reason of a failed build, where its log shows a cause that lies with the pipeline file. */
export function buildAdvice({ folders, log }: JobContext): string {
  const askedGit = /SCM_PRETEND_VERSION|unable to detect version|not a git repository|version control system/i;
  if (!askedGit.test(log.tail()) || existsSync(join(folders.working, '.git'))) return '';
  return ' It seems to ask git for its version, and only a "url" source without "paths" has a .git. Locally that may be url: .';
}

/** Checks, stamps and uploads the wheels in `$OUTPUT_DIR`. */
export async function saveWheels(job: JobContext, needed: readonly NeededWheel[]): Promise<WheelInfo[]> {
  const names = await readdir(job.folders.output).catch(() => []);
  const filenames = names.filter((name) => name.endsWith('.whl')).sort();
  if (filenames.length === 0) {
    const found = names.length > 0 ? `It holds ${names.slice(0, 10).join(', ')}.` : 'It is empty.';
    throw new JobFailure(
      'no-wheel',
      `The job left no wheel in $OUTPUT_DIR. ${found} Make the command write one there.`,
    );
  }
  const wheels = [];
  for (const filename of filenames) wheels.push(await checkAndStamp(job, join(job.folders.output, filename)));
  // `pip wheel` without --no-deps copies what the project requires, and those are not this job's to publish.
  const made = wheels.filter(({ unstamped }) => !needed.some(({ filename }) => filename === unstamped));
  requireProject(
    job,
    made.map(({ info }) => info),
  );

  for (const { path, info, metadata } of made) {
    const metadataFile = join(job.scratch, 'METADATA');
    await writeFile(metadataFile, metadata);
    await putBlob(job.work, metadataFile);
    await job.work.upload(workKeys.blob(info.sha256), { path, sha256: info.sha256, size: info.size });
    job.log.line(`Built ${info.filename} (sha256 ${info.sha256})`);
  }
  return made.map(({ info }) => info);
}

async function checkAndStamp({ task, scratch }: JobContext, built: string) {
  try {
    const stamp = task.stamp && { mode: task.stamp.mode, time: new Date(task.stamp.time * 1000) };
    const path = stamp ? await stampWheel(built, stamp, join(scratch, 'stamped')) : built;
    return { path, unstamped: basename(built), ...(await inspectWheel(path)) };
  } catch (error) {
    throw error instanceof InputError ? new JobFailure('no-wheel', error.message) : error;
  }
}

function requireProject({ task }: JobContext, wheels: readonly WheelInfo[]): void {
  const { project } = task.settings;
  if (wheels.some((wheel) => project === undefined || wheel.project === normalizeProject(project))) return;
  const made = wheels.map(({ filename }) => filename).join(', ') || 'only copies of the wheels that it needs';
  throw new JobFailure(
    'no-wheel',
    `The job made no wheel of ${project ?? 'its own'}: it made ${made}. Correct "project" or the command.`,
  );
}
