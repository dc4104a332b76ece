import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { shellWord } from '../../base/text';
import type { RunFacts } from '../../records/task';
import { homeOf } from '../../system/pip-config';
import { lastLines, NOT_FOUND, type ProgramResult, runProgram } from '../../system/processes';
import { removeFolder } from '../../system/scratch';
import { JobFailure } from '../context';
import type { JobContext } from '../job/job';
import MAKE_VENV from '../python/make_venv.py';
import type { Environment } from './environment';

/** Where a Python is looked for: the runner's machine, or a container. */
export interface PythonSource {
  run(argv: readonly string[]): Promise<ProgramResult>;
  findUv(): Promise<string>;
  /** The folder in which uv keeps the Pythons that it downloads. */
  readonly downloads: string;
  readonly pyenvRoot: string;
}

/** Makes the job's virtual environment, from the Python that `version` names or else from `python3`. */
export async function makeVenv(
  { folders, log, task }: JobContext,
  environment: Environment,
  version: string | undefined,
  source: PythonSource,
): Promise<void> {
  const python = version ? ((await findInstalled(version, source)) ?? (await download(version, source))) : 'python3';
  const venv = environment.inside(folders.venv);
  const made = await source.run([python, '-E', await environment.place('make_venv.py', MAKE_VENV), venv]);
  if (made.code === NOT_FOUND) {
    if (task.settings.image) throw new JobFailure('setup', 'The image has no python3. Set "python", such as "3.12".');
    throw new JobFailure('infrastructure', 'This machine has no python3. Install it, or give the job an "image".');
  }
  if (made.code !== 0) {
    const said = lastLines(`${made.stdout}\n${made.stderr}`);
    const advice = /No space left/.test(said) ? '' : ' On Debian and Ubuntu, install python3-pip or python3-venv.';
    throw new JobFailure('infrastructure', `${python} could not make a virtual environment.${advice}\n${said}`);
  }
  log.line(`Using ${lastLines(made.stdout, 1)} in a new virtual environment`);
  await environment.set(new Map([['VIRTUAL_ENV', venv]]));
}

/** Looks for this version on PATH and in the folders of pyenv and manylinux, to avoid fetching uv and a Python. */
async function findInstalled(version: string, { run, pyenvRoot }: PythonSource): Promise<string | undefined> {
  if (!/^\d+(\.\d+){0,2}$/.test(version)) return undefined;
  const check = `import sys; assert ("%d.%d.%d." % sys.version_info[:3]).startswith("${version}."); print(sys.executable)`;
  const minor = version.split('.').slice(0, 2);
  const places = [
    `python${minor.join('.')}`,
    'python3',
    `${shellWord(pyenvRoot)}/versions/${version}/bin/python`,
    `${shellWord(pyenvRoot)}/versions/${version}.*[0-9]/bin/python`,
    `/opt/python/cp${minor.join('')}-cp${minor.join('')}/bin/python`,
  ];
  const script = `for python in ${places.join(' ')}; do "$python" -E -c "$0" 2>/dev/null && break; done`;
  return (await run(['/bin/sh', '-c', script, check])).stdout.trim() || undefined;
}

async function download(version: string, { run, findUv, downloads }: PythonSource): Promise<string> {
  const uv = ['env', `UV_PYTHON_INSTALL_DIR=${downloads}`, await findUv(), '--no-config', 'python'];
  const find = (): Promise<ProgramResult> => run([...uv, 'find', '--no-project', '--system', version]);
  const present = await find();
  if (present.code === 0) return present.stdout.trim();
  const installed = await run([...uv, 'install', '--no-bin', version]);
  const found = installed.code === 0 ? await find() : installed;
  if (found.code === 0) return found.stdout.trim();
  const unknown = /No download found|not a valid Python/i.test(found.stderr);
  const advice = unknown
    ? 'Choose a version that "uv python list" shows.'
    : 'Install that version, or set UV_PYTHON_INSTALL_MIRROR if GitHub cannot be reached from here.';
  const message = `uv could not provide Python ${version}. ${advice}\n${lastLines(found.stderr)}`;
  throw new JobFailure(unknown ? 'setup' : 'infrastructure', message);
}

/** The first release with all the flags that we pass. Newer ones know newer Pythons, so there is no upper bound. */
const REQUIREMENT = 'uv>=0.8';

/** Only the part of a job's context that `fetchUv` needs, so that the CLI can call it without a job. */
interface UvContext extends Pick<JobContext, 'env' | 'signal'> {
  readonly log: Pick<JobContext['log'], 'line'>;
  readonly run: Pick<RunFacts, 'startedAt'>;
}

export function userCache(env: NodeJS.ProcessEnv): string {
  const folder = process.platform === 'darwin' ? join('Library', 'Caches') : '.cache';
  return env.XDG_CACHE_HOME || join(homeOf(env), folder);
}

/**
 * Fetches uv with the machine's pip, at most once a month, and gives the program's path. With `linuxMachine` (what
 * `uname -m` says), it is the static build, which runs in any image.
 */
export async function fetchUv({ env, signal, log, run }: UvContext, linuxMachine?: string): Promise<string> {
  const month = run.startedAt.slice(0, 7);
  const program = join(userCache(env), 'gpu-wheels', `uv-${month}-${linuxMachine ?? 'native'}`);
  if (existsSync(program)) return program;

  log.line('Fetching uv');
  const draft = `${program}-${randomUUID()}`;
  const platform = linuxMachine ? ['--platform', `musllinux_1_1_${linuxMachine}`] : [];
  const args = ['-m', 'pip', 'install', '--quiet', '--only-binary=:all:', ...platform, '--target', draft, REQUIREMENT];
  try {
    await mkdir(dirname(program), { recursive: true });
    const pipEnv = { ...env, PIP_USER: 'false', PIP_REQUIRE_VIRTUALENV: 'false' };
    const { code, stderr } = await runProgram('python3', args, { env: pipEnv, signal });
    if (code !== 0) {
      const why = `uv is needed, but "python3 -m pip" on this machine could not fetch it:\n${lastLines(stderr)}`;
      throw new JobFailure('infrastructure', why);
    }
    await rename(join(draft, 'bin', 'uv'), program);
    return program;
  } finally {
    await removeFolder(draft);
  }
}
