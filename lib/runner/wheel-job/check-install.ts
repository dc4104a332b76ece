// `checkInstall`: does what a wheel's first user will do, in an environment that the build has not touched.
import { link, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { type Audit, parseWheelFilename, providerOf } from '../../wheels';
import type { Environment } from '../environments/environment';
import { openEnvironment } from '../environments/open';
import { JobFailure } from '../failure';
import { foldersOf, makeFolders } from '../job/folders';
import type { JobContext } from '../job/job';
import { chooseWheels, type NeededWheel, readNeededWheel } from '../job/needed-wheels';
import { Python, requirePip } from '../job/python';
import { PIP_VARIABLES, secretVariables } from '../job/variables';
import { removeFolder } from '../scratch';
import CHECK_IMPORT from './check_import.py';
import type { FinishedWheel } from './finish';

/** Of the job's `env` and `secrets`, only those that say where packages come from. A user has none of the others. */
const FINDS_PACKAGES =
  /^(?:PIP_\w*(?:INDEX|FIND_LINKS|TRUSTED_HOST|CERT|PRE)\w*|UV_\w+|\w*_PROXY|\w*_CA_BUNDLE|SSL_CERT_FILE)$/i;

/** What `check_import.py` saw. */
const Outcome = z.object({
  /** The traceback of an import that failed for another reason than the driver. */
  error: z.string().nullable(),
  /** The type and the first line of that error. */
  summary: z.string(),
  lacksDriver: z.boolean(),
  /** For each library that was loaded from outside the environment, the file that it came from. */
  borrowed: z.record(z.string(), z.string()),
});

type Caution = (code: string, message: string) => void;

export async function checkInstall(
  job: JobContext,
  wheels: readonly FinishedWheel[],
  needed: readonly NeededWheel[],
  caution: Caution,
): Promise<void> {
  const read = ({ path, info }: FinishedWheel): Promise<NeededWheel> =>
    readNeededWheel({ ...info, job: job.task.id }, dirname(path));
  const all = await Promise.all(wheels.map(read));
  for (const finished of wheels.filter(({ foreign }) => !foreign)) {
    const wheel = await read(finished);
    job.log.line(`Checking that ${wheel.filename} installs and imports in a clean environment`);
    const clean = cleanJob(job);
    await makeFolders(clean.folders);
    const siblings = [...all, ...needed].filter(({ project }) => project !== wheel.project);
    for (const { path, filename } of [wheel, ...siblings]) await link(path, join(clean.folders.wheels, filename));
    const environment = await openEnvironment(clean);
    try {
      const python = await startPython(clean, environment, wheel);
      if (await fits(python, wheel)) {
        await install(clean, environment, python, wheel, siblings);
        await requireImport(clean, environment, python, finished, modulesOf(job, wheel, all));
      } else {
        const why = `${wheel.filename} is for another platform or Python than this job's`;
        caution(
          'install-not-checked',
          `${why}, so "checkInstall" could not try it. Build it in a job that has that platform and Python.`,
        );
      }
    } finally {
      await environment.close();
      await removeFolder(clean.scratch);
    }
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

async function startPython(job: JobContext, environment: Environment, { filename }: NeededWheel): Promise<Python> {
  const { python, env } = job.task.settings;
  const [, major, minor, threading] = /^cp\d+-cp(\d)(\d+)(t?)/.exec(parseWheelFilename(filename).tag) ?? [];
  const tagged = major && `${major}.${minor}${threading}`;
  await environment.start();
  const variables = Object.entries({ ...PIP_VARIABLES, ...env, PIP_CONSTRAINT: '', PYTHONPATH: '' });
  await environment.set(new Map([...variables, ...(await secretVariables(job))]));
  await environment.provideVenv(tagged && !python?.startsWith(`${tagged}.`) ? tagged : python);
  return requirePip(job, environment, await Python.find(job, environment), 'check the install');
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

/** `siblings` are the run's other wheels. One is installed only if the wheel requires it, and at this run's version. */
async function install(
  { task, folders }: JobContext,
  environment: Environment,
  python: Python,
  { filename }: NeededWheel,
  siblings: readonly NeededWheel[],
): Promise<void> {
  const { allow, install } = task.settings;
  const pins = new Map(siblings.map(({ project, version }) => [project, `${project}==${version}`]));
  // The job has accepted that users must bring the right release of torch themselves, so the check does too.
  const torch = allow?.includes('torch-unpinned') ? install.filter((each) => /^torch\s*[=~<>]/i.test(each)) : [];
  const constraints = await environment.place('constraints.txt', [...pins.values()].join('\n'));
  const wheels = environment.inside(folders.wheels);
  const args = ['install', '--no-compile', '--find-links', wheels, '--constraint', constraints, join(wheels, filename)];
  if ((await python.runPip([...args, ...torch])) === 0) return;
  throw failure(
    `pip could not install ${filename} with its declared dependencies. The log says why. If one is a wheel of ` +
      'this pipeline, add its job to "needs". If one is on another index, set PIP_EXTRA_INDEX_URL in "env", because ' +
      'this check does not run "setup".',
  );
}

/** The job's `module`, or for a wheel that does not hold it, the packages that the wheel does hold. */
function modulesOf({ task }: JobContext, wheel: NeededWheel, all: readonly NeededWheel[]): string[] {
  const holds = ({ files }: NeededWheel, name: string, ending: RegExp): boolean => {
    const stem = name.replaceAll('.', '/');
    return [...files.keys()].some((path) => path.startsWith(stem) && ending.test(path.slice(stem.length)));
  };
  const { module } = task.settings;
  const holdsModule = (each: NeededWheel): boolean => holds(each, module ?? '', /^[./]/);
  if (module !== undefined && (holdsModule(wheel) || !all.some(holdsModule))) return [module];
  // A plain `.so` is more often a library than a module.
  return wheel.roots.filter((root) => holds(wheel, root, /^(?:\/__init__\.py|\.py|\.[\w-]+\.so)$/));
}

async function requireImport(
  { task, folders, log }: JobContext,
  environment: Environment,
  python: Python,
  { info: { filename }, audit }: FinishedWheel,
  modules: readonly string[],
): Promise<void> {
  const machineMayLend = task.settings.allow?.includes('missing-library');
  const libraries = machineMayLend ? [] : librariesToBring(audit);
  const { code, stderr } = await environment.capture([
    ...[python.executable, '-I', await environment.place('check_import.py', CHECK_IMPORT)],
    await environment.place('question.json', JSON.stringify({ modules, libraries })),
    await environment.place('outcome.json', ''),
  ]);
  const written = await readFile(join(folders.runner, 'outcome.json'), 'utf8');
  const ended = `Python ended with status ${code}.`;
  const crash = { error: `${ended}\n${stderr}`, summary: ended, lacksDriver: false, borrowed: {} };
  const { error, summary, lacksDriver, borrowed } = written ? Outcome.parse(JSON.parse(written)) : crash;

  const subject = `With only ${filename} and its declared dependencies installed, "import ${modules.join(', ')}"`;
  const bundle =
    'With "repair: true", the library is copied into the wheel, or else linked from a package that the wheel requires.';
  if (error !== null) {
    log.line(error);
    const advice = /cannot open shared object|Error loading shared library/.test(error)
      ? `A library is missing. ${bundle}`
      : 'The wheel may lack a file or a declared dependency, or it may allow a version of a dependency that it cannot use.';
    // A table of jobs shows only the first line of a reason, so the error itself must be in it.
    throw failure(`${subject} fails with: ${summary}\n${advice}`);
  }
  const [library, file] = Object.entries(borrowed)[0] ?? [];
  if (library) throw failure(`${subject} takes ${library} from ${file}, which users will not have. ${bundle}`);
  if (!lacksDriver) return;
  // The loader stopped at the driver, so only the audit knows what else it would have missed.
  const missing = audit.external.find(({ name, provider }) => !provider && libraries.includes(name));
  if (missing)
    throw failure(`${subject} needs the GPU driver, and also ${missing.name}, which nothing installs. ${bundle}`);
  log.line('The import needs the GPU driver, which this check does not have. Nothing else is missing.');
}

/** What the wheel's libraries need, less what every user's machine or Python has. */
function librariesToBring({ libraries }: Audit): string[] {
  const needed = new Set(libraries.flatMap((library) => library.needed));
  const isGiven = (name: string): boolean =>
    name.startsWith('libpython') || ['system', 'driver'].includes(providerOf(name, []) ?? '');
  return [...needed].filter((name) => !isGiven(name));
}

function failure(message: string): JobFailure {
  return new JobFailure('check-install', message);
}
