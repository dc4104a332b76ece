// EC2 gives two minutes' notice before it takes a spot machine back, and only through the machine's metadata service.
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 3000;
const REQUEST_MS = 2000;

/** Gives true once the notice has come, or false once `signal` has ended the watch. */
export async function awaitSpotNotice(metadataUrl: string, signal: AbortSignal): Promise<boolean> {
  while (!signal.aborted) {
    // An error is ignored, because the service sometimes throttles requests and the loop asks again.
    if (await hasNotice(metadataUrl).catch(() => false)) return true;
    await sleep(POLL_MS, undefined, { signal }).catch(() => {});
  }
  return false;
}

async function hasNotice(metadataUrl: string): Promise<boolean> {
  const ask = async (method: string, path: string, headers: Record<string, string>): Promise<string | undefined> => {
    const response = await fetch(`${metadataUrl}/latest/${path}`, {
      method,
      headers,
      signal: AbortSignal.timeout(REQUEST_MS),
    });
    const text = await response.text();
    return response.ok ? text : undefined;
  };
  const token = await ask('PUT', 'api/token', { 'x-aws-ec2-metadata-token-ttl-seconds': '60' });
  if (token === undefined) return false;
  return (await ask('GET', 'meta-data/spot/instance-action', { 'x-aws-ec2-metadata-token': token })) !== undefined;
}
