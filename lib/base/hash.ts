import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { Digest } from './digest';

export function sha256(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

export async function digestStream(stream: AsyncIterable<Uint8Array>): Promise<Digest> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of stream) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { sha256: hash.digest('hex'), size };
}

export function digestFile(path: string): Promise<Digest> {
  return digestStream(createReadStream(path, { highWaterMark: 1 << 20 }));
}
