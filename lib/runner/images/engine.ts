import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import { NOT_FOUND, type ProgramOptions, type ProgramResult, runProgram } from '../processes';

export interface ContainerEngine {
  /** The name or path to run. */
  readonly program: string;
  /** What really answers: `docker` may be podman's stand-in for it. */
  readonly kind: 'docker' | 'podman';
  /** Root in a container is the calling user outside it. */
  readonly rootless: boolean;
}

/** The first of docker and podman that works, or the program that `GPU_WHEELS_ENGINE` names. */
export async function findEngine({ env, signal }: Pick<TaskContext, 'env' | 'signal'>): Promise<ContainerEngine> {
  const problems: string[] = [];
  for (const program of env.GPU_WHEELS_ENGINE ? [env.GPU_WHEELS_ENGINE] : ['docker', 'podman']) {
    const result = await runProgram(program, ['info', '--format', '{{json .}}'], { env, signal });
    // Some releases of docker report a daemon that is down with status 0.
    const serverError = /"ServerErrors":\s*\["(.*?)"[,\]]/.exec(result.stdout)?.[1];
    if (result.code === 0 && !serverError) {
      const kind = result.stdout.includes('"buildahVersion"') ? 'podman' : 'docker';
      return { program, kind, rootless: /"rootless":\s*true|"name=rootless"/.test(result.stdout) };
    }
    const problem = result.code === NOT_FOUND ? 'is not installed.' : `says: ${serverError ?? complaint(result)}`;
    problems.push(`${program} ${problem}`);
  }
  throw new JobFailure(
    'infrastructure',
    ['A job with an image needs docker or podman to work.', ...problems].join('\n'),
  );
}

export function runEngine(
  engine: ContainerEngine,
  args: readonly string[],
  { env, signal }: TaskContext,
  options: Partial<ProgramOptions> = {},
): Promise<ProgramResult> {
  return runProgram(engine.program, args, { signal, ...options, env: { ...env, ...options.env } });
}

/** The last thing that a failed program said. */
export function complaint({ code, stderr }: ProgramResult): string {
  return stderr.trim().split('\n').at(-1) || `exit status ${code}`;
}
