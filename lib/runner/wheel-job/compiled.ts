// A wheel job's wheels after the build and the repair, but before a label or a channel's stamp is written into them.

import { mkdir, readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { InputError } from '../../base/errors';
import type { Compiled } from '../../records/result';
import type { InspectedWheel } from '../../wheels/audit';
import { normalizeProject } from '../../wheels/names';
import { requirementsOf } from '../../wheels/requirements';
import { withWheel } from '../../wheels/wheel-file';
import { JobFailure } from '../context';
import type { JobContext } from '../job/job';
import { refuseSecretsInWheel } from '../job/leaks';
import type { NeededWheel } from '../job/needed-wheels';
import { saveOwnSdist } from './sdist';

export interface CompiledWheel {
  readonly path: string;
  /** True for a dependency that the command fetched. Such a wheel is never repaired, labelled or stamped. */
  readonly foreign: boolean;
}

/** One of them once it is marked and audited. */
export type FinishedWheel = CompiledWheel & NeededWheel & { readonly inspected: InspectedWheel };

/** The wheels that the command left in `$OUTPUT_DIR`. */
export async function collectWheels(job: JobContext): Promise<CompiledWheel[]> {
  const { task, folders } = job;
  const names = await readdir(folders.output).catch(() => []);
  const filenames = names.filter((name) => name.endsWith('.whl')).sort();
  if (filenames.length === 0) {
    const found = names.length > 0 ? `It holds ${names.slice(0, 10).join(', ')}.` : 'It is empty.';
    throw noWheel(`The job left no wheel in $OUTPUT_DIR. ${found} Make the command write one there.`);
  }
  const found: Identified[] = [];
  for (const filename of filenames) found.push(await identify(join(folders.output, filename)));
  // `pip wheel` without --no-deps copies the needed wheels too, and their own jobs publish those.
  const made = found.filter(({ path }) => !task.wheels.some(({ filename }) => filename === basename(path)));
  requireProject(job, made);
  const foreign = await foreignProjects(job, found);
  return made.map(({ path, project }) => ({ path, foreign: foreign.has(project) }));
}

/** Stores the wheels, so that a run for another channel need not compile them again. */
export async function saveCompiled(job: JobContext, wheels: readonly CompiledWheel[]): Promise<Compiled> {
  for (const { path } of wheels) await refuseSecretsInWheel(job, path);
  const stored: Compiled['wheels'] = [];
  for (const { path, foreign } of wheels) {
    stored.push({ filename: basename(path), ...(await job.port.store(path)), ...(foreign && { foreign }) });
  }
  const against = Object.fromEntries(job.task.wheels.map(({ project, version }) => [project, version]));
  const commits = Object.fromEntries(Object.entries(job.task.sources).map(([name, { commit }]) => [name, commit]));
  // Before the runner itself opens any file of the source.
  const opened = await job.sourceWatch?.save();
  const cudaSource = await findCudaSource(job.folders.working);
  return { wheels: stored, sdist: await saveOwnSdist(job), against, commits, cudaSource, opened };
}

export async function fetchCompiled(
  { port, folders, signal }: JobContext,
  { wheels }: Compiled,
): Promise<CompiledWheel[]> {
  await mkdir(folders.output, { recursive: true });
  const fetched: CompiledWheel[] = [];
  for (const wheel of wheels) {
    const path = join(folders.output, wheel.filename);
    await port.fetch(wheel, path, signal);
    fetched.push({ path, foreign: wheel.foreign ?? false });
  }
  return fetched;
}

interface Identified {
  readonly path: string;
  readonly project: string;
  readonly requires: readonly string[];
}

function identify(path: string): Promise<Identified> {
  return withWheel(path, async ({ filename, metadata }) => ({
    path,
    project: filename.project,
    requires: requirementsOf(metadata).map(({ project }) => project),
  })).catch((error) => {
    throw error instanceof InputError ? noWheel(error.message) : error;
  });
}

function requireProject({ task }: JobContext, wheels: readonly Identified[]): void {
  const { project } = task.settings;
  if (wheels.some((wheel) => project === undefined || wheel.project === normalizeProject(project))) return;
  const made = wheels.map(({ path }) => basename(path)).join(', ') || 'only copies of the wheels that it needs';
  throw noWheel(`The job made no wheel of ${project ?? 'its own'}: it made ${made}. Correct "project" or the command.`);
}

/** The projects that are here only because another wheel requires them: neither the job nor its sources name them. */
async function foreignProjects(job: JobContext, wheels: readonly Identified[]): Promise<Set<string>> {
  const named = normalizeProject(job.task.settings.project ?? '');
  const required = wheels
    .map(({ project }) => project)
    .filter((project) => project !== named)
    .filter((project) => wheels.some((other) => other.project !== project && other.requires.includes(project)));
  const { folders, task } = job;
  const sources = [folders.working, ...Object.keys(task.sources).map(folders.source)];
  const own = await projectsIn(required.length > 0 ? sources : []);
  return new Set(required.filter((project) => !own.has(project)));
}

const BUILD_FILES = ['setup.py', 'CMakeLists.txt', 'meson.build'];
const COMPILES_CUDA = /^[^#\n]*(?:\.cu\b|CUDAExtension\s*\(|enable_language\s*\(\s*CUDA)/m;
/** A switch that is off unless the build is told otherwise, as in `option(USE_CUDA "..." OFF)`. */
const ASKS_FOR_CUDA = /^\s*option\s*\(\s*\w*(?:CUDA|GPU)\w*\s+"[^"]*"\s*(?:OFF|FALSE|0)?\s*\)/im;

/** The build file, if any, that compiles CUDA unasked. Many of them quietly do without where they find no nvcc. */
export async function findCudaSource(project: string): Promise<string | undefined> {
  for (const name of BUILD_FILES) {
    const text = await readFile(join(project, name), 'utf8').catch(() => '');
    if (COMPILES_CUDA.test(text) && !ASKS_FOR_CUDA.test(text)) return name;
  }
  return undefined;
}

function noWheel(message: string): JobFailure {
  return new JobFailure('no-wheel', message);
}

/** Where each kind of file gives the name of its project. In TOML and INI, other tables have a `name` too. */
const DECLARATIONS = new Map([
  ['pyproject.toml', /^\[(?:project|tool\.poetry)\].*(?:\r?\n(?!\[).*)*?\r?\n\s*name\s*=\s*["']([\w.-]+)/m],
  ['setup.cfg', /^\[metadata\].*(?:\r?\n(?!\[).*)*?\r?\nname\s*[=:]\s*([\w.-]+)/m],
  ['setup.py', /\bsetup\(\s*name\s*=\s*["']([\w.-]+)/],
  // setuptools leaves this file behind, and it has the name even if setup.py computes it.
  ['PKG-INFO', /^Name:\s*([\w.-]+)/m],
]);
const NOT_SOURCE = /^(?:\.|node_modules$|site-packages$)/;

/** The normalised names of the Python projects that lie in these folders. */
export async function projectsIn(folders: readonly string[]): Promise<Set<string>> {
  const projects = new Set<string>();
  const pending = [...new Set(folders)];
  for (const folder of pending) {
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      const path = join(folder, entry.name);
      if (entry.isDirectory() && !NOT_SOURCE.test(entry.name)) pending.push(path);
      const declaration = entry.isFile() && DECLARATIONS.get(entry.name);
      if (!declaration) continue;
      const text = new TextDecoder().decode(await readFile(path));
      projects.add(normalizeProject(declaration.exec(text)?.[1] ?? basename(folder)));
    }
  }
  return projects;
}
