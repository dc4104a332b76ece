import { backoff, retry } from '../../base/retry';
import { NOT_FOUND, type ProgramOptions, type ProgramResult, runProgram } from '../../system/processes';
import { JobFailure, type TaskContext } from '../context';

const TEMPORARY_TROUBLE = [
  /too ?many ?requests|rate (limit|exceeded)|throttl|(status|code|HTTP)\D{0,20}(429|5\d\d)\b/i,
  /Internal Server Error|Bad Gateway|Service Unavailable|temporary failure/i,
  /\btime(d |-)?out\b|deadline exceeded|connection reset|broken pipe|\bEOF\b/i,
];

export interface ContainerEngine {
  /** The name or path to run. */
  readonly program: string;
  /** Which engine it really is, since a program named `docker` may be a wrapper around podman. */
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
    ['A job with an image needs docker or podman, and neither works here.', ...problems].join('\n'),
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

/** Runs a command that speaks to a registry, and runs it again if it was throttled or the connection broke. */
export function runPatiently(
  engine: ContainerEngine,
  args: readonly string[],
  context: TaskContext,
  options: Partial<ProgramOptions>,
): Promise<ProgramResult> {
  return retry(() => runEngine(engine, args, context, options), {
    pauses: backoff(3, 1500, { factor: 4 }),
    ifResult: (result) => result.code !== 0 && TEMPORARY_TROUBLE.some((pattern) => pattern.test(complaint(result))),
    onDropped: (result) =>
      context.log.line(`Trying again, because ${engine.program} ${args[0]} said: ${complaint(result)}`),
    signal: context.signal,
  });
}

/** The last thing that a failed program said. */
export function complaint({ code, stderr }: ProgramResult): string {
  return stderr.trim().split('\n').at(-1) || `exit status ${code}`;
}
