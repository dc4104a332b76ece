import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CodedError, InputError, messageOf } from '../../base/errors';
import type { Source } from '../../config/pipeline';
import type { Snapshot } from '../../run/records';
import { unpackTar } from '../archives/unpack';
import { unpackZip } from '../archives/unzip';
import { refuseMisnamed, UNREADABLE, walk } from '../archives/walk';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import { pipSettings } from '../pip-config';
import { findSdist, isZip, type Sdist } from './find-sdist';
import { selectPaths } from './globs';
import { findLeftovers } from './leftovers';
import { type PipSession, pipSession } from './pip-session';
import { snapshotEntries } from './snapshot';

/** The hashes that pip knows, strongest first. */
const ALGORITHMS = ['sha512', 'sha384', 'sha256', 'sha224', 'sha1', 'md5'];
/** Some build backends date every file 1970, and a wheel can hold no time before 1980. */
const EARLIEST_TIME = Date.UTC(1980, 0, 3) / 1000;

/** Downloads and unpacks an sdist. None of its code runs, as it would under `pip download`. */
export async function snapshotSdist(
  { requirement, paths }: Extract<Source, { kind: 'sdist' }>,
  context: TaskContext,
): Promise<Snapshot> {
  const pip = pipSettings(context);
  const session = pipSession(pip, context);
  const sdist = await findSdist(requirement, pip, session, context);
  const file = join(context.scratch, 'sdist');
  const unpacked = join(context.scratch, 'files');

  context.log.line(`Downloading ${sdist.filename} from ${sdist.url.host || 'this machine'}`);
  await download(sdist, file, session, context);
  await checkHash(sdist, file);
  await (isZip(sdist) ? unpackZip(file, unpacked) : unpackTar(createReadStream(file), unpacked));

  const folder = projectFolder(unpacked);
  const entries = selectPaths(walk(folder), paths, ({ path }) => path);
  // Unpacking has changed such a name, so the build would not find the file.
  refuseMisnamed(entries.map(({ path }) => path).filter((path) => path.includes(UNREADABLE)));
  const times = entries.filter(({ type }) => type === 'file').map(({ path }) => statSync(join(folder, path)).mtimeMs);
  const commitTime = times.reduce((newest, time) => Math.max(newest, Math.floor(time / 1000)), EARLIEST_TIME);
  return { ...(await snapshotEntries(folder, entries, context, findLeftovers(folder, entries, true))), commitTime };
}

async function download(
  { url, filename }: Sdist,
  file: string,
  session: PipSession,
  { signal }: TaskContext,
): Promise<void> {
  try {
    const { status, body } = await session(url);
    await pipeline(body, createWriteStream(file), { signal });
    if (status !== 200) throw new CodedError('index', `it answered ${status}`);
  } catch (error) {
    throw new JobFailure(
      'infrastructure',
      `Could not download ${filename} from ${url.host || url}: ${messageOf(error)}.`,
    );
  }
}

async function checkHash({ hashes, filename }: Sdist, file: string): Promise<void> {
  const algorithm = ALGORITHMS.find((name) => hashes[name]);
  if (!algorithm) return;
  const hash = createHash(algorithm);
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  const [actual, expected] = [hash.digest('hex'), hashes[algorithm]?.toLowerCase()];
  if (actual !== expected)
    throw new InputError(`${filename} has the ${algorithm} ${actual}, but its index says ${expected}.`);
}

/** An sdist holds one folder, named after the project and its version. */
function projectFolder(unpacked: string): string {
  const [only, ...others] = readdirSync(unpacked, { withFileTypes: true }).filter(
    ({ name }) => !/^(\._|__MACOSX$)/.test(name),
  );
  return only?.isDirectory() && others.length === 0 ? join(unpacked, only.name) : unpacked;
}
