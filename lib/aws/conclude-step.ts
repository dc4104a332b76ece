import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { executionLink } from '../base/aws-names';
import { tryJson } from '../base/json';
import type { MachineTime } from '../engine/account';
import { conclude } from '../engine/conclude';
import { type RunContext, workKeys } from '../records/layout';
import type { RunSummary } from '../records/summary';
import { type NoticeLinks, renderNotice } from '../report/notice';
import { renderHtml } from '../report/page';
import { linksInto, type StoreLinks } from '../report/words';
import { awsClientConfig } from '../store/aws';
import { HISTORY } from '../triage/history';
import { BACKENDS } from './backends';
import { type Invocation, runContext, setting, targets, variable } from './environment';
import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from './settings';

/** Publishing pauses when the function has less time left than this, which is enough to copy the largest wheel. */
const PAUSE_WITH_MILLISECONDS_LEFT = 300_000;

/** The output of the execution. */
export interface RunOutput {
  readonly runId: string;
  readonly status: RunSummary['status'] | 'paused';
  readonly reason?: string;
  /** How many wheels were published. It is 0 if the channel had them all already. */
  readonly published?: number;
  readonly indexUrl?: string;
}

/** Called by the state machine until it is no longer paused, and by the rule that sees every execution end. */
export async function concludeStep(
  event: { readonly runId: string } | StatusChange,
  invocation: Invocation,
): Promise<RunOutput | undefined> {
  if ('detail' in event) return reportEnd(runContext(), event);
  const { runId } = event;
  const shouldPause = (): boolean => invocation.getRemainingTimeInMillis() < PAUSE_WITH_MILLISECONDS_LEFT;
  const summary = await conclude(runContext(), runId, { ...CHRONICLER, shouldPause });
  if (!summary) return { runId, status: 'paused' };
  const { status, published, nothingNew, indexUrl } = summary;
  const reason = summary.reason?.slice(0, 8000) ?? `The run ${status}.`;
  return { runId, status, reason, published: nothingNew ? 0 : published.length, indexUrl };
}

const ENDINGS = { FAILED: 'failed', TIMED_OUT: 'timed-out', ABORTED: 'stopped', SUCCEEDED: undefined } as const;

/** The event `Step Functions Execution Status Change`. */
export interface StatusChange {
  readonly detail: Execution;
}

interface Execution {
  readonly executionArn: string;
  readonly stateMachineArn: string;
  readonly name: string;
  readonly status: keyof typeof ENDINGS;
  /** Milliseconds since the epoch. */
  readonly startDate: number;
  readonly error?: string | null;
  readonly cause?: string | null;
}

/** Handles the end of an execution, whatever its status: stops its builds, completes its record, and notifies once. */
async function reportEnd(context: RunContext, { detail: execution }: StatusChange): Promise<undefined> {
  const runId = execution.name;
  if (!(await context.work.head(workKeys.plan(runId)))) {
    // An execution that succeeds without a plan was a trigger delivered twice.
    if (execution.status !== 'SUCCEEDED') await announceOnce(context, execution, undefined);
    return;
  }
  // The builds are stopped even if the report fails, and the reverse. If either fails, Lambda delivers the event again.
  const stopping = stopLeftovers(execution);
  const ending = { ...CHRONICLER, ended: ENDINGS[execution.status], cause: errorMessage(execution.cause ?? '') };
  const reporting = stopping
    .catch(() => [])
    .then((machineTimes) => conclude(context, runId, { ...ending, machineTimes }))
    .then((summary) => announceOnce(context, execution, summary));
  await Promise.allSettled([stopping, reporting]);
  await Promise.all([stopping, reporting]);
}

/** Step Functions stops the attempts of an aborted execution only on a best-effort basis, and a GPU bills until then. */
async function stopLeftovers({ name: runId, startDate }: Execution): Promise<MachineTime[]> {
  const times = await Promise.all(
    Object.entries(BACKENDS).map(([name, backend]) =>
      backend.stopLeftovers(targets(name).values(), runId, new Date(startDate)),
    ),
  );
  return times.flat();
}

async function announceOnce({ work, now }: RunContext, execution: Execution, summary?: RunSummary): Promise<void> {
  // A probe of `gpu-wheels bisect` is often meant to fail, and someone is watching it, so it raises no notice or alarm.
  if (summary?.probe) return;
  const claim = workKeys.announced(execution.name);
  if (!(await work.create(claim, ''))) return;
  try {
    await notify(execution, summary);
  } catch (error) {
    await work.delete(claim);
    throw error;
  }
  process.stdout.write(metricsLine(machineName(execution), summary, now()));
}

async function notify(execution: Execution, summary: RunSummary | undefined): Promise<void> {
  const { TOPIC_ARN, NOTIFY_ON_SUCCESS } = process.env;
  if (!TOPIC_ARN || (summary?.status === 'passed' && !NOTIFY_ON_SUCCESS)) return;
  const links = consoleLinks(execution);
  const { subject, message } = summary ? renderNotice(summary, links) : unplannedNotice(execution, links.execution);
  const publish = new PublishCommand({ TopicArn: TOPIC_ARN, Subject: subject, Message: message });
  await new SNSClient(awsClientConfig()).send(publish);
}

function unplannedNotice(execution: Execution, link: string): { subject: string; message: string } {
  const why = errorMessage(execution.cause ?? '') || `The execution ended as ${execution.status}.`;
  return {
    subject: `${machineName(execution)} did not start`,
    message: `The run ${execution.name} ended before it had a plan.\n\n${why}\n\nExecution: ${link}`,
  };
}

const machineName = ({ stateMachineArn }: Execution): string => stateMachineArn.replace(/.*:/, '');

const workLinks = (): StoreLinks => linksInto(setting('WORK_STORE'), variable('AWS_REGION'));

/** The report is read through the console or as a download, so it links to each log's page in the console. */
export const renderReport = (summary: RunSummary): string => renderHtml(summary, workLinks());
const CHRONICLER = { ...HISTORY, renderReport };

function consoleLinks({ executionArn, name }: Execution): Required<NoticeLinks> {
  const store = workLinks();
  return {
    execution: executionLink(variable('AWS_REGION'), executionArn),
    report: store(workKeys.report(name)),
    store,
  };
}

/**
 * The message in the `Cause` of a Step Functions error, which is JSON from a Lambda function and otherwise plain text.
 */
export function errorMessage(cause: string): string {
  return String(Object(tryJson(cause)).errorMessage ?? cause);
}

/** One log line in the embedded metric format. A run that was refused before it began has no summary. */
export function metricsLine(pipeline: string, summary: RunSummary | undefined, now: Date): string {
  const values: Record<MetricName, number> = {
    Runs: 1,
    FailedRuns: summary?.status === 'passed' ? 0 : 1,
    GpuMinutes: summary?.usage.gpuMinutes ?? 0,
    SavedGpuMinutes: summary?.usage.savedGpuMinutes ?? 0,
    CacheHits: summary?.usage.cacheHits ?? 0,
    EstimatedDollars: summary?.usage.dollars ?? 0,
  };
  const directive = {
    Namespace: METRIC_NAMESPACE,
    Dimensions: [[METRIC_DIMENSION]],
    Metrics: Object.keys(values).map((Name) => ({ Name })),
  };
  const _aws = { Timestamp: now.getTime(), CloudWatchMetrics: [directive] };
  return `${JSON.stringify({ _aws, [METRIC_DIMENSION]: pipeline, ...values })}\n`;
}
