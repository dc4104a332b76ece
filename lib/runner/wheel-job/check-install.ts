// The clean install: does what a wheel's first user will do, in an environment that the build has not touched.

import { link } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { removeFolder } from '../../system/scratch';
import { torchIndexOf } from '../../wheels/checks/torch';
import { warning } from '../../wheels/finding-codes';
import { readHeaders } from '../../wheels/headers';
import { parsePythonTag, parseTags, parseWheelFilename } from '../../wheels/names';
import { parseRequirement } from '../../wheels/requirements';
import type { Finding } from '../../wheels/wheel-info';
import { JobFailure } from '../context';
import { openEnvironment } from '../environments/container';
import type { Environment } from '../environments/environment';
import { foldersOf, type JobContext, makeFolders } from '../job/job';
import { chooseWheels, type NeededWheel } from '../job/needed-wheels';
import { Python, requirePip } from '../job/python';
import { PIP_VARIABLES, secretVariables } from '../job/variables';
import LEND_FRAMEWORK from '../python/lend_framework.py';
import { type FinishedWheel, projectsIn } from './compiled';
import { type CleanInstall, tryAsFirstUser } from './first-user';
import { findMissingFiles } from './left-out';

/** Of the job's `env` and `secrets`, only those that say where packages come from. A user has none of the others. */
const FINDS_PACKAGES =
  /^(?:PIP_\w*(?:INDEX|FIND_LINKS|TRUSTED_HOST|CERT|PRE)\w*|UV_\w+|\w*_PROXY|\w*_CA_BUNDLE|SSL_CERT_FILE)$/i;
/** An image may hold a build of these that no index offers. */
const FRAMEWORKS = /^(?:torch(?:vision|audio)?|jax(?:lib)?|tensorflow(?:-\w+)?|cupy(?:-\w+)?|mxnet(?:-\w+)?|triton)$/;

/** What a wheel is checked beside. */
export interface Company {
  /** The job's own wheels and those that it needs. */
  readonly wheels: readonly NeededWheel[];
  /** A copy of the job's source that the build has not touched. */
  readonly source?: string;
  /** The version of the torch that was there for the build. */
  readonly torch?: string;
}

/** Gives what is wrong with the wheel once it is installed. Throws if it cannot be installed. */
export async function checkInstall(job: JobContext, wheel: FinishedWheel, company: Company): Promise<Finding[]> {
  job.log.line(`Checking that ${wheel.filename} works in a clean environment`);
  const clean = cleanJob(job);
  await makeFolders(clean.folders);
  const siblings = company.wheels.filter(({ project }) => project !== wheel.project);
  for (const { path, filename } of [wheel, ...siblings]) await link(path, join(clean.folders.wheels, filename));
  const environment = await openEnvironment(clean);
  try {
    const { python, lent } = await startPython(clean, environment, wheel);
    if (!(await fits(python, wheel))) {
      const message = "It is for another platform or Python than its job's, so only its tests can try it.";
      return [warning('install-not-checked', message)];
    }
    const awaited = await awaitedProjects(job, wheel, company);
    await install(clean, environment, python, wheel, { ...company, wheels: siblings }, awaited);
    const installed: CleanInstall = { job: clean, python, wheel, wheels: company.wheels, lent, awaited };
    return [...(await tryAsFirstUser(installed)), ...(await findMissingFiles(installed, company.source))];
  } finally {
    await environment.close();
    await removeFolder(clean.scratch);
  }
}

/** The same image or machine, with no source, cache, GPU or `setup`. */
function cleanJob(job: JobContext): JobContext {
  const findsPackages = (variables: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(variables).filter(([name]) => FINDS_PACKAGES.test(name)));
  const { settings, secrets } = job.task;
  const task = {
    ...job.task,
    gpu: false,
    source: undefined,
    secrets: findsPackages(secrets),
    settings: { ...settings, env: findsPackages(settings.env), cacheDirs: [], subdirectory: undefined },
  };
  const scratch = join(job.scratch, 'clean');
  return { ...job, task, scratch, folders: foldersOf(scratch, task) };
}

