import { channelOf, listRuns, readPlan } from '../plan/runs';
import { AnySummary } from '../records/earlier/runs';
import { type RunContext, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import type { RunSummary } from '../records/summary';
import { readBlob } from '../store/blobs';
import { createRecord, readRecord, untilSwapped, updateRecord } from '../store/records';
import { type MachineTime, type RunAccount, readAccount } from './account';
import { refuseFixtures } from './refusals';
import { describeRelease, releaseIdOf, releaseRequest } from './release';
import { whyUnpublished } from './rights';
import { summarise } from './summarise';
import { judge, refusingVerdict, Verdict } from './verdict';

/** What tells a run's story, beyond what its own records say. */
export interface Chronicler {
  /** Makes the page that is stored beside the summary. */
  renderReport(summary: RunSummary): string;
  /** Adds to a summary what earlier runs and releases show. */
  annotate(context: RunContext, plan: RunPlan, summary: RunSummary): Promise<RunSummary>;
  /** Is told of a summary once that is stored. */
  remember(context: RunContext, plan: RunPlan, summary: RunSummary): Promise<void>;
}

export interface ConcludeOptions extends Chronicler {
  /** Asked between files. Once it says yes, `conclude` gives undefined, and a second call carries on. */
  shouldPause?(): boolean;
  /** The run was cut short. A release that it had begun is finished; none is started. */
  readonly ended?: 'stopped' | 'timed-out' | 'failed';
  /** What cut it short. */
  readonly cause?: string;
  /** For how long the attempts that were cut short had run. */
  readonly machineTimes?: readonly MachineTime[];
}

const ENDINGS = {
  stopped: 'The run was stopped.',
  'timed-out': 'The run timed out.',
  failed: 'The run broke off.',
};

/** Gives the verdict, publishes, and writes the summary and the report. */
export async function conclude(
  context: RunContext,
  runId: string,
  options: ConcludeOptions,
): Promise<RunSummary | undefined> {
  const { work } = context;
  const summary =
    (await readRecord(work, workKeys.summary(runId), AnySummary)) ?? (await finishRun(context, runId, options));
  if (summary) await writeReport(context, summary.id, options.renderReport(summary));
  return summary;
}

/**
 * Concludes the runs that died between their verdict and their summary, which finishes any release that they had begun.
 * Until then such a release owns file names that it does not list. On AWS a rule does this as each execution ends.
 */
export async function concludeAbandoned(
  context: RunContext,
  { isUnderWay, ...options }: ConcludeOptions & { isUnderWay(runId: string): Promise<boolean> },
): Promise<void> {
  const { work } = context;
  for (const runId of await listRuns(context, Number.POSITIVE_INFINITY)) {
    if ((await work.head(workKeys.summary(runId))) || !(await work.head(workKeys.verdict(runId)))) continue;
    if (!(await isUnderWay(runId))) await conclude(context, runId, { ...options, ended: 'failed' });
  }
}

async function finishRun(context: RunContext, runId: string, options: ConcludeOptions) {
  const { work, now } = context;
  const { ended, cause, machineTimes } = options;
  const plan = await readPlan(work, runId);
  const account = await readAccount(context, plan, { collecting: ended !== undefined, machineTimes });
  const cutShort = ended && refusingVerdict(ended, [ENDINGS[ended], cause].join(' ').trim(), now());
  const verdict = await createRecord(
    work,
    workKeys.verdict(runId),
    Verdict,
    cutShort ?? (await giveVerdict(context, account)),
  );

  let outcome: Partial<RunSummary> = {};
  const channel = verdict.wheels.length > 0 || verdict.fixtures ? channelOf(context, plan) : undefined;
  if (channel && cutShort) {
    const release = await channel.finish(releaseIdOf(plan));
    outcome = release
      ? await describeRelease(channel, plan, release)
      : { status: cutShort.status, reason: cutShort.reason };
  } else if (channel) {
    const release = await channel.publish(await releaseRequest(context, channel, account, verdict), {
      shouldPause: options.shouldPause,
    });
    if (!release) return undefined;
    outcome = await describeRelease(channel, plan, release);
  }

  const { status, withheld } = verdict;
  const hasProduct = account.state.wheelJobs.length > 0 || plan.graph.channel.fixtures;
  const reason = verdict.reason ?? (hasProduct ? whyUnpublished(account.state) : undefined);
  const ofJobs = summarise(account, status);
  const warnings = [...ofJobs.warnings, ...(outcome.warnings ?? [])];
  const summed = { ...ofJobs, reason, withheld, endedAt: now().toISOString(), ...outcome, warnings };
  const summary = await options.annotate(context, plan, summed);
  // Stopping an execution does not stop its Lambda. If that went on to publish, its account is the true one.
  const stored = await updateRecord(work, workKeys.summary(runId), AnySummary, (first) =>
    first && (first.releaseId || !summary.releaseId) ? first : summary,
  );
  await options.remember(context, plan, stored);
  return stored;
}

async function giveVerdict(context: RunContext, account: RunAccount): Promise<Verdict> {
  const { state } = account;
  const verdict = judge(account, context.now());
  if (verdict.status !== 'passed') return verdict;
  // The fixtures that no job takes are the product of the run, and are handed over as one folder.
  const products = state.jobs.flatMap(({ job, outputs }) =>
    outputs?.fixture && job.isProduct ? [{ job: job.id, ...outputs.fixture }] : [],
  );
  const clash = await refuseFixtures(products, (blob) => readBlob(context.work, blob));
  return clash ? refusingVerdict('failed', clash.message, context.now()) : verdict;
}

async function writeReport({ work }: RunContext, runId: string, page: string): Promise<void> {
  const key = workKeys.report(runId);
  await untilSwapped(key, async () => {
    const version = (await work.get(key))?.version;
    const stands = await work.swap(key, version, page, { contentType: 'text/html; charset=utf-8' });
    return stands ? { value: key } : undefined;
  });
}
