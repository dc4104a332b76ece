// The runner as CodeBuild starts it: one task, named by four variables.
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../base/errors';
import { UPGRADED } from '../run/format-1';
import { openStore } from '../store/open';
import { echoTo } from './echo';
import { runTask } from './task';

const count = z.string().regex(/^\d+$/).transform(Number);
const Variables = z.object({
  GPU_WHEELS_STORE: z.string().min(1),
  GPU_WHEELS_RUN: z.string().min(1),
  GPU_WHEELS_ATTEMPT: count,
  GPU_WHEELS_ORDINAL: count,
});

/** Gives the exit status: 0 if the job passed, 1 if it failed, and 2 if the variables do not name a task. */
export async function main(env: NodeJS.ProcessEnv): Promise<number> {
  // An execution keeps the definition that it began with, and the first release's named a wave.
  if (env.GPU_WHEELS_WAVE !== undefined) {
    console.error(UPGRADED);
    return 2;
  }
  const { data, error } = Variables.safeParse(env);
  if (!data) {
    const names = error.issues.map(({ path }) => path[0]).join(', ');
    console.error(`Missing or not valid: ${names}. The pipeline's state machine sets them; start a run through it.`);
    return 2;
  }
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  // CodeBuild promises its disk space only under this folder.
  const workFolder = env.CODEBUILD_SRC_DIR;
  try {
    const address = { runId: data.GPU_WHEELS_RUN, attempt: data.GPU_WHEELS_ATTEMPT, ordinal: data.GPU_WHEELS_ORDINAL };
    const { failure, seconds } = await runTask(openStore(data.GPU_WHEELS_STORE), address, {
      env,
      signal: stop.signal,
      onOutput: echoTo(process.stdout),
      workFolder,
      junitFolder: workFolder && join(workFolder, 'junit'),
    });
    console.log(`The job ${failure ? `failed (${failure.code})` : 'passed'} after ${seconds.toFixed(1)} s.`);
    return failure ? 1 : 0;
  } catch (error) {
    console.error(`The job has no result: ${messageOf(error)}`);
    return 1;
  }
}
