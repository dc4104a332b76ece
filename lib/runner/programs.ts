// Fetches the programs that the runner brings to a job from the machine's package index, once for each machine.

import { randomUUID } from 'node:crypto';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { machine, type } from 'node:os';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { memberOf } from '../base/collections';
import { CodedError, messageOf } from '../base/errors';
import { digestFile } from '../base/hash';
import { homeOf } from '../system/pip-config';
import { withFolder } from '../system/scratch';
import { type Link, pipSession, readFindLinks, readIndex } from '../system/simple-index';
import { withWheel } from '../wheels/wheel-file';
import { JobFailure, type TaskContext } from './context';
import { hostPip } from './host-facts';

/** A program that is known by the hashes of its wheels. */
export interface Pinned {
  readonly name: string;
  readonly version: string;
  /** By what `uname -sm` says: the wheel's platform tag, and its SHA-256. */
  readonly wheels: Readonly<Record<string, readonly [tag: string, sha256: string]>>;
}

/**
 * The first release that knows the dependency flags which torch gives nvcc. Its wheels are uploaded to PyPI at the
 * request of sccache's maintainers.
 */
export const SCCACHE: Pinned = {
  name: 'sccache',
  version: '0.16.0',
  wheels: {
    'Linux x86_64': [
      'manylinux_2_17_x86_64.manylinux2014_x86_64',
      '0bc1d09991eec9f266f495920e669715906cf610a759d2685156e69f9fcde995',
    ],
    'Linux aarch64': [
      'manylinux_2_17_aarch64.manylinux2014_aarch64',
      'c0c14429fa782987f36ea19dc643da204b4f318c3e4fd4c2222a1be78ff6680c',
    ],
  },
};

/** The release whose answers the tests compare with pip's. The builds for Linux are static, and run in any image. */
export const UV: Pinned = {
  name: 'uv',
  version: '0.13.15',
  wheels: {
    'Linux x86_64': ['musllinux_1_1_x86_64', 'cbcd4a8fac06e9877de0351aca0dc0a5960cbf4fb56a4033cdc294ffa5e63a18'],
    'Linux aarch64': [
      'manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64',
      '90cdd39dec3db716a6cfcc3b90747c380c47ec5b5996f3c68df472f58ec34e77',
    ],
    'Darwin arm64': ['macosx_11_0_arm64', 'ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796'],
    'Darwin x86_64': ['macosx_10_12_x86_64', 'c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680'],
  },
};

/** Where a job can do without a program, it does not wait for an index that is slow. */
const FETCH_SECONDS = 30;
const SILENT_SECONDS = 5;

type FetchContext = Parameters<typeof hostPip>[0] & Pick<TaskContext, 'signal'>;

/** Gives the program's path. `platform` is what `uname -sm` says in the job. */
export async function fetchPinned(
  context: FetchContext,
  { name, version, wheels }: Pinned,
  platform: string,
  { isNeeded = false } = {},
): Promise<string> {
  const [tag, hash] = memberOf(wheels, platform) ?? [];
  if (!hash) throw new CodedError('program', `none is pinned for ${platform}`);
  const program = join(userCache(context.env), 'gpu-wheels', `${name}-${version}-${platform.replace(' ', '-')}`);
  if (existsSync(program)) return program;

  const pip = { ...hostPip(context), ...(!isNeeded && { retries: 0, timeoutSeconds: SILENT_SECONDS }) };
  const signal = AbortSignal.any([context.signal, ...(isNeeded ? [] : [AbortSignal.timeout(FETCH_SECONDS * 1000)])]);
  const session = pipSession(pip, { env: context.env, signal });
  const filename = `${name}-${version}-py3-none-${tag}.whl`;
  const offers: Link[][] = await Promise.all(
    [
      ...pip.findLinks.map((place) => readFindLinks(place, session)),
      ...pip.indexUrls.map((index) => readIndex(index, name, session)),
    ].map((links) => links.catch(() => [])),
  );
  const link = offers.flat().find((offer) => offer.filename === filename);
  if (!link) throw new CodedError('program', `no package index offered ${filename}`);

  await mkdir(dirname(program), { recursive: true });
  await withFolder(`${program}-`, async (draft) => {
    const [wheel, unpacked] = [join(draft, filename), join(draft, name)];
    await pipeline((await session(link.url)).body, createWriteStream(wheel), { signal });
    if ((await digestFile(wheel)).sha256 !== hash) {
      throw new CodedError('program', `what the package index gave as ${filename} does not have the pinned hash`);
    }
    await withWheel(wheel, async ({ zip }) => {
      const entry = zip.entries.get(`${name}-${version}.data/scripts/${name}`);
      if (entry) await pipeline(zip.content(entry), createWriteStream(unpacked, { mode: 0o755 }));
    });
    await rename(unpacked, program);
  });
  return program;
}

/** A job can do without most programs, but nothing else can download a Python or upload a wheel for us. */
export async function requireUv(context: FetchContext, platform = `${type()} ${machine()}`): Promise<string> {
  return fetchPinned(context, UV, platform, { isNeeded: true }).catch((error) => {
    context.signal.throwIfAborted();
    throw new JobFailure('infrastructure', `uv is needed, but could not be fetched: ${messageOf(error)}`);
  });
}

/** Puts a file in a folder that a job can write to. A link that the job left at `path` is replaced, and not followed. */
export async function handOver(path: string, write: (draft: string) => Promise<void>): Promise<void> {
  const draft = `${path}-${randomUUID()}`;
  await write(draft);
  await rename(draft, path);
}

export function userCache(env: NodeJS.ProcessEnv): string {
  const folder = process.platform === 'darwin' ? join('Library', 'Caches') : '.cache';
  return env.XDG_CACHE_HOME || join(homeOf(env), folder);
}
