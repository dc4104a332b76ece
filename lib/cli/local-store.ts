// Sets up a local run: the store in a folder, and the `Deployment` that stands in for a stack.

import { mkdir, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { InputError, messageOf } from '../base/errors';
import { indexUrlOf } from '../channel';
import { checkPipelineFile } from '../config';
import type { Source } from '../config/pipeline';
import { isFolder, moveTogether } from '../config/sources';
import type { RunContext } from '../run';
import type { Deployment } from '../run/records';
import { WORK_LIFETIME } from '../run/reuse';
import { openStore } from '../store/open';
import { note } from './output';
import { uncommittedWarnings } from './uncommitted';

export interface LocalOptions {
  readonly store: string;
  readonly cpu?: boolean;
  /** How many jobs may run at once. */
  readonly jobs?: number;
  /** Source name to the ref that replaces the file's. */
  readonly ref?: Readonly<Record<string, string>>;
}

/** Reads the file, and prints its warnings. */
export function localDeployment(file: string, { store, cpu = false, ref }: LocalOptions): Deployment {
  const { pipeline, warnings } = checkPipelineFile(file);
  const uncommitted = uncommittedWarnings(file, pipeline, moveTogether(pipeline.sources, ref));
  for (const warning of [...warnings, ...uncommitted.map((each) => `Warning: ${each}`)]) note(warning);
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
    warnings: uncommitted,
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
    if (await mkdir(store, { recursive: true })) await writeFile(join(store, '.gitignore'), '*\n');
  } catch (error) {
    throw new InputError(`Cannot keep a store in ${store}: ${messageOf(error)}. Choose another folder with --store.`);
  }
  return { work: openStore(resolve(store)), openStore, now: () => new Date() };
}

/**
 * Does for a folder what the lifecycle rule does for the work bucket. `--store` may name a folder that holds other
 * things too, so only names of the forms that a run creates are removed.
 */
export async function expireOldWork({ work, now }: RunContext): Promise<void> {
  const ours = { runs: /^\d{8}-\d{6}-[0-9a-f]{6}$/, started: /^\d{17}-/, blobs: /^[0-9a-f]{64}$/ };
  for (const [folder, pattern] of Object.entries(ours)) {
    const names = await readdir(join(work.location, folder)).catch(() => []);
    for (const name of names.filter((name) => pattern.test(name))) {
      const path = join(work.location, folder, name);
      // Another run may be expiring the same things.
      const modified = (await stat(path).catch(() => undefined))?.mtimeMs ?? now().getTime();
      if (now().getTime() - modified > WORK_LIFETIME) await rm(path, { recursive: true, force: true });
    }
  }
}
