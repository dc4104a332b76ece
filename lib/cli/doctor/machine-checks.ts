import { messageOf } from '../../base/errors';
import { machineOf } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import { findEngine } from '../../runner/images/engine';
import { hostGpu } from '../../runner/nvidia-driver';
import { localVariables } from '../../runner/secrets';
import { NOT_FOUND, runProgram } from '../../system/processes';

const PATIENCE_MS = 60_000;
const PYTHON_CHECK = `import importlib.util, platform, venv
if not importlib.util.find_spec("pip"): import ensurepip
print("Python", platform.python_version())`;

/** What is missing fails the check only if `pipeline` needs it. */
export function checkMachine(pipeline: Pipeline | undefined): Promise<Check[]> {
  const jobs = pipeline?.jobs ?? [];
  const options = { env: process.env, signal: AbortSignal.timeout(PATIENCE_MS) };
  const lacking = (needed: boolean): typeof failed => (needed ? failed : warning);
  const needsPython = !pipeline || jobs.some(({ template }) => template.description.image === undefined);
  const needsGit = [...(pipeline?.sources.values() ?? [])].some(({ kind }) => kind === 'git');

  async function ask(program: string, args: string[], advice: string, needed: boolean): Promise<Diagnosis> {
    const { code, stdout, stderr } = await runProgram(program, args, options);
    if (code === 0) return ok(stdout.trim());
    const problem = code === NOT_FOUND ? `${program} is not on the PATH` : stderr.trim().split('\n').at(-1);
    return lacking(needed)(`${problem}. ${advice}`);
  }

  async function engine(): Promise<Diagnosis> {
    const { kind, rootless } = await findEngine(options);
    return ok(rootless ? `${kind}, rootless` : kind);
  }

  async function gpu(): Promise<Diagnosis> {
    const found = await hostGpu(options);
    if (found)
      return ok(`${found.count} × ${found.model}, driver ${found.driver}${found.cuda ? `, CUDA ${found.cuda}` : ''}`);
    const needed = !pipeline || jobs.some((job) => machineOf(job, { host: 'local' }).gpus);
    return needed
      ? warning('nvidia-smi finds no GPU. Run GPU jobs with --cpu, or on AWS.')
      : ok('none, and no job needs one');
  }

  const secrets = new Map(jobs.flatMap(({ secrets }) => Object.entries(secrets)).map((pair) => [String(pair), pair]));
  return Promise.all([
    check('Python', () =>
      ask('python3', ['-c', PYTHON_CHECK], 'Jobs with no image need Python with venv (python3-venv).', needsPython),
    ),
    check('git', () => ask('git', ['--version'], 'Sources with a url need git.', needsGit)),
    check('containers', engine, lacking(jobs.some(({ template }) => template.description.image !== undefined))),
    check('GPU', gpu, warning),
    ...[...secrets.values()].map(([variable, name]) => localSecret(name, variable)),
  ]);
}

function localSecret(name: string, variable: string): Check {
  const variables = localVariables(name, variable);
  const found = variables.find((candidate) => process.env[candidate]);
  const finding = found ? ok(`from ${found}`) : failed(`Set the environment variable ${variables.join(' or ')}.`);
  return { name: `secret ${name}`, ...finding };
}

/**
 * `failed` means that a run will not work. `warning` means that some runs will not, or that the check could not be
 * made.
 */
export interface Diagnosis {
  readonly status: 'ok' | 'warning' | 'failed';
  readonly detail: string;
}

export interface Check extends Diagnosis {
  readonly name: string;
}

export const ok = (detail: string): Diagnosis => ({ status: 'ok', detail });
export const warning = (detail: string): Diagnosis => ({ status: 'warning', detail });
export const failed = (detail: string): Diagnosis => ({ status: 'failed', detail });

/** One check that breaks does not keep the others from being made. */
export async function check(name: string, look: () => Promise<Diagnosis>, onError = failed): Promise<Check> {
  return { name, ...(await look().catch((error: unknown) => onError(messageOf(error)))) };
}
