// A wheel job's source distribution. It is made after the wheels, from a fresh copy of the source, so that wheels which
// an earlier run compiled get an sdist of this run's files, and a file that only the sdist holds costs no compile.

import { createReadStream } from 'node:fs';
import { lstat, mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import * as z from 'zod';
import { memberOf } from '../../base/collections';
import type { Digest } from '../../base/digest';
import { codeOf, messageOf } from '../../base/errors';
import { digestStream, sha256 } from '../../base/hash';
import { Opened, SourceFiles } from '../../records/caches';
import { readJson } from '../../records/lock';
import type { Compiled } from '../../records/result';
import { pack } from '../../system/pack';
import { withFolder } from '../../system/scratch';
import { unpackTar } from '../../system/unpack';
import { walkWhole } from '../../system/walk';
import { listed } from '../../wheels/finding-codes';
import { readHeader, replaceHeader } from '../../wheels/headers';
import { markVersion } from '../../wheels/mark';
import { isSdist, normalizeProject, parseWheelFilename, sdistFilename } from '../../wheels/names';
import type { WheelInfo } from '../../wheels/wheel-info';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import { accept, foldersOf, type JobContext, type Observed, warn } from '../job/job';
import { refuseSecretsInFolder } from '../job/leaks';
import type { Python } from '../job/python';
import SDIST_VERSION from '../python/sdist_version.py';

const toml: typeof import('smol-toml', { with: { 'resolution-mode': 'import' }}) = require('smol-toml');

/** Takes a job through its `setup` and `install`, and then does `work` in place of its command. */
export type RunAside = (
  job: JobContext,
  work: (environment: Environment, python: Python) => Promise<void>,
) => Promise<void>;

/** Every file gets this time, so that the same files give the same bytes. */
const FILE_TIME = new Date('2020-01-01T00:00:00Z');

const refusal = (message: string): JobFailure => new JobFailure('bad-sdist', message);

/** Makes the sdist, checks it and stores it. */
export async function finishSdist(
  job: JobContext,
  observed: Observed,
  compiled: Compiled,
  runAside: RunAside,
): Promise<WheelInfo> {
  const { port, scratch, signal, log } = job;
  const folder = join(scratch, 'sdist');
  await mkdir(folder);
  const built = compiled.sdist ? join(folder, 'built.tar.gz') : await buildSdist(job, runAside);
  if (compiled.sdist) await port.fetch(compiled.sdist, built, signal);
  const { top, metadata: asBuilt } = await unpackSdist(job, built, join(folder, 'unpacked'));
  const project = normalizeProject(readHeader(asBuilt, 'Name') ?? '');
  const own = readHeader(asBuilt, 'Version') ?? '';
  const version = compiled.published ? own : versionOf(job, compiled, project);
  const filename = sdistFilename({ project, version });

  const files = await sourceFiles(job, top);
  if (!compiled.published) await checkComplete(job, observed, compiled, { filename, top, files });
  if (version !== own) await giveVersion(top, asBuilt, version);

  const root = join(folder, 'packed');
  const name = filename.replace(/\.tar\.gz$/, '');
  await mkdir(root);
  await rename(top, join(root, name));
  const path = join(folder, filename);
  await pack(root, walkWhole(root), path, { time: FILE_TIME, signal });
  const stored = await port.store(path);
  log.line(`Built ${filename} (sha256 ${stored.sha256})`);
  const fromSource = files.filter(({ isHeld }) => isHeld).map(({ inSdist, content }) => [inSdist, content]);
  return {
    filename,
    ...stored,
    project,
    version,
    requiresPython: readHeader(asBuilt, 'Requires-Python'),
    metadata: await port.store(join(root, name, 'PKG-INFO')),
    sourceDigest: fromSource.length > 0 ? sha256(JSON.stringify(fromSource)) : stored.sha256,
  };
}

/** Stores the sdist that the job's command left beside its wheels, if it left one and one is wanted. */
export async function saveOwnSdist(job: JobContext): Promise<Digest | undefined> {
  const path = job.task.settings.sdist && (await sdistIn(job.folders.output));
  if (!path) return undefined;
  await withFolder(join(job.scratch, 'sdist-'), (folder) => unpackSdist(job, path, folder));
  return job.port.store(path);
}

async function sdistIn(folder: string): Promise<string | undefined> {
  const [name, another] = (await readdir(folder)).filter((name) => isSdist({ filename: name }));
  if (another) throw refusal(`The job made both ${name} and ${another}. Give each project a job of its own.`);
  return name && join(folder, name);
}

/** With the tools first on its path, in place of the project's folder, which may hold a `build` of its own. */
const RUN_BUILD = 'import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module("build", None, "__main__", True)';

async function buildSdist(job: JobContext, runAside: RunAside): Promise<string> {
  const { settings } = job.task;
  const task = { ...job.task, gpu: false, settings: { ...settings, cacheDirs: [] } };
  const scratch = join(job.scratch, 'sdist', 'build');
  const folders = foldersOf(scratch, task);
  job.log.line('Building the sdist from a fresh copy of the source');
  await runAside({ ...job, task, scratch, folders }, async (environment, python) => {
    const [tools, output] = [environment.inside(join(folders.runner, 'build')), environment.inside(folders.output)];
    const flags = [
      '--sdist',
      '--outdir',
      output,
      ...(settings.isolation ? [] : ['--no-isolation', '--skip-dependency-check']),
    ];
    const installed = await python.runPip(['install', '--quiet', '--no-compile', '--target', tools, 'build']);
    if (installed !== 0) throw new JobFailure('install', 'pip could not install "build", which makes the sdist.');
    if ((await environment.run([python.executable, '-c', RUN_BUILD, tools, ...flags])) === 0) return;
    throw refusal(
      'The sdist could not be built, and the log says why. It is made in the job\'s "subdirectory", after "setup" and ' +
        '"install". If setup.py imports what they install, set "isolation: false". Or have "command" leave an sdist in $OUTPUT_DIR.',
    );
  });
  const path = await sdistIn(folders.output);
  if (!path) throw refusal("The project's build backend made no .tar.gz file.");
  return path;
}

/** Refuses one that holds a secret. */
async function unpackSdist(job: JobContext, file: string, folder: string): Promise<{ top: string; metadata: Buffer }> {
  await unpackTar(createReadStream(file), folder).catch((error) => {
    throw codeOf(error) === 'bad-archive' ? refusal(`The sdist cannot be read. ${messageOf(error)}`) : error;
  });
  await refuseSecretsInFolder(job, 'the sdist', folder);
  const [only, another] = await readdir(folder, { withFileTypes: true });
  const top = join(folder, only?.name ?? '');
  const metadata = only?.isDirectory() && !another ? await readPlain(join(top, 'PKG-INFO')) : undefined;
  if (metadata) return { top, metadata };
  throw refusal(
    'An sdist holds one folder, with a PKG-INFO file in it, and this one does not. Make it with "python -m build --sdist".',
  );
}

/** Undefined unless it is a plain file. A link may lead to a file of the runner's machine. */
async function readPlain(path: string): Promise<Buffer | undefined> {
  return (await lstat(path).catch(() => undefined))?.isFile() ? readFile(path) : undefined;
}

/** The version of the job's wheels. Where it may be one of several variants, only a commit's hash stays in its label. */
function versionOf({ task }: JobContext, { wheels, commits = {} }: Compiled, project: string): string {
  const own = wheels.filter(({ foreign }) => !foreign).map(({ filename }) => parseWheelFilename(filename));
  const other = own.find((wheel) => wheel.project !== project);
  if (other || !own[0]) {
    throw refusal(
      `The sdist is of ${project}, but the job built a wheel of ${other?.project}. Give each project a job of its own, with its folder as "subdirectory".`,
    );
  }
  const [bare = '', label = ''] = own[0].version.split('+');
  const isVariant = task.settings.label || task.index || Object.keys(task.matrix).length > 0;
  const namesCommit = (part: string): boolean =>
    part.length > 6 && Object.values(commits).some((commit) => commit.startsWith(part.replace(/^g(it)?/, '')));
  const kept = label.split('.').filter((part) => !isVariant || namesCommit(part));
  const stamp = task.stamp && { mode: task.stamp.mode, time: new Date(task.stamp.time * 1000) };
  return markVersion([bare, kept.join('.')].filter(Boolean).join('+'), { stamp });
}

const BACKEND_FOLDER = '.sdist-version';
/** What pip assumes of a project that does not say. */
const BuildSystem = z.looseObject({
  requires: z.array(z.string()).default(['setuptools>=40.8.0']),
  'build-backend': z.string().default('setuptools.build_meta:__legacy__'),
  'backend-path': z.array(z.string()).default([]),
});

/** Projects work their version out in every conceivable way, so a backend of ours is put in front of the project's. */
async function giveVersion(top: string, metadata: Buffer, version: string): Promise<void> {
  const text = new TextDecoder().decode(await readPlain(join(top, 'pyproject.toml')));
  const document = toml.parse(text, { integersAsBigInt: true });
  const system = BuildSystem.parse(document['build-system'] ?? {});
  const values = [version, system['build-backend'], system['backend-path']].map((value) => JSON.stringify(value));
  const ours = { ...system, 'build-backend': 'sdist_version', 'backend-path': [BACKEND_FOLDER] };
  const files = {
    'PKG-INFO': replaceHeader(metadata, 'Version', version),
    'pyproject.toml': toml.stringify({ ...document, 'build-system': ours }, { numbersAsFloat: true }),
    [`${BACKEND_FOLDER}/sdist_version.py`]: SDIST_VERSION.replace('"", "", []', () => values.join(', ')),
  };
  for (const name of ['pyproject.toml', BACKEND_FOLDER]) await rm(join(top, name), { recursive: true, force: true });
  await mkdir(join(top, BACKEND_FOLDER));
  for (const [name, content] of Object.entries(files)) await writeFile(join(top, name), content, { mode: 0o644 });
}

/** A file of one of the job's sources. */
interface SourceFile {
  readonly source: string;
  readonly path: string;
  /** From the project's folder. It starts with `../` for a file outside that folder. */
  readonly inSdist: string;
  readonly content: string;
  readonly isHeld: boolean;
}

async function sourceFiles({ task, port }: JobContext, top: string): Promise<SourceFile[]> {
  const entries = walkWhole(top);
  const paths = new Set(entries.map(({ path }) => path));
  const contents = new Set<string>();
  for (const { path } of entries.filter(({ type }) => type === 'file')) {
    contents.add((await digestStream(createReadStream(join(top, path)))).sha256);
  }
  const project = posix.join('/', task.source ?? '.', task.settings.subdirectory ?? '.');
  const lists = Object.entries(task.sources).map(async ([source, { listing }]) => {
    const files = listing ? await readJson(port.read, listing.files, SourceFiles) : [];
    return files.flatMap(({ path, content }) => {
      const inSdist = posix.relative(project, posix.join('/', source, path));
      // An sdist has a copy of what a link leads to, under the link's name. Empty files are all alike.
      const isCopied = content !== sha256('') && contents.has(content ?? '');
      return content ? { source, path, content, inSdist, isHeld: paths.has(inSdist) || isCopied } : [];
    });
  });
  return (await Promise.all(lists)).flat();
}

interface Unpacked {
  readonly filename: string;
  readonly top: string;
  readonly files: readonly SourceFile[];
}

async function checkComplete(
  job: JobContext,
  observed: Observed,
  { opened }: Compiled,
  sdist: Unpacked,
): Promise<void> {
  const { task, port } = job;
  const { filename } = sdist;
  const allow = task.settings.allow ?? [];
  const record = opened && (await readJson(port.read, opened, Opened));
  const isWatched = Object.keys(task.sources).every((name) => memberOf(record, name));
  if (!isWatched && !allow.includes('sdist-not-checked')) {
    const why = 'The files that the build opened could not be watched';
    warn(job, observed, 'sdist-not-checked', `${why}, so ${filename} may lack some of them.`);
  }
  const { lacking, unsure } = await lackingFiles(job, record ?? {}, sdist);
  if (unsure.length > 0 && !allow.includes('sdist-not-checked')) {
    const why = 'The build opened all files around them, as git does, so it is not known whether it needs them.';
    warn(job, observed, 'sdist-not-checked', `${filename} lacks ${listed(unsure)}. ${why}`);
  }
  if (lacking.length === 0) return;
  const message = `${filename} lacks ${listed(lacking)}, which the build of the wheel opened.`;
  if (allow.includes('incomplete-sdist')) return accept(job, observed, 'incomplete-sdist', message);
  throw refusal(
    `${message} Add them to MANIFEST.in, or to the backend's list of files for the sdist. ` +
      'If a build from the sdist does without them, write allow: [incomplete-sdist].',
  );
}

/** What only git, a linter or a CI system reads. Tools open these wherever they find them. */
const HOUSEKEEPING = /(?:^|\/)\.[^/]+(?:\/|$)/;
/** What a build seldom has a use for. If it opened such a file and all around it, it may have copied the whole folder. */
const BYSTANDER =
  /(?:^|\/)(?:(?:tests?|docs?|examples?|benchmarks?|ci)\/|(?!README|LICEN[CS]E|COPYING)[^/]*\.(?:md|rst|png|svg|ya?ml)$)/i;
/** The files that name the inputs of a build. */
const BUILD_SCRIPT = /(?:^|\/)(?:setup\.py|CMakeLists\.txt|meson\.build|Makefile|[^/]+\.cmake)$/;
const REQUIREMENTS = /(?:requirements|constraints).*\.(?:txt|in)$/;
const C_SOURCE = /\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip|inl)$/;

