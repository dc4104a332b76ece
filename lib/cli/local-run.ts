import { rm, writeFile } from 'node:fs/promises';
import { availableParallelism, hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { CodedError, messageOf } from '../base/errors';
import { conclude, type EngineContext, newRunId, plan, type RunInput } from '../engine';
import { driveRun } from '../engine/drive';
import type { Deployment } from '../engine/records';
import type { RunSummary } from '../engine/summary';
import { runTask } from '../runner';
import { untilInterrupted } from './interrupt';
import { expireOldWork, type LocalOptions, localContext, localDeployment } from './local-store';
import { note } from './output';
import { RunProgress } from './run-progress';

/** Runs a pipeline file on this machine, with progress on stderr. */
export async function runLocally(file: string, input: RunInput, options: LocalOptions): Promise<RunSummary> {
  const deployment = localDeployment(file, options);
  const context = await localContext(options.store);
  await expireOldWork(context);
  return untilInterrupted(async (signal) => {
    const runId = await startRun(context, deployment, input);
    const marker = join(context.work.location, 'runs', runId, 'process.json');
    await writeFile(marker, JSON.stringify({ pid: process.pid, host: hostname(), file: resolve(file) }));
    try {
      return await finishRun(context, runId, options.jobs ?? Math.max(2, availableParallelism()), signal);
    } finally {
      await rm(marker, { force: true });
    }
  });
}

async function startRun(context: EngineContext, deployment: Deployment, input: RunInput): Promise<string> {
  const runId = newRunId(context.now());
  // A local run answers no trigger, even when it repeats the input of one that did.
  await plan(context, { runId, deployment, input: { ...input, triggerId: undefined } });
  note(`Run ${runId}${deployment.cpuOnly ? ' (--cpu: GPU jobs run without a GPU)' : ''}`);
  return runId;
}

async function finishRun(
  context: EngineContext,
  runId: string,
  jobs: number,
  signal: AbortSignal,
): Promise<RunSummary> {
  const progress = new RunProgress();
  try {
    return await driveRun(context, runId, {
      jobs,
      signal,
      perform: (address, task) =>
        progress.follow(task, (onPhase) => runTask(context.work, address, { signal, onPhase })),
    });
  } catch (error) {
    // If the store itself is what broke, this fails too, and the first error is the one to show.
    const summary = await conclude(context, runId, { ended: 'failed', cause: messageOf(error) }).catch(() => undefined);
    if (summary) return summary;
    throw new CodedError('store', `Run ${runId} broke off: ${messageOf(error)}`, { cause: error });
  }
}
