// Sends the files with `uv publish`, which can also get a token by trusted publishing.

import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { mapConcurrently } from '../../base/collections';
import { plainText } from '../../base/text';
import type { Channel } from '../../channel/channel';
import type { ReleasedWheel } from '../../channel/records/release';
import { requireUv } from '../../runner/programs';
import { verifiedChunks } from '../../store/blobs';
import type { Login } from '../../system/http';
import { Secrets } from '../../system/masking';
import { lastLines, NOT_FOUND, runProgram } from '../../system/processes';
import { makeScratch, removeIfKilled } from '../../system/scratch';
import { normalFilename, type Repository } from './repository';

const FILES_AT_ONCE = 4;
const LINES_OF_COMPLAINT = 12;
/**
 * A dummy login for an http:// index, which ignores it if it is open to all. With no login at all, uv would try trusted
 * publishing, which needs HTTPS.
 */
const ANONYMOUS: Partial<Login> = { username: 'anonymous', password: 'anonymous' };

/** A wheel on this machine, under the name that it is sent by. */
export type Copy = ReleasedWheel & { readonly path: string };

/** Calls `use` once every wheel is on this machine and has its recorded hash. The copies go even if we are killed. */
export async function withCopies(
  channel: Channel,
  wheels: readonly ReleasedWheel[],
  signal: AbortSignal,
  use: (copies: Copy[]) => Promise<void>,
): Promise<void> {
  const folder = await makeScratch(tmpdir());
  const dismissJanitor = removeIfKilled(folder);
  try {
    const copies = wheels.map((wheel) => ({ ...wheel, path: join(folder, normalFilename(wheel.filename)) }));
    await mapConcurrently(copies, FILES_AT_ONCE, (copy) =>
      pipeline(verifiedChunks(channel.locate(copy).wheel), createWriteStream(copy.path), { signal }),
    );
    await use(copies);
  } finally {
    await rm(folder, { recursive: true, force: true });
    dismissJanitor();
  }
}

/** Gives what uv said if it failed, which may have been after some of the files. */
export async function sendWheels(
  copies: readonly Copy[],
  { uploadUrl, login }: Repository,
  signal: AbortSignal,
): Promise<string | undefined> {
  const uv = await findUv(signal);
  // The user's own uv settings must not change the address, or use another login than the one that read the index.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('UV_PUBLISH_'));
  const { username, password } = login ?? (uploadUrl.protocol === 'https:' ? {} : ANONYMOUS);
  const env = { ...Object.fromEntries(inherited), UV_PUBLISH_USERNAME: username, UV_PUBLISH_PASSWORD: password };
  const args = [
    'publish',
    '--no-config',
    '--no-progress',
    '--publish-url',
    uploadUrl.href,
    ...copies.map(({ path }) => path),
  ];
  const { code, stderr } = await runProgram(uv, args, { env, signal, endsWithUs: true });
  // uv only warns of a file that it passes over.
  if (code === 0 && !/skipping$/m.test(stderr)) return undefined;
  // An index may quote the request in its answer.
  const secrets = new Secrets();
  if (login) for (const secret of [login.password, `${login.username}:${login.password}`]) secrets.add(secret);
  return lastLines(secrets.redact(plainText(stderr)), LINES_OF_COMPLAINT) || `uv exited with status ${code}.`;
}

async function findUv(signal: AbortSignal): Promise<string> {
  const { env } = process;
  if ((await runProgram('uv', ['--version'], { env, signal })).code !== NOT_FOUND) return 'uv';
  return requireUv({ env, signal });
}
