// Repeats one job of a run on this machine. It is no part of the run: nothing is cached or published.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { mapConcurrently } from '../base/collections';
import { InputError } from '../base/errors';
import { duration, firstOf } from '../base/text';
import { machineOf } from '../config/machine';
import { readPlan } from '../plan/runs';
import { matchingJobs } from '../plan/select';
import { workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import type { JobSummary, RunSummary } from '../records/summary';
import type { JobTask } from '../records/task';
import type { ShellLaunch } from '../runner/environments/environment';
import { echoTo } from '../runner/log';
import { performTask } from '../runner/task';
import type { Store } from '../store/store';
import { pinsOfResult, repeatedTask } from '../triage/repeat';
import { fileName, runParts, saveParts } from './download-parts';
import type { Host } from './hosts/host';
import { LocalHost } from './hosts/local-host';
import { localContext } from './local-store';
import { EXIT, note, print, printJson, untilInterrupted } from './output';

interface RerunJobOptions {
  readonly store: string;
  readonly cpu?: boolean;
  readonly json?: boolean;
  readonly fresh?: boolean;
  readonly shell?: boolean;
}

/** A person in a shell is not held to the job's timeout. */
const SHELL_SECONDS = 14 * 24 * 60 * 60;

export async function rerunJob(host: Host, summary: RunSummary, id: string, options: RerunJobOptions): Promise<void> {
  const job = theJob(summary, id);
  const plan = await readPlan(host.context.work, summary.id);
  const task = await localTask(host, plan, job, options);
  for (const line of whatItRepeats(plan, task)) note(line);
  const { work } = await localContext(options.store);
  if (work.location !== host.context.work.location) await copyInputs(task, host.context.work, work);
  if (options.shell) return enterJob(work, task);

  const folder = join(options.store, 'reruns', fileName(job.id));
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  const echo = echoTo(process.stderr);
  const result = await untilInterrupted((signal) =>
    performTask(work, task, {
      signal,
      onOutput(chunk) {
        echo(chunk);
        appendFileSync(join(folder, 'job.log'), chunk);
      },
    }),
  );

  const { failure, seconds } = result;
  const status = failure ? 'failed' : 'passed';
  const parts = runParts(new LocalHost(options.store), summary, [{ ...job, status, result, shards: undefined }]);
  for await (const [, path] of saveParts(parts, ['artifacts', 'wheels', 'fixtures'], folder)) note(`Kept ${path}`);
  if (options.json)
    printJson({ id: job.id, status, seconds, reason: failure?.message, failure: failure?.code, folder });
  else print(`${job.id} ${status} in ${duration(seconds)}. ${failure?.message ?? ''}`.trim());
  process.exitCode = failure ? EXIT.failed : EXIT.passed;
}

function theJob({ jobs }: RunSummary, id: string): JobSummary {
  const exact = [...jobs, ...jobs.flatMap(({ shards = [] }) => shards)].filter((job) => job.id === id);
  const matching = exact.length > 0 ? exact : matchingJobs(jobs, id);
  if (matching[0] && matching.length === 1) return matching[0];
  const examples = matching.slice(0, 5).map((job) => job.id);
  throw new InputError(`"${id}" matches ${matching.length} jobs. Name one, such as ${examples.join(' or ')}.`);
}

/** The job's task for this machine: with its command to run, and held to its lock unless `fresh`. */
async function localTask(host: Host, plan: RunPlan, job: JobSummary, options: RerunJobOptions): Promise<JobTask> {
  const task = await repeatedTask(host.context, plan, job);
  const pins = options.fresh ? undefined : await pinsOfResult(host.context, job);
  if (!pins && !options.fresh)
    note(`${job.id} has no lock in run ${plan.id}, so it gets the packages that the index has now.`);
  return {
    ...task,
    // So that secrets come from the environment.
    run: { ...task.run, host: 'local' },
    pins,
    machine: machineOf(task.machine.name, { ...plan.request.deployment, host: 'local' }),
    gpu: task.gpu && !options.cpu,
    gate: task.gate && task.gpu && options.cpu ? { ...task.gate, lacksGpu: true } : task.gate,
    compiled: undefined,
    compilerCache:
      task.compilerCache && (plan.graph.facts.host === 'local' ? task.compilerCache : { packs: [], folder: task.id }),
    // A stack's cached folders were made on another machine, and may have expired.
    cacheDirs: plan.graph.facts.host === 'local' ? task.cacheDirs : undefined,
  };
}

/** Someone who has just mended the source expects the job to have the mend, and must be told that it has not. */
function whatItRepeats(plan: RunPlan, { id, wheels, sources }: JobTask): string[] {
  const inputs = [
    ...wheels.map(({ filename }) => `the wheel ${filename}`),
    ...Object.entries(sources).map(([name, { commit }]) =>
      plan.graph.sources[name]?.kind === 'git'
        ? `${name} at commit ${commit.slice(0, 7)}`
        : `the files that ${name} had then`,
    ),
  ];
  if (inputs.length === 0) return [];
  const command = plan.graph.facts.host === 'local' ? 'run' : 'start';
  return [
    `This repeats ${id} as it was in run ${plan.id}, with ${firstOf(inputs, 4)}.`,
    `It has none of the changes made to the sources since. To try those, use "gpu-wheels ${command}".`,
  ];
}

async function enterJob(work: Store, task: JobTask): Promise<void> {
  let status: number = EXIT.failed;
  const { failure } = await untilInterrupted((signal) =>
    performTask(
      work,
      { ...task, timeoutSeconds: SHELL_SECONDS },
      {
        signal,
        onOutput: echoTo(process.stderr),
        async interact(launch) {
          status = await attachShell(launch, signal);
        },
      },
    ),
  );
  process.exitCode = failure ? EXIT.failed : status;
}

async function copyInputs(task: JobTask, from: Store, to: Store): Promise<void> {
  const blobs = [
    ...Object.values(task.sources).map(({ archive }) => archive),
    ...task.wheels.flatMap((wheel) => [wheel, wheel.metadata]),
    ...(task.shard?.durations ?? []),
    ...task.fixtures.flatMap(({ archive, manifest }) => [archive, manifest]),
  ];
  note(`Fetching the inputs of ${task.id} from ${from.location}`);
  await mapConcurrently(blobs, 8, async ({ sha256, size }) => {
    const key = workKeys.blob(sha256);
    if (!(await to.head(key))) await to.copy(key, { store: from, key, sha256, size });
  });
}

/** Hands this process's terminal to a shell in a job's environment, and gives the status with which that ends. */
async function attachShell({ argv, env }: ShellLaunch, signal: AbortSignal): Promise<number> {
  const [program, ...args] = argv(process.stdin.isTTY === true);
  const child = spawn(program, args, { env, stdio: 'inherit' });
  // An interactive shell ignores SIGTERM.
  const hangUp = (): void => void child.kill('SIGHUP');
  signal.addEventListener('abort', hangUp);
  await once(child, 'exit').finally(() => signal.removeEventListener('abort', hangUp));
  return child.exitCode ?? EXIT.failed;
}