/**
 * The files that the build opened and the sdist lacks. Some may have been opened with no need: by git, by the job's own
 * commands, or with their whole folder. Of those, only one that the project's build scripts or its C code name counts.
 * Other C code among them is `unsure`, since a pattern may have named it.
 */
async function lackingFiles(
  { task }: JobContext,
  record: Opened,
  { top, files }: Unpacked,
): Promise<Record<'lacking' | 'unsure', string[]>> {
  const opened = new Set(Object.entries(record).flatMap(([name, { files }]) => files.map((path) => `${name}/${path}`)));
  const placeOf = ({ source, path }: SourceFile): string => `${source}/${path}`;
  const lacking = files.filter((file) => !file.isHeld && opened.has(placeOf(file)));
  if (lacking.length === 0) return { lacking: [], unsure: [] };

  const foldersAbove = (file: SourceFile): string[] =>
    Array.from(placeOf(file).matchAll(/\//g), ({ index }) => placeOf(file).slice(0, index));
  const unread = new Set(
    files.filter((file) => !opened.has(placeOf(file)) && !HOUSEKEEPING.test(file.path)).flatMap(foldersAbove),
  );
  const swept = new Set(
    files
      .filter(({ path }) => BYSTANDER.test(path))
      .flatMap(foldersAbove)
      .filter((folder) => !unread.has(folder)),
  );
  const { setup, command, install, env } = task.settings;
  const ofJob = wordsOf([setup, command, ...install, ...Object.values(env)].join('\n'));
  const isSwept = (file: SourceFile): boolean => foldersAbove(file).some((folder) => swept.has(folder));
  const isDoubtful = (file: SourceFile): boolean =>
    HOUSEKEEPING.test(file.path) ||
    file.path.endsWith('.sh') ||
    ofJob.has(posix.basename(file.path)) ||
    // One file of requirements may lead to others.
    (REQUIREMENTS.test(file.path) && [...ofJob].some((word) => /\.(?:txt|in)$/.test(word))) ||
    isSwept(file);

  const named = new Set<string>();
  const readers = files.filter((file) => file.isHeld && opened.has(placeOf(file)) && !BYSTANDER.test(file.path));
  for (const { inSdist } of readers.filter(({ path }) => BUILD_SCRIPT.test(path) || C_SOURCE.test(path))) {
    const text = inSdist.startsWith('../') ? '' : String((await readPlain(join(top, inSdist))) ?? '');
    const naming = C_SOURCE.test(inSdist)
      ? text.match(/^\s*#\s*include\s*[<"].*[>"]/gm)?.join('\n')
      : text.replace(/#.*/g, '');
    for (const word of wordsOf(naming ?? '')) named.add(word);
  }
  // A name that the sdist has elsewhere probably means that file.
  for (const { path } of files.filter(({ isHeld }) => isHeld)) named.delete(posix.basename(path));
  // A build script names its tests and examples too, and builds them only if it is asked to.
  const relevant = lacking.filter((file) => !(isSwept(file) && BYSTANDER.test(file.path) && C_SOURCE.test(file.path)));
  const isNeeded = (file: SourceFile): boolean => !isDoubtful(file) || named.has(posix.basename(file.path));
  const isUnsure = (file: SourceFile): boolean => !isNeeded(file) && isSwept(file) && C_SOURCE.test(file.path);
  const namesOf = (chosen: SourceFile[]): string[] => chosen.map(({ inSdist }) => inSdist);
  return { lacking: namesOf(relevant.filter(isNeeded)), unsure: namesOf(relevant.filter(isUnsure)) };
}

const wordsOf = (text: string): Set<string> => new Set(text.match(/[\w.+-]+/g));
