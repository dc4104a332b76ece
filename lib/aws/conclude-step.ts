import { DescribeExecutionCommand, paginateListExecutions, SFNClient, StopExecutionCommand } from '@aws-sdk/client-sfn';
import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { executionLink } from '../base/aws-names';
import { mapConcurrently } from '../base/collections';
import { tryJson } from '../base/json';
import type { MachineTime } from '../engine/account';
import { conclude } from '../engine/conclude';
import { type RunContext, workKeys } from '../records/layout';
import type { RunSummary } from '../records/summary';
import { type NoticeLinks, renderNotice } from '../report/notice';
import { renderHtml } from '../report/page';
import { linksInto, type StoreLinks } from '../report/words';
import { answerCloudFormation, awsClientConfig, type CustomResourceEvent } from '../store/aws';
import { HISTORY } from '../triage/history';
import { BACKENDS } from './backends';
import { type Invocation, runContext, setting, targets, variable } from './environment';
import { METRIC_NAMESPACE, type MetricDimension, type MetricName } from './settings';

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

/**
 * Called by the state machine until it is no longer paused, by the rule that sees every execution end, and by
 * CloudFormation before it deletes the state machine.
 */
export async function concludeStep(
  event: { readonly runId: string } | StatusChange | StackChange,
  invocation: Invocation,
): Promise<RunOutput | undefined> {
  if ('RequestType' in event) return void (await answerCloudFormation(event, stopRuns(event)));
  if ('detail' in event) return reportEnd(runContext(), await withCause(event.detail));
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

type StackChange = CustomResourceEvent<{ StateMachineArn: string }>;

/** Ends the runs of a pipeline that is being deleted. It never fails, since that would keep the stack from going. */
async function stopRuns({ RequestType, ResourceProperties }: StackChange): Promise<void> {
  if (RequestType !== 'Delete') return;
  const { StateMachineArn: stateMachineArn } = ResourceProperties;
  const client = new SFNClient(awsClientConfig());
  const cause = 'The stack was deleted.';
  try {
    for await (const page of paginateListExecutions({ client }, { stateMachineArn, statusFilter: 'RUNNING' })) {
      await mapConcurrently(page.executions ?? [], 4, async ({ executionArn = '', name = '', startDate }) => {
        await client.send(new StopExecutionCommand({ executionArn, cause }));
        // The rule that would report this end is being deleted too.
        const execution = { executionArn, stateMachineArn, name, startDate: Number(startDate), cause };
        await reportEnd(runContext(), { ...execution, status: 'ABORTED' }).catch(console.error);
      });
    }
  } catch (error) {
    console.error(error);
  }
}

/** The events of an encrypted state machine leave out the cause. A report without it is better than none. */
async function withCause(execution: Execution): Promise<Execution> {
  if (!process.env.IS_ENCRYPTED || execution.status === 'SUCCEEDED') return execution;
  const request = new DescribeExecutionCommand({ executionArn: execution.executionArn });
  const described = await new SFNClient(awsClientConfig()).send(request).catch(console.error);
  return { ...execution, cause: described?.cause };
}

/** Handles the end of an execution, whatever its status: stops its builds, completes its record, and notifies once. */
async function reportEnd(context: RunContext, execution: Execution): Promise<undefined> {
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
  const StateMachine = execution.stateMachineArn.replace(/.*:/, '');
  const dimensions = { Pipeline: setting('PIPELINE_NAME'), StateMachine, Team: process.env.TEAM };
  process.stdout.write(metricsLine(dimensions, summary, now()));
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
    subject: `${setting('PIPELINE_NAME').slice(0, 80)} did not start`,
    message: `The run ${execution.name} ended before it had a plan.\n\n${why}\n\nExecution: ${link}`,
  };
}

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
export function metricsLine(
  dimensions: Partial<Record<MetricDimension, string>>,
  summary: RunSummary | undefined,
  now: Date,
): string {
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
    Dimensions: Object.entries(dimensions).flatMap(([name, value]) => (value ? [[name]] : [])),
    Metrics: Object.keys(values).map((Name) => ({ Name })),
  };
  const _aws = { Timestamp: now.getTime(), CloudWatchMetrics: [directive] };
  return `${JSON.stringify({ _aws, ...dimensions, ...values })}\n`;
}
