import { mapConcurrently } from '../base/concurrency';
import { readTask, recordLostTask, schedule } from '../run';
import type { RunContext } from '../run/context';
import type { TaskAddress } from '../run/keys';
import type { Task } from '../run/records';
import { engineContext, projects, variable } from './environment';
import { roomInHistory } from './history';
import { MAX_BUILD_MINUTES } from './limits';
import { billedSeconds, type CaughtError, explainLostBuild } from './lost-build';
import { secondarySourceId } from './settings';

/** The runner keeps the job's deadline itself. This leaves it time to start, and to store its log and result. */
const TIMEOUT_MARGIN_MINUTES = 15;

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

async function nextBuilds(context: RunContext, event: WaveEvent): Promise<WaveAnswer> {
  const { runId, wave, executionArn } = event;
  const { tasks } = await schedule(context, { runId, wave }, { room: (count) => roomInHistory(executionArn, count) });
  const orders = await mapConcurrently(tasks, 16, async (task) => {
    const project = projects().get(task.compute);
    if (project !== undefined) return [orderOf(task, project)];
    const message = `The stack was updated during the run, and has no project for ${task.compute} any more. Start a new run.`;
    await recordLostTask(context, { runId, wave, ordinal: task.ordinal }, message, 0);
    return [];
  });
  const jobs = orders.flat();
  if (jobs.length === 0 && tasks.length > 0) return nextBuilds(context, { ...event, wave: wave + 1 });
  return { runId, wave, jobs };
}

function orderOf(task: Task, project: string): BuildOrder {
  const sources = task.kind === 'prepare' ? Object.entries(task.sources) : [];
  return {
    ordinal: task.ordinal,
    project,
    timeoutMinutes: Math.min(MAX_BUILD_MINUTES, Math.ceil(task.timeoutSeconds / 60) + TIMEOUT_MARGIN_MINUTES),
    sourceVersions: sources.flatMap(([name, source]) =>
      source.kind === 'git' && source.connection !== undefined && source.ref !== undefined
        ? [{ SourceIdentifier: secondarySourceId(name), SourceVersion: source.ref }]
        : [],
    ),
  };
}

/** A job that failed by itself has stored its own result by now, and that one stands. */
async function recordLostBuild(context: RunContext, { error, ...address }: LostBuildEvent): Promise<undefined> {
  const { task } = await readTask(context.work, address);
  const message = explainLostBuild(error, task.compute, variable('AWS_REGION'));
  await recordLostTask(context, address, message, billedSeconds(error));
}
