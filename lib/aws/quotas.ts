import {
  GetAWSDefaultServiceQuotaCommand,
  GetServiceQuotaCommand,
  ServiceQuotasClient,
} from '@aws-sdk/client-service-quotas';
import { awsClientConfig } from '../store/aws';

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
