import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Digest } from '../../lib/base/digest';
import { machineOf } from '../../lib/config/machine';
import type { Source } from '../../lib/config/pipeline';
import type { PrepareTask, RunFacts } from '../../lib/records/task';
import { restoreFolder } from '../../lib/runner/archive';
import type { TaskContext } from '../../lib/runner/context';
import { JobLog } from '../../lib/runner/log';
import { Port } from '../../lib/runner/port';
import { prepare } from '../../lib/runner/prepare';
import { openStore } from '../../lib/store/open';
import { pythonTool, tempFolder } from './paths';

/** A version manager's `python3` is slow to start. */
export const PATH = `${dirname(pythonTool('python3'))}:${process.env.PATH}`;

/** A local run with nothing special about it. */
export const RUN: RunFacts = {
  id: 'run-1',
  pipeline: 'demo',
  startedAt: '2026-03-04T05:06:07.000Z',
  host: 'local',
  secrets: {},
};

export interface ContextOptions {
  env?: NodeJS.ProcessEnv;
  run?: Partial<RunFacts>;
  store?: string;
  signal?: AbortSignal;
}

/** A task's context on a machine with an empty home folder and no package index, unless `env` says otherwise. */
export function taskContext({ env, run, store = tempFolder(), signal }: ContextOptions = {}): TaskContext {
  return {
    port: new Port(openStore(store)),
    scratch: tempFolder(),
    log: new JobLog(join(tempFolder(), 'log')),
    signal: signal ?? new AbortController().signal,
    env: { PATH, HOME: tempFolder(), GIT_CONFIG_NOSYSTEM: '1', PIP_NO_INDEX: '1', ...env },
    run: { ...RUN, ...run },
  };
}

export const logOf = (context: TaskContext) => readFileSync(context.log.path, 'utf8');

export function runPrepare(task: Partial<PrepareTask>, context = taskContext()) {
  const empty = { sources: {}, images: [], registries: {}, secrets: [], wheels: [] };
  const place = {
    ordinal: 0,
    id: 'prepare',
    machine: machineOf('prepare', context.run),
    run: context.run,
    timeoutSeconds: 3600,
    attempt: 1,
  };
  return prepare({ kind: 'prepare', ...place, ...empty, ...task }, context);
}

/** Snapshots one source, named `my-src`, and unpacks it as a job would. */
export async function takeSnapshot(source: Source, context = taskContext(), task: Partial<PrepareTask> = {}) {
  const snapshot = (await runPrepare({ ...task, sources: { 'my-src': source } }, context)).sources['my-src']!;
  const folder = await unpacked(context, snapshot.archive);
  return { ...snapshot, folder, files: contentsOf(folder) };
}

export async function unpacked({ port }: TaskContext, archive: Digest) {
  const folder = tempFolder();
  await restoreFolder(port, archive, folder);
  return folder;
}

/** The text of each file outside `.git`, and `-> target` for each link. */
export function contentsOf(folder: string, skip = '.git', prefix = ''): Record<string, string> {
  const entries = readdirSync(folder).flatMap((name) => {
    const path = join(folder, name);
    if (name === skip) return [];
    if (lstatSync(path).isDirectory()) return Object.entries(contentsOf(path, skip, `${prefix}${name}/`));
    return [[prefix + name, lstatSync(path).isFile() ? readFileSync(path, 'utf8') : `-> ${readlinkSync(path)}`]];
  });
  return Object.fromEntries(entries);
}
