import { renderHtml } from '../report';
import { createRecord, readRecord, untilSwapped, updateRecord } from '../store/records';
import type { RunContext } from './context';
import { workKeys } from './keys';
import { channelOf, lookupsOf } from './lookups';
import { refuseFixtures } from './refusals';
import { describeRelease, releaseIdOf, releaseRequest } from './release';
import { gapsOfFrom } from './reuse/from';
import { readPlan, readState } from './runs';
import type { RunState } from './state';
import { readLiveState, summarise } from './summarise';
import { RunSummary } from './summary';
import { judge, refusingVerdict, Verdict } from './verdict';

export interface ConcludeOptions {
  /** Asked between files. Once it says yes, `conclude` gives undefined, and a second call carries on. */
  shouldPause?(): boolean;
  /** The run was cut short. A release that it had begun is finished; none is started. */
  readonly ended?: 'stopped' | 'timed-out' | 'failed';
  /** What cut it short. */
  readonly cause?: string;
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
  options: ConcludeOptions = {},
): Promise<RunSummary | undefined> {
  const { work } = context;
  const summary =
    (await readRecord(work, workKeys.summary(runId), RunSummary)) ?? (await finishRun(context, runId, options));
  if (summary) await writeReport(context, summary);
  return summary;
}

async function finishRun(
  context: RunContext,
  runId: string,
  options: ConcludeOptions,
): Promise<RunSummary | undefined> {
  const { work, now } = context;
  const { ended, cause } = options;
  const plan = await readPlan(work, runId);
  const state = ended ? await readLiveState(context, plan) : await readState(work, plan);
  const cutShort = ended && refusingVerdict(ended, [ENDINGS[ended], cause].join(' ').trim(), now());
  const verdict = await createRecord(
    work,
    workKeys.verdict(runId),
    Verdict,
    cutShort ?? (await giveVerdict(context, state)),
  );

  let outcome: Partial<RunSummary> = verdict.status === 'passed' ? { warnings: gapsOfFrom(state) } : {};
  const channel = verdict.wheels.length > 0 || verdict.fixtures ? channelOf(context, plan) : undefined;
  if (channel && cutShort) {
    const release = await channel.finish(releaseIdOf(plan));
    outcome = release
      ? await describeRelease(channel, plan, release)
      : { status: cutShort.status, reason: cutShort.reason };
  } else if (channel) {
    const release = await channel.publish(releaseRequest(context, state, verdict), {
      shouldPause: options.shouldPause,
    });
    if (!release) return undefined;
    outcome = await describeRelease(channel, plan, release);
  }

  const { status, reason, withheld } = verdict;
  const summary = { ...summarise(state, status), reason, withheld, endedAt: now().toISOString(), ...outcome };
  // Stopping an execution does not stop its Lambda. If that went on to publish, its account is the true one.
  return updateRecord(work, workKeys.summary(runId), RunSummary, (first) =>
    first && (first.releaseId || !summary.releaseId) ? first : summary,
  );
}

async function giveVerdict(context: RunContext, state: RunState): Promise<Verdict> {
  const verdict = judge(state, context.now());
  if (verdict.status !== 'passed') return verdict;
  const clash = await refuseFixtures(finalFixtures(state), lookupsOf(context, state.plan));
  return clash ? refusingVerdict('failed', clash.message, context.now()) : verdict;
}

/** The fixtures that no job takes are the product of the run, and are handed over as one folder. */
function finalFixtures({ jobs, pipeline }: RunState): Parameters<typeof refuseFixtures>[0] {
  const needed = new Set(pipeline.jobs.flatMap(({ needs }) => needs));
  return jobs.flatMap(({ job, result, succeeded }) =>
    succeeded && result?.outputs.fixture && !needed.has(job.id) ? [{ job: job.id, ...result.outputs.fixture }] : [],
  );
}

async function writeReport({ work }: RunContext, summary: RunSummary): Promise<void> {
  const key = workKeys.report(summary.id);
  const page = renderHtml(summary);
  await untilSwapped(key, async () => {
    const version = (await work.get(key))?.version;
    return (await work.swap(key, version, page, { contentType: 'text/html; charset=utf-8' }))
      ? { value: key }
      : undefined;
  });
}
