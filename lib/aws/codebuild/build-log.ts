import { DescribeLogStreamsCommand } from '@aws-sdk/client-cloudwatch-logs';
import { type AttemptAddress, attemptName } from '../../run';
import { followStream } from '../log-stream';

export function buildLog(logGroupName: string, address: AttemptAddress): () => AsyncIterable<Buffer> {
  const logStreamNamePrefix = `${address.runId}/${attemptName(address)}/`;
  return followStream(logGroupName, async (client) => {
    const { logStreams = [] } = await client.send(new DescribeLogStreamsCommand({ logGroupName, logStreamNamePrefix }));
    return logStreams.sort((a, b) => (b.creationTime ?? 0) - (a.creationTime ?? 0))[0]?.logStreamName;
  });
}
