import * as z from 'zod';
import { mapConcurrently } from '../../base/concurrency';
import { createRecord, readRecord } from '../../store/records';
import { readTask, recordLostTask, schedule } from '..';
import type { EngineContext } from '../context';
import { type TaskAddress, workKeys } from '../keys';
import type { Task } from '../records';
import { engineContext, projects, variable } from './environment';
import { roomInHistory } from './history';
import { MAX_BUILD_MINUTES } from './limits';
import { type CaughtError, explainLostBuild, isZeroQuota } from './lost-build';
import { secondarySourceId } from './settings';

/** The runner keeps the job's deadline itself. This leaves it time to start, and to store its log and result. */
const TIMEOUT_MARGIN_MINUTES = 15;

const NoQuota = z.object({ message: z.string() });

interface WaveEvent {
  readonly runId: string;
  readonly wave: number;
  readonly executionArn: string;
}

interface LostBuildEvent extends TaskAddress {
  readonly error: CaughtError;
}

interface BuildOrder {
  readonly ordinal: number;
  readonly project: string;
  readonly timeoutMinutes: number;
  /** What CodeBuild checks out for each source that has a `connection`. */
  readonly sourceVersions: readonly { SourceIdentifier: string; SourceVersion: string }[];
}

export interface WaveAnswer {
  readonly runId: string;
  readonly wave: number;
  /** None when the run is ready to conclude. */
  readonly jobs: readonly BuildOrder[];
}

export function scheduleStep(event: WaveEvent | LostBuildEvent): Promise<WaveAnswer | undefined> {
  return 'error' in event ? recordLostBuild(engineContext(), event) : nextBuilds(engineContext(), event);
}

async function nextBuilds(context: EngineContext, event: WaveEvent): Promise<WaveAnswer> {
  const { runId, wave, executionArn } = event;
  const { tasks } = await schedule(context, { runId, wave }, { room: (count) => roomInHistory(executionArn, count) });
  const obstacles = await findObstacles(context, runId, tasks);
  const orders = await mapConcurrently(tasks, 16, async (task) => {
    const obstacle = obstacles.get(task.compute);
    if (obstacle === undefined) return [orderOf(task)];
    await recordLostTask(context, { runId, wave, ordinal: task.ordinal }, obstacle);
    return [];
  });
  const jobs = orders.flat();
  if (jobs.length === 0 && tasks.length > 0) return nextBuilds(context, { ...event, wave: wave + 1 });
  return { runId, wave, jobs };
}

/** The computes on which no build can start, each with the reason. */
async function findObstacles({ work }: EngineContext, runId: string, tasks: Task[]): Promise<Map<string, string>> {
  const obstacles = new Map<string, string>();
  for (const compute of new Set(tasks.map((task) => task.compute))) {
    const message = projects().has(compute)
      ? (await readRecord(work, workKeys.noQuota(runId, compute), NoQuota))?.message
      : `The stack was updated during the run, and has no project for ${compute} any more. Start a new run.`;
    if (message !== undefined) obstacles.set(compute, message);
  }
  return obstacles;
}

function orderOf(task: Task): BuildOrder {
  const sources = task.kind === 'prepare' ? Object.entries(task.sources) : [];
  return {
    ordinal: task.ordinal,
    project: z.string().parse(projects().get(task.compute)),
    timeoutMinutes: Math.min(MAX_BUILD_MINUTES, Math.ceil(task.timeoutSeconds / 60) + TIMEOUT_MARGIN_MINUTES),
    sourceVersions: sources.flatMap(([name, source]) =>
      source.kind === 'git' && source.connection !== undefined && source.ref !== undefined
        ? [{ SourceIdentifier: secondarySourceId(name), SourceVersion: source.ref }]
        : [],
    ),
  };
}

/** A job that failed by itself has stored its own result by now, and that one stands. */
async function recordLostBuild(context: EngineContext, { error, ...address }: LostBuildEvent): Promise<undefined> {
  const { task } = await readTask(context.work, address);
  const message = explainLostBuild(error, task.compute, variable('AWS_REGION'));
  await recordLostTask(context, address, message);
  if (isZeroQuota(error)) {
    await createRecord(context.work, workKeys.noQuota(address.runId, task.compute), NoQuota, { message });
  }
}
