// Repeats one job of a run on this machine. It is no part of the run: nothing is cached or published.
import { appendFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { mapConcurrently } from '../base/concurrency';
import { InputError } from '../base/errors';
import { machineOf } from '../config';
import { readTask } from '../run';
import { workKeys } from '../run/keys';
import type { JobTask, RunPlan } from '../run/records';
import { matchingJobs } from '../run/select';
import type { JobSummary, RunSummary } from '../run/summary';
import { performTask } from '../runner';
import { echoTo } from '../runner/echo';
import type { Store } from '../store/store';
import { fileName } from './download/file-name';
import { saveParts } from './download/parts';
import { runParts } from './download/run-parts';
import type { Host } from './hosts/host';
import { LocalHost } from './hosts/local-host';
import { untilInterrupted } from './interrupt';
import { localContext } from './local-store';
import { duration, EXIT, note, print, printJson } from './output';

interface RerunJobOptions {
  readonly store: string;
  readonly cpu?: boolean;
  readonly json?: boolean;
}

export async function rerunJob(host: Host, summary: RunSummary, id: string, options: RerunJobOptions): Promise<void> {
  const job = theJob(summary, id);
  const { plan, task } = await recordedTask(host.context.work, summary, job);
  const { work } = await localContext(options.store);
  if (work.location !== host.context.work.location) await copyInputs(task, host.context.work, work);

  const folder = join(options.store, 'reruns', fileName(job.id));
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  // As a local run's: secrets come from the environment.
  const localPlan: RunPlan = { ...plan, deployment: { ...plan.deployment, host: 'local' } };
  const echo = echoTo(process.stderr);
  const result = await untilInterrupted((signal) =>
    performTask(
      work,
      localPlan,
      { ...task, machine: machineOf(task.machine.name, localPlan.deployment), gpu: task.gpu && !options.cpu },
      {
        signal,
        onOutput(chunk) {
          echo(chunk);
          appendFileSync(join(folder, 'job.log'), chunk);
        },
      },
    ),
  );

  const { failure, seconds } = result;
  const status = failure ? 'failed' : 'passed';
  const parts = runParts(new LocalHost(options.store), summary, [{ ...job, status, result }]);
  for await (const [, path] of saveParts(parts, ['artifacts', 'wheels', 'fixtures'], folder)) note(`Kept ${path}`);
  if (options.json)
    printJson({ id: job.id, status, seconds, reason: failure?.message, failure: failure?.code, folder });
  else print(`${job.id} ${status} in ${duration(seconds)}. ${failure?.message ?? ''}`.trim());
  process.exitCode = failure ? EXIT.failed : EXIT.passed;
}

function theJob({ jobs }: RunSummary, id: string): JobSummary {
  const exact = jobs.filter((job) => job.id === id);
  const matching = exact.length > 0 ? exact : matchingJobs(jobs, id);
  if (matching[0] && matching.length === 1) return matching[0];
  const examples = matching.slice(0, 5).map((job) => job.id);
  throw new InputError(`"${id}" matches ${matching.length} jobs. Name one, such as ${examples.join(' or ')}.`);
}

async function recordedTask(work: Store, run: RunSummary, job: JobSummary): Promise<{ plan: RunPlan; task: JobTask }> {
  const last = job.attempts.at(-1);
  if (!last) throw new InputError(`${job.id} did not start in run ${run.id}: it is ${job.status}. ${job.reason ?? ''}`);
  const { plan, task } = await readTask(work, { runId: run.id, attempt: last.attempt, ordinal: last.ordinal });
  if (task.kind === 'prepare') throw new InputError('prepare cannot run alone. Leave --job out to repeat the run.');
  // Its cached folders were made on another machine, and may have expired.
  return { plan, task: plan.deployment.host === 'local' ? task : { ...task, cacheDirs: undefined } };
}

async function copyInputs(task: JobTask, from: Store, to: Store): Promise<void> {
  const blobs = [
    ...Object.values(task.sources).map(({ archive }) => archive),
    ...task.wheels.flatMap((wheel) => [wheel, wheel.metadata]),
    ...task.fixtures.flatMap(({ archive, manifest }) => [archive, manifest]),
  ];
  note(`Fetching the inputs of ${task.id} from ${from.location}`);
  await mapConcurrently(blobs, 8, async ({ sha256, size }) => {
    const key = workKeys.blob(sha256);
    if (!(await to.head(key))) await to.copy(key, { store: from, key, sha256, size });
  });
}
