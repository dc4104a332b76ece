// The runner as CodeBuild or Batch starts it: one task, named by three variables.

import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { STARTED_LATE } from '../records/result';
import { openStore } from '../store/open';
import { awaitSpotNotice, dropLambdaLibraries, sweepMachine } from './batch';
import { JobFailure } from './context';
import { echoTo } from './log';
import { runTask } from './task';

const Variables = z.object({
  GPU_WHEELS_STORE: z.string().min(1),
  GPU_WHEELS_RUN: z.string().min(1),
  GPU_WHEELS_ATTEMPT_TOKEN: z.string().regex(/^[0-9a-f]{32}$/),
  // Only a Batch job has these.
  GPU_WHEELS_START_BY: z.iso.datetime().optional(),
  GPU_WHEELS_WORK_FOLDER: z.string().min(1).optional(),
  GPU_WHEELS_METADATA_URL: z.url().optional(),
});

/** Gives the exit status: 0 if the job passed, 1 if it failed, and 2 if the variables do not name a task. */
export async function main(env: NodeJS.ProcessEnv): Promise<number> {
  const { data, error } = Variables.safeParse(env);
  if (!data) {
    const names = error.issues.map(({ path }) => path[0]).join(', ');
    console.error(
      `These environment variables are missing or not valid: ${names}. The pipeline's state machine sets them; start a run through it.`,
    );
    return 2;
  }
  if (data.GPU_WHEELS_START_BY !== undefined && Date.now() > Date.parse(data.GPU_WHEELS_START_BY)) {
    console.error(
      'This machine became available after the run had stopped waiting for one, so the job does not start here.',
    );
    return STARTED_LATE;
  }
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  if (data.GPU_WHEELS_METADATA_URL) void stopOnSpotNotice(data.GPU_WHEELS_METADATA_URL, stop);
  // CodeBuild promises its disk space only under this folder.
  const { CODEBUILD_SRC_DIR: buildFolder } = env;
  const { GPU_WHEELS_WORK_FOLDER: machineFolder } = data;
  try {
    dropLambdaLibraries(env);
    if (machineFolder) await sweepMachine(machineFolder, env);
    const folder = { runId: data.GPU_WHEELS_RUN, token: data.GPU_WHEELS_ATTEMPT_TOKEN };
    // The runner's own home folder goes with its container, and the machine's next job can use what was fetched. That
    // came from the pipeline's own index, so no other pipeline gets it.
    const cache = machineFolder && join(machineFolder, 'cache', sha256(data.GPU_WHEELS_STORE).slice(0, 12));
    const { failure, seconds } = await runTask(openStore(data.GPU_WHEELS_STORE), folder, {
      env: cache ? { ...env, XDG_CACHE_HOME: cache } : env,
      signal: stop.signal,
      onOutput: echoTo(process.stdout),
      // Compiler caches key on paths, and CodeBuild gives each build a new folder on that disk.
      workFolder: machineFolder ?? buildFolder?.replace(/^(\/codebuild\/output)\/.*/, '$1'),
      junitFolder: buildFolder && join(buildFolder, 'junit'),
    });
    console.log(`The job ${failure ? `failed (${failure.code})` : 'passed'} after ${seconds.toFixed(1)} s.`);
    return failure ? 1 : 0;
  } catch (error) {
    console.error(`The job has no result: ${messageOf(error)}`);
    return 1;
  } finally {
    stop.abort();
  }
}

/**
 * Stops the job on a spot notice, which leaves two minutes to store its log, and its `cacheDirs` for the next attempt.
 */
async function stopOnSpotNotice(metadataUrl: string, stop: AbortController): Promise<void> {
  if (!(await awaitSpotNotice(metadataUrl, stop.signal))) return;
  stop.abort(new JobFailure('infrastructure', "AWS took back the job's spot machine."));
}
