import {
  type CloudWatchLogsClient,
  DescribeLogStreamsCommand,
  GetLogEventsCommand,
} from '@aws-sdk/client-cloudwatch-logs';
import type { TaskAddress } from '../../run/keys';
import type { LogReader } from '../hosts/host';
import { failedTo } from './session';

/** What a build has sent to CloudWatch Logs. Its stream appears only once it has a machine. */
export function buildLog(client: CloudWatchLogsClient, logGroupName: string, address: TaskAddress): LogReader {
  const logStreamNamePrefix = `${address.runId}/${address.wave}-${address.ordinal}/`;
  const failed = failedTo(`read the log group ${logGroupName}`);
  let logStreamName: string | undefined;
  let nextToken: string | undefined;

  async function findStream(): Promise<string | undefined> {
    const request = new DescribeLogStreamsCommand({ logGroupName, logStreamNamePrefix });
    const { logStreams = [] } = await client.send(request).catch(failed);
    return logStreams.sort((a, b) => (b.creationTime ?? 0) - (a.creationTime ?? 0))[0]?.logStreamName;
  }

  return async function* () {
    logStreamName ??= await findStream();
    while (logStreamName !== undefined) {
      const request = new GetLogEventsCommand({ logGroupName, logStreamName, nextToken, startFromHead: true });
      const { events = [], nextForwardToken } = await client.send(request).catch(failed);
      for (const { message = '' } of events) yield Buffer.from(message.endsWith('\n') ? message : `${message}\n`);
      // A page may be empty before the end, which shows only as the same token again.
      if (nextForwardToken === nextToken) return;
      nextToken = nextForwardToken;
    }
  };
}
