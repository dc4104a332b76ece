import { paginateFilterLogEvents } from '@aws-sdk/client-cloudwatch-logs';
import type { AttemptAddress } from '../../run';
import { followStream } from '../log-stream';
import { jobNameOf } from './job-name';
import { LOG_STREAM_PREFIX } from './limits';

/**
 * A job cannot choose the name of its stream, so it begins by printing its own name, and we search for that. To ask
 * Batch instead, a reader would need the right to describe every job of the account.
 */
export function jobLog(logGroupName: string, address: AttemptAddress, since: Date): () => AsyncIterable<Buffer> {
  const search = {
    logGroupName,
    logStreamNamePrefix: `${LOG_STREAM_PREFIX}/`,
    filterPattern: `"Batch job ${jobNameOf(address)} starts"`,
    startTime: since.getTime(),
  };
  return followStream(logGroupName, async (client) => {
    for await (const { events = [] } of paginateFilterLogEvents({ client, stopOnSameToken: true }, { ...search })) {
      if (events[0]) return events[0].logStreamName;
    }
    return undefined;
  });
}
