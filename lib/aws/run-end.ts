import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { executionLink } from '../base/aws-console';
import { linksInto, type NoticeLinks, renderHtml, renderNotice, type StoreLinks } from '../report';
import { conclude, type RunContext, workKeys } from '../run';
import type { MachineTime } from '../run/account';
import type { RunSummary } from '../run/summary';
import { awsClientConfig } from '../store/aws';
import { BACKENDS } from './backends';
import { errorMessage } from './cause';
import { setting, targets, variable } from './environment';
import { metricsLine } from './metrics';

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
export async function reportEnd(context: RunContext, { detail: execution }: StatusChange): Promise<undefined> {
  const runId = execution.name;
  if (!(await context.work.head(workKeys.plan(runId)))) {
    // An execution that succeeds without a plan was a trigger delivered twice.
    if (execution.status !== 'SUCCEEDED') await announceOnce(context, execution, undefined);
    return;
  }
  // The builds are stopped even if the report fails, and the reverse. If either fails, Lambda delivers the event again.
  const stopping = stopLeftovers(execution);
  const ending = {
    renderReport,
    ended: ENDINGS[execution.status],
    cause: errorMessage(execution.cause ?? ''),
  };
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

function consoleLinks({ executionArn, name }: Execution): Required<NoticeLinks> {
  const store = workLinks();
  return {
    execution: executionLink(variable('AWS_REGION'), executionArn),
    report: store(workKeys.report(name)),
    store,
  };
}