/** Makes an empty virtual environment. `lent` are the frameworks that it takes from the job's image. */
async function startPython(
  job: JobContext,
  environment: Environment,
  { filename, inspected: { requirements } }: FinishedWheel,
): Promise<{ python: Python; lent: string[] }> {
  const { python: asked, env, image, allow } = job.task.settings;
  const abi = parsePythonTag(parseTags(parseWheelFilename(filename).tag).abis[0] ?? '');
  const tagged =
    abi?.interpreter === 'cp' ? `${abi.major}.${abi.minor}${abi.flags.startsWith('t') ? 't' : ''}` : undefined;
  await environment.start();
  const variables = Object.entries({ ...PIP_VARIABLES, ...env, PIP_CONSTRAINT: '', PYTHONPATH: '' });
  await environment.set(new Map([...variables, ...(await secretVariables(job))]));
  const wanted = [
    ...requirements.map(({ project }) => project),
    ...(allow?.includes('torch-unpinned') ? ['torch'] : []),
  ];
  const projects = wanted.filter((project) => FRAMEWORKS.test(project));
  const ofImage = image && !asked && projects.length > 0 ? await Python.find(job, environment) : undefined;
  await environment.provideVenv(tagged && !asked?.startsWith(`${tagged}.`) ? tagged : asked);
  const python = await requirePip(job, environment, await Python.find(job, environment), 'check the install');
  if (ofImage?.version !== python.version) return { python, lent: [] };
  const question = { projects, venv: environment.inside(job.folders.venv) };
  return { python, lent: await ofImage.askScript('lend_framework.py', LEND_FRAMEWORK, question, z.array(z.string())) };
}

async function fits(python: Python, wheel: NeededWheel): Promise<boolean> {
  const { tags } = await python.ask('survey');
  try {
    return chooseWheels([wheel], { tags, version: python.version }).length > 0;
  } catch (error) {
    if (error instanceof JobFailure) return false;
    throw error;
  }
}

/**
 * The requirements that another job of the run is building. They are not taken from an index, where the same name may
 * be an older release or a stranger's package.
 */
async function awaitedProjects({ task }: JobContext, wheel: FinishedWheel, company: Company): Promise<string[]> {
  const { otherProjects = [] } = task;
  const required = wheel.inspected.requirements.map(({ project }) => project);
  const absent = required.filter((project) => !company.wheels.some((other) => other.project === project));
  if (absent.length === 0 || otherProjects.length === 0) return [];
  // A job need not say which project it builds. In a repository of several, each has its own name in its build files.
  const named = [...otherProjects, ...(company.source === undefined ? [] : await projectsIn([company.source]))];
  // A job is often named after the framework that its wheel is for.
  return absent.filter((project) => named.includes(project) && !FRAMEWORKS.test(project));
}

/** A wheel of the run is installed only if this one requires it, and at this run's version. */
async function install(
  { task, folders }: JobContext,
  environment: Environment,
  python: Python,
  { filename, inspected: { metadata, audit } }: FinishedWheel,
  { wheels, torch }: Company,
  awaited: readonly string[],
): Promise<void> {
  const { allow, install, env } = task.settings;
  const versions = new Map(wheels.map(({ project, version }) => [project, `${project}==${version}`]));
  // A build of torch for another CUDA has other libraries. Users are told to take the same build, from torch's index.
  const variant = audit.torchAbi && torch && !versions.has('torch') ? torchIndexOf(torch) : undefined;
  if (variant) versions.set('torch', `torch==${torch}`);
  const hasIndex = Object.keys({ ...env, ...task.secrets }).some((name) => /^PIP_.*(INDEX_URL|FIND_LINKS)$/.test(name));
  // The job has accepted that users must bring the right release of torch themselves, so the check does too.
  const brought = allow?.includes('torch-unpinned') ? install.filter((each) => /^torch\s*([=~<>]|$)/i.test(each)) : [];
  const folder = environment.inside(folders.wheels);
  const constraints = await environment.place('constraints.txt', [...versions.values()].join('\n'));
  const pip = async (args: readonly string[], byUv: boolean): Promise<void> => {
    const sources = ['--find-links', folder, ...(variant && !hasIndex ? ['--extra-index-url', variant] : [])];
    const flags = ['--no-compile', ...sources, '--constraint', constraints];
    if ((await python.runPip(['install', ...flags, ...args], { byUv })) === 0) return;
    throw new JobFailure(
      'check-install',
      `pip could not install ${filename} with its declared dependencies. The log says why. If one is a wheel of ` +
        'this pipeline, add its job to "needs". If one is on another index, set PIP_EXTRA_INDEX_URL in "env", because ' +
        'this check does not run "setup".',
    );
  };
  const required = readHeaders(metadata, 'Requires-Dist').filter((line) => {
    const requirement = parseRequirement(line);
    return requirement && !requirement.isOptional && !awaited.includes(requirement.project);
  });
  const wheel = join(folder, filename);
  const isAlone = awaited.length > 0 || required.length > 0;
  const first = [...(isAlone && awaited.length === 0 ? [wheel] : required), ...brought];
  if (first.length > 0) await pip(first, true);
  // uv mends some faults of a wheel that pip refuses it for, so pip has the last word.
  await pip([...(isAlone ? ['--no-deps', '--force-reinstall'] : []), wheel], false);
}
