import { CloudWatchLogsClient, GetLogEventsCommand } from '@aws-sdk/client-cloudwatch-logs';
import { awsClientConfig } from '../store/aws';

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
