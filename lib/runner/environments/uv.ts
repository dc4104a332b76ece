import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { JobFailure } from '../failure';
import { homeOf } from '../home';
import type { JobContext } from '../job/job';
import { lastLines, runProgram } from '../processes';
import { removeFolder } from '../scratch';

/** The first release with all the flags that we pass. Newer ones know newer Pythons, so there is no upper bound. */
const REQUIREMENT = 'uv>=0.8';

/** Only the part of a job's context that `fetchUv` needs, so that the CLI can call it without a job. */
interface UvContext extends Pick<JobContext, 'env' | 'signal'> {
  readonly log: Pick<JobContext['log'], 'line'>;
  readonly plan: Pick<JobContext['plan'], 'startedAt'>;
}

export function userCache(env: NodeJS.ProcessEnv): string {
  const folder = process.platform === 'darwin' ? join('Library', 'Caches') : '.cache';
  return env.XDG_CACHE_HOME || join(homeOf(env), folder);
}

/**
 * Fetches uv with the machine's pip, at most once a month, and gives the program's path. With `linuxMachine` (what
 * `uname -m` says), it is the static build, which runs in any image.
 */
export async function fetchUv({ env, signal, log, plan }: UvContext, linuxMachine?: string): Promise<string> {
  const month = plan.startedAt.slice(0, 7);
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
