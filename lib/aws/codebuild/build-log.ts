import { CloudWatchLogsClient, DescribeLogStreamsCommand, GetLogEventsCommand } from '@aws-sdk/client-cloudwatch-logs';
import { type AttemptAddress, attemptName } from '../../run';
import { awsClientConfig } from '../../store/aws';

/** What a build has sent to CloudWatch Logs. Its stream appears only once it has a machine. */
export function buildLog(logGroupName: string, address: AttemptAddress): () => AsyncIterable<Buffer> {
  const client = new CloudWatchLogsClient(awsClientConfig());
  const logStreamNamePrefix = `${address.runId}/${attemptName(address)}/`;
  let logStreamName: string | undefined;
  let nextToken: string | undefined;

  async function findStream(): Promise<string | undefined> {
    const request = new DescribeLogStreamsCommand({ logGroupName, logStreamNamePrefix });
    const { logStreams = [] } = await client.send(request);
    return logStreams.sort((a, b) => (b.creationTime ?? 0) - (a.creationTime ?? 0))[0]?.logStreamName;
  }

  return async function* () {
    logStreamName ??= await findStream();
    while (logStreamName !== undefined) {
      const request = new GetLogEventsCommand({ logGroupName, logStreamName, nextToken, startFromHead: true });
      const { events = [], nextForwardToken } = await client.send(request);
      for (const { message = '' } of events) yield Buffer.from(message.endsWith('\n') ? message : `${message}\n`);
      // A page may be empty before the end, which shows only as the same token again.
      if (nextForwardToken === nextToken) return;
      nextToken = nextForwardToken;
    }
  };
}
