// Fetches sccache from the machine's package index, by its hash.

import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CodedError } from '../../base/errors';
import { digestFile } from '../../base/hash';
import { removeFolder } from '../../system/scratch';
import { type Link, pipSession, readFindLinks, readIndex } from '../../system/simple-index';
import { withWheel } from '../../wheels/wheel-file';
import type { TaskContext } from '../context';
import { userCache } from '../environments/venv';
import { hostPip } from '../host-facts';

/** The first release that knows the dependency flags which torch gives nvcc. A job's own must be as new. */
export const SCCACHE_VERSION = '0.16.0';

/** The wheels on PyPI, which are uploaded at the request of sccache's maintainers. They need glibc 2.17. */
const WHEELS = new Map([
  ['x86_64', '0bc1d09991eec9f266f495920e669715906cf610a759d2685156e69f9fcde995'],
  ['aarch64', 'c0c14429fa782987f36ea19dc643da204b4f318c3e4fd4c2222a1be78ff6680c'],
]);
/** The build waits for this, so an index that is slow is given up. */
const FETCH_SECONDS = 30;
const SILENT_SECONDS = 5;

/** Gives the program's path. `platform` is what `uname -sm` says in the job. Each machine fetches it once. */
export async function fetchSccache(context: Pick<TaskContext, 'env' | 'log' | 'signal'>, platform: string) {
  const [system, machine = ''] = platform.split(' ');
  const hash = system === 'Linux' && WHEELS.get(machine);
  if (!hash) throw new CodedError('sccache', `none is pinned for ${platform}`);
  const program = join(userCache(context.env), 'gpu-wheels', `sccache-${hash.slice(0, 16)}`);
  if (existsSync(program)) return program;

  const pip = { ...hostPip(context), retries: 0, timeoutSeconds: SILENT_SECONDS };
  const signal = AbortSignal.any([context.signal, AbortSignal.timeout(FETCH_SECONDS * 1000)]);
  const session = pipSession(pip, { env: context.env, signal });
  const filename = `sccache-${SCCACHE_VERSION}-py3-none-manylinux_2_17_${machine}.manylinux2014_${machine}.whl`;
  const offers: Link[][] = await Promise.all(
    [
      ...pip.findLinks.map((place) => readFindLinks(place, session)),
      ...pip.indexUrls.map((index) => readIndex(index, 'sccache', session)),
    ].map((links) => links.catch(() => [])),
  );
  const link = offers.flat().find((offer) => offer.filename === filename);
  if (!link) throw new CodedError('sccache', `no package index offered ${filename}`);

  await mkdir(dirname(program), { recursive: true });
  const draft = await mkdtemp(`${program}-`);
  try {
    const [wheel, unpacked] = [join(draft, filename), join(draft, 'sccache')];
    await pipeline((await session(link.url)).body, createWriteStream(wheel), { signal });
    if ((await digestFile(wheel)).sha256 !== hash) {
      throw new CodedError('sccache', `what the package index gave as ${filename} does not have the pinned hash`);
    }
    await withWheel(wheel, async ({ zip }) => {
      const entry = zip.entries.get(`sccache-${SCCACHE_VERSION}.data/scripts/sccache`);
      if (entry) await pipeline(zip.content(entry), createWriteStream(unpacked, { mode: 0o755 }));
    });
    await rename(unpacked, program);
    return program;
  } finally {
    await removeFolder(draft);
  }
}
