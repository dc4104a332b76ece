import { existsSync, realpathSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { EvidenceCode } from '../../config/warning-codes';
import type { JobResult } from '../../records/result';
import type { JobTask } from '../../records/task';
import { restoreFolder } from '../archive';
import type { TaskContext } from '../context';
import type { SourceWatch } from './source-watch';

/** One wheel, fixture or test job while it runs. */
export interface JobContext extends TaskContext {
  readonly task: JobTask;
  readonly folders: JobFolders;
  /** Absent if the job's result is not kept, as in a shell or under a person's own arguments. */
  readonly sourceWatch?: SourceWatch;
}

/** The parts of a result that a task fills in as it goes, so that they outlast a failure. */
export type Observed = Omit<JobResult, 'failure' | 'startedAt' | 'seconds' | 'phases' | 'log' | 'logTail'>;

/** Records something that does not fail the job, and says it in the log too. */
export function warn({ log }: TaskContext, observed: Observed, code: string, text: string): void {
  const message = log.secrets.redact(text);
  log.line(`Warning (${code}): ${message}`);
  observed.warnings = [...(observed.warnings ?? []), { code, message }];
}

/** Records a fault that the job's `allow` lets pass, so that the release can say so. */
export function accept({ log }: TaskContext, observed: Observed, code: string, text: string): void {
  const message = log.secrets.redact(text);
  log.line(`Allowed (${code}): ${message}`);
  observed.accepted = [...(observed.accepted ?? []), { code, message }];
}

export function allows({ task }: JobContext, code: EvidenceCode): boolean {
  return task.settings.allow?.includes(code) ?? false;
}

/** What a guard has found in a job's evidence. Its code says whether it fails the job or is a warning. */
export interface Caution {
  readonly code: EvidenceCode;
  readonly message: string;
}

export type JobFolders = ReturnType<typeof foldersOf>;

/** Where a job's files lie on the runner's machine. A container sees `root`, and nothing else of the scratch folder. */
export function foldersOf(scratch: string, task: JobTask) {
  const root = join(scratch, 'job');
  const source = (name: string): string => join(root, 'src', name);
  const checkout = task.source === undefined ? join(root, 'work') : source(task.source);
  return {
    root,
    source,
    /** The top of the job's `source`. */
    checkout,
    /** Where its commands start. */
    working: resolve(checkout, task.settings.subdirectory ?? '.'),
    output: join(root, 'output'),
    wheels: join(root, 'wheels'),
    fixtures: join(root, 'fixtures'),
    junit: join(root, 'junit'),
    benchmarks: join(root, 'benchmarks'),
    resultFile: join(root, 'result.json'),
    /** What SageMaker has at `/opt/ml`. */
    ml: join(root, 'ml'),
    home: join(root, 'home'),
    temp: join(root, 'tmp'),
    venv: join(root, 'venv'),
    cache: join(root, 'cache'),
    /** The runner's own scripts. */
    runner: join(root, 'runner'),
    /** The runner's modules that the job's Python imports. */
    helpers: join(root, 'runner', 'helpers'),
  };
}

/** Whether removing `path` would touch only `folder`, whatever links and `..` lead to it. */
export function liesWithin(folder: string, path: string): boolean {
  return `${realpathSync(dirname(path))}/`.startsWith(`${realpathSync(folder)}/`);
}

export async function makeFolders(folders: JobFolders): Promise<void> {
  const { checkout, output, wheels, fixtures, junit, benchmarks, home, temp, cache, helpers } = folders;
  const ml = ['input/config', 'input/data', 'model', 'output/data', 'output/intermediate'];
  const all = [checkout, output, wheels, fixtures, junit, benchmarks, home, temp, cache, helpers];
  for (const folder of [...all, ...ml.map((path) => join(folders.ml, path))]) await mkdir(folder, { recursive: true });
}

/** A second copy of the job's `source`, which shows what was there before the job ran. */
export async function untouchedSource(job: JobContext): Promise<string | undefined> {
  const { port, task, scratch, signal, sourceWatch } = job;
  const source = task.source === undefined ? undefined : task.sources[task.source];
  const folder = join(scratch, 'untouched');
  if (task.source !== undefined && source && !existsSync(folder)) {
    const allFolders = await restoreFolder(port, source.archive, folder, signal);
    await sourceWatch?.watchOwn(task.source, folder, allFolders);
  }
  return source && folder;
}
