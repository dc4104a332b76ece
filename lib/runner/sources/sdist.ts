import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CodedError, codeOf, InputError, messageOf } from '../../base/errors';
import { selectPaths } from '../../base/globs';
import type { Source } from '../../config/pipeline';
import type { Snapshot } from '../../records/result';
import { withoutCredentials } from '../../system/http';
import type { PipSettings } from '../../system/pip-config';
import { runProgram } from '../../system/processes';
import { type Link, type PipSession, pipSession, readFindLinks, readIndex } from '../../system/simple-index';
import { unpackTar, unpackZip } from '../../system/unpack';
import { refuseMisnamed, UNREADABLE, walk } from '../../system/walk';
import { normalizeProject, splitRequirement } from '../../wheels/names';
import { admits, compareVersions, isPrerelease, Specifiers, tryParseVersion } from '../../wheels/version';
import { JobFailure, type TaskContext } from '../context';
import { hostPip } from '../host-facts';
import { findLeftovers, snapshotEntries } from './snapshot';

/** The hashes that pip knows, strongest first. */
const ALGORITHMS = ['sha512', 'sha384', 'sha256', 'sha224', 'sha1', 'md5'];
/** Some build backends date every file 1970, and a wheel can hold no time before 1980. */
const EARLIEST_TIME = Date.UTC(1980, 0, 3) / 1000;

/** Downloads and unpacks an sdist. None of its code runs, as it would under `pip download`. */
export async function snapshotSdist(
  { requirement, paths }: Extract<Source, { kind: 'sdist' }>,
  context: TaskContext,
): Promise<Snapshot> {
  const pip = hostPip(context);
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

interface Sdist extends Link {
  readonly version: string;
}

/** The sdist that pip would choose for a requirement such as `flash-attn==2.7.4`. */
async function findSdist(
  requirement: string,
  pip: PipSettings,
  session: PipSession,
  context: TaskContext,
): Promise<Sdist> {
  const { log, signal } = context;
  const { project, rest: written } = splitRequirement(requirement.replace(/\s/g, ''));
  const specifiers = Specifiers.parse(written);
  if (!specifiers) {
    throw new InputError(
      `"${written}" is not a version specifier that pip accepts. Write one such as ==2.7.4, ==2.7.* or >=2.7,<3.`,
    );
  }
  const problems: string[] = [];
  const ask = (place: string, reading: Promise<Link[]>): Promise<Link[]> =>
    reading.catch((error) => {
      signal.throwIfAborted();
      if (codeOf(error) !== 'ENOENT')
        problems.push(`Could not read ${withoutCredentials(place)}: ${messageOf(error)}.`);
      return [];
    });
  const pages = await Promise.all([
    ...pip.findLinks.map((place) => ask(place, readFindLinks(place, session))),
    ...pip.indexUrls.map((index) => ask(index, readIndex(index, project, session))),
  ]);
  const sdists = pages
    .flat()
    .flatMap((link) => asSdist(link, project) ?? [])
    .sort((a, b) => compareVersions(b.version, a.version) || Number(isZip(a)) - Number(isZip(b)));

  const python = sdists.some(({ requiresPython }) => requiresPython) ? await pythonRelease(context) : undefined;
  const chosen = choose(sdists, specifiers, python);
  if (chosen) {
    for (const problem of problems) log.line(problem);
    if (chosen.yanked !== undefined) log.line(`Warning: ${chosen.filename} is yanked. ${chosen.yanked}`.trim());
    if (!suitsPython(chosen, python)) {
      log.line(`Warning: ${chosen.filename} needs Python ${chosen.requiresPython}, and this machine has ${python}.`);
    }
    return chosen;
  }
  if (problems.length === 0) throw new InputError(explainAbsence(requirement, sdists, pip, python));
  throw new JobFailure('infrastructure', [`Found no sdist of ${requirement}.`, ...problems].join('\n'));
}

/**
 * As in pip, a yanked file needs an exact pin, and a pre-release is taken only if asked for or if nothing else fits.
 */
function choose(newestFirst: Sdist[], specifiers: Specifiers, python: string | undefined): Sdist | undefined {
  const allowed = newestFirst.filter(({ version }) => specifiers.allow(version));
  const suitable = allowed.filter((sdist) => suitsPython(sdist, python));
  const offered = suitable.filter(({ yanked }) => yanked === undefined);
  const best = offered.find(({ version }) => specifiers.namePrerelease || !isPrerelease(version)) ?? offered[0];
  // pip would not take a pinned file that is for another Python. We do, since the job that builds it may have that one.
  return best ?? (specifiers.isExact ? (suitable[0] ?? allowed[0]) : undefined);
}

/** Like pip, we ignore a `requires-python` that cannot be read. */
function suitsPython({ requiresPython = '' }: Link, python: string | undefined): boolean {
  return python === undefined || admits(requiresPython, python);
}

/** The release of this machine's `python3`, such as 3.12.4. Undefined if there is none. */
async function pythonRelease({ env, signal }: TaskContext): Promise<string | undefined> {
  const { stdout } = await runProgram('python3', ['--version'], { env, signal });
  return /\d+\.\d+\.\d+/.exec(stdout)?.[0];
}

/** Older sdists keep the dashes of their project's name, so any dash may be the one before the version. */
function asSdist(link: Link, project: string): Sdist | undefined {
  const stem = /^(.+)\.(?:tar\.gz|tgz|zip)$/i.exec(link.filename)?.[1] ?? '';
  const dash = [...stem.matchAll(/-/g)].find(({ index }) => normalizeProject(stem.slice(0, index)) === project);
  const version = dash && stem.slice(dash.index + 1);
  return version && tryParseVersion(version) ? { ...link, version } : undefined;
}

function isZip({ filename }: Link): boolean {
  return /\.zip$/i.test(filename);
}

function explainAbsence(
  requirement: string,
  newestFirst: Sdist[],
  { indexUrls, findLinks }: PipSettings,
  python: string | undefined,
): string {
  const places =
    [...indexUrls, ...findLinks].map(withoutCredentials).join(' or ') || 'any index: pip is set to use none';
  const versions = new Set(
    newestFirst.map((sdist) => {
      if (sdist.yanked !== undefined) return `${sdist.version} (yanked)`;
      return suitsPython(sdist, python) ? sdist.version : `${sdist.version} (not for Python ${python})`;
    }),
  );
  const advice =
    versions.size > 0
      ? `The newest versions that have one: ${[...versions].slice(0, 8).join(', ')}.`
      : 'Check the name; for a project that publishes only wheels, give its git "url".';
  return `There is no sdist of ${requirement} in ${places}. ${advice}`;
}
