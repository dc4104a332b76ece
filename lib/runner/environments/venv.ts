import { shellWord } from '../../base/text';
import { lastLines, NOT_FOUND, type ProgramResult } from '../../system/processes';
import { JobFailure } from '../context';
import type { JobContext } from '../job/job';
import MAKE_VENV from '../python/make_venv.py';
import type { Environment } from './environment';

/** Where a Python is looked for: the runner's machine, or a container. */
export interface PythonSource {
  run(argv: readonly string[]): Promise<ProgramResult>;
  /** The one that a job gets unless it names a version. */
  readonly python: string;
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
  const python = version
    ? ((await findInstalled(version, source)) ?? (await download(version, source)))
    : source.python;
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
