// Sets up a local run: the store in a folder, and the `Deployment` that stands in for a stack.

import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { access, constants, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { codeOf, InputError, messageOf } from '../base/errors';
import { firstOf } from '../base/text';
import { indexUrlOf } from '../channel/install/published';
import { machineOf } from '../config/machine';
import type { Job, Pipeline, Source } from '../config/pipeline';
import { isFolder, moveTogether } from '../config/sources';
import { checkPipelineFile } from '../config/validate';
import { selectJobs, selectWheels } from '../plan/select';
import type { RunContext } from '../records/layout';
import type { Deployment } from '../records/plan';
import { openStore } from '../store/open';
import { PRIVATE_FOLDER } from '../store/store';
import { gitEnvironment } from '../system/git-environment';
import { note } from './output';

/** The folders of a store that every run writes to. */
const STORE_FOLDERS = ['runs', 'started', 'blobs', 'cache', PRIVATE_FOLDER];

export interface LocalOptions {
  readonly store: string;
  readonly cpu?: boolean;
  /** How many jobs may run at once. */
  readonly jobs?: number;
  /** Source name to the ref that replaces the file's. */
  readonly ref?: Readonly<Record<string, string>>;
  readonly only?: string[];
  readonly wheels?: string[];
  readonly testArgs?: string[];
}

/** Reads the file, and prints its warnings. */
export function localDeployment(file: string, options: LocalOptions): Deployment {
  const { store, cpu = false, ref, only, wheels, testArgs } = options;
  const { pipeline, warnings } = checkPipelineFile(file);
  for (const warning of warnings) note(warning);
  const local = [
    ...uncommittedWarnings(file, pipeline, moveTogether(pipeline.sources, ref)),
    ...processorWarnings(selectJobs(selectWheels(pipeline.jobs, wheels), only)),
  ];
  for (const warning of local) note(`Warning: ${warning}`);
  const folders = [...pipeline.sources].flatMap(([name, source]) => {
    const folder = folderOf(source);
    return folder === undefined ? [] : [[name, resolve(dirname(file), folder)]];
  });
  return {
    host: 'local',
    description: pipeline.text,
    pathSources: Object.fromEntries(folders),
    channels: localChannels([...pipeline.channels.keys()], store),
    secrets: {},
    untrusted: false,
    cpuOnly: cpu,
    testArgs,
    warnings: local,
  };
}

/** An earlier run's deployment with its channels in `store`, which may have been moved or copied since. */
export function inStore(deployment: Deployment, store: string): Deployment {
  // The warnings described the working tree as it was then.
  return { ...deployment, channels: localChannels(Object.keys(deployment.channels), store), warnings: [] };
}

function localChannels(names: readonly string[], store: string): Deployment['channels'] {
  const channels = names.map((name) => {
    const location = resolve(store, 'channels', name);
    return [name, { location, indexUrl: indexUrlOf(location) }];
  });
  return Object.fromEntries(channels);
}

function folderOf(source: Source): string | undefined {
  if (source.kind === 'path') return source.path;
  return source.kind === 'git' && isFolder(source.url) ? source.url : undefined;
}

/** Opens the store, and makes it first if it is new. */
export async function localContext(store: string): Promise<RunContext> {
  if (/^\w+:\/\//.test(store)) {
    throw new InputError(`--store takes a folder, not ${store}. To run on AWS, deploy and use "gpu-wheels start".`);
  }
  try {
    await requireWritable(store);
    if (await mkdir(store, { recursive: true })) await writeFile(join(store, '.gitignore'), '*\n');
  } catch (error) {
    throw new InputError(`Cannot keep a store in ${store}: ${messageOf(error)}. Choose another folder with --store.`);
  }
  return { work: openStore(resolve(store)), openStore, now: () => new Date() };
}

/** A recursive `mkdir` reports a folder that cannot be written to as missing, so this asks first. */
async function requireWritable(store: string): Promise<void> {
  let nearest = resolve(store);
  while (!existsSync(nearest)) nearest = dirname(nearest);
  const inner = STORE_FOLDERS.map((name) => resolve(store, name)).filter((folder) => existsSync(folder));
  for (const folder of [nearest, ...inner]) {
    await access(folder, constants.W_OK).catch((error: unknown) => {
      const why = codeOf(error) === 'EROFS' ? 'is on a read-only file system' : 'is read-only for this user';
      throw new Error(`${folder} ${why}`);
    });
  }
}

/** Nothing is emulated, so a job that names a machine with another processor gets this computer's. */
function processorWarnings(jobs: readonly Job[]): string[] {
  const own = process.arch === 'arm64' ? 'aarch64' : 'x86_64';
  const foreign = jobs.filter(
    (job) => job.template.description.compute && (machineOf(job).architecture ?? own) !== own,
  );
  if (!foreign[0]) return [];
  const names = firstOf(
    foreign.map(({ id }) => id),
    3,
  );
  return [
    `The "compute" of ${names} has an ${machineOf(foreign[0]).architecture} processor, but a local run builds and tests ` +
      `for this computer's ${own}. To leave such jobs out, choose the others with --wheels or --only.`,
  ];
}

/** A `url` source is the repository's last commit. Without a warning, a user would think that their edits had passed. */
function uncommittedWarnings(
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
