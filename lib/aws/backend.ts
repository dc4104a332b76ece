// A backend is a service that runs attempts: CodeBuild or Batch. This is the interface that the Lambda functions and
// the CLI use. The backend's resources in the stack are made in lib/constructs/compute.

import { CloudWatchLogsClient, GetLogEventsCommand } from '@aws-sdk/client-cloudwatch-logs';
import {
  GetAWSDefaultServiceQuotaCommand,
  GetServiceQuotaCommand,
  ServiceQuotasClient,
} from '@aws-sdk/client-service-quotas';
import type { Machine } from '../config/machine';
import type { MachineTime } from '../engine/account';
import type { Loss } from '../engine/attempts';
import type { Instruction } from '../engine/next';
import type { AttemptAddress, SealedAddress } from '../records/layout';
import { awsClientConfig } from '../store/aws';

/** What Step Functions hands to a catcher. */
export interface CaughtError {
  readonly Error: string;
  readonly Cause?: string;
}

export type Start = Extract<Instruction, { action: 'start' }>;

/** A target is the resource, a CodeBuild project or a Batch queue, that the stack has made for one machine. */
export interface Backend {
  /** Why no attempt can start on `machine`, if that is so. Needed by a backend that would otherwise wait in silence. */
  refusal?(machine: Machine, region: string): Promise<Loss | undefined>;
  /** What the backend's states need in order to start an attempt on `target`. */
  order(start: Start, target: string): object;
  /** Says why an attempt left no result, from the error that its state raised. */
  explainLoss(error: CaughtError, machine: Machine, region: string): Loss | Promise<Loss>;
  /** Stops whatever still runs for a run that began at `since` and has ended. Tells how long each attempt ran. */
  stopLeftovers(targets: Iterable<string>, runId: string, since: Date): Promise<MachineTime[]>;
  /** The log of an attempt that is under way. Each call of the reader gives what is new since the last. */
  liveLog(logGroup: string, address: AttemptAddress, runStart: Date): () => AsyncIterable<Buffer>;
  /** The quotas that a job on `machine` counts against. */
  quotas(machine: Machine): Quota[];
}

/** The runner needs the run and the token. The numbers tell whose a build is, once the run has ended. */
export function runnerVariables({ runId, ordinal, attempt, token }: SealedAddress): Record<string, string> {
  return {
    GPU_WHEELS_RUN: runId,
    GPU_WHEELS_ORDINAL: `${ordinal}`,
    GPU_WHEELS_ATTEMPT: `${attempt}`,
    GPU_WHEELS_ATTEMPT_TOKEN: token,
  };
}

/** Follows an attempt's stream in CloudWatch Logs. The stream appears only once the attempt has a machine. */
export function followStream(
  logGroupName: string,
  findStream: (client: CloudWatchLogsClient) => Promise<string | undefined>,
): () => AsyncIterable<Buffer> {
  const client = new CloudWatchLogsClient(awsClientConfig());
  let logStreamName: string | undefined;
  let nextToken: string | undefined;

  return async function* () {
    logStreamName ??= await findStream(client);
    while (logStreamName !== undefined) {
      const request = new GetLogEventsCommand({ logGroupName, logStreamName, nextToken, startFromHead: true });
      const { events = [], nextForwardToken } = await client.send(request);
      for (const { message = '' } of events) yield Buffer.from(message.endsWith('\n') ? message : `${message}\n`);
      // An empty page does not mean the end. CloudWatch shows the end by returning the token that it was given.
      if (nextForwardToken === nextToken) return;
      nextToken = nextForwardToken;
    }
  };
}

/** A limit of the account, as Service Quotas knows it. */
export interface Quota {
  /** What it limits, such as `gpu-small`. */
  readonly name: string;
  readonly service: string;
  readonly code: string;
  /** What it counts, and how many of those one attempt takes. */
  readonly unit: 'builds' | 'vCPUs';
  readonly needed: number;
  /** Jobs run without it, but on a dearer machine. */
  readonly optional?: boolean;
  /** The regions that are known to offer the machine, if not all do. */
  readonly regions?: readonly string[];
}

export async function readQuota({ service, code }: Quota): Promise<number | undefined> {
  const client = new ServiceQuotasClient(awsClientConfig());
  const request = { ServiceCode: service, QuotaCode: code };
  const answer = await client.send(new GetServiceQuotaCommand(request)).catch((error: unknown) => {
    // A quota that was never changed may have no value of the account's own.
    if (Object(error).name !== 'NoSuchResourceException') throw error;
    return client.send(new GetAWSDefaultServiceQuotaCommand(request));
  });
  return answer.Quota?.Value;
}

/** The command that asks AWS for room for two attempts at a time. */
export function raiseCommand({ service, code, needed }: Quota, region: string): string {
  return `aws service-quotas request-service-quota-increase --region ${region} --service-code ${service} --quota-code ${code} --desired-value ${2 * needed}`;
}
