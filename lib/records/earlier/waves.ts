// Reads the runs of the first release into today's types. It scheduled jobs in waves: each `waves/<n>.json` held the
// results of the wave before, the jobs that were settled without running, and the tasks of the wave. An attempt's
// result and log were named after its wave, so in such a run the wave's number stands in the attempt's address.
import * as z from 'zod';
import { remembered } from '../../base/collections';
import { machineOf } from '../../config/machine';
import { REUSED } from '../../engine/account';
import { endingOf, noSuchAttempt, notesOf } from '../../engine/attempts';
import type { RunState } from '../../engine/state';
import { readRecord } from '../../store/records';
import type { Store } from '../../store/store';
import type { AttemptAddress } from '../keys';
import { Decision } from '../progress';
import { Frozen, JobResult, JobTask, PrepareTask, RunPlan, runRecord, type Task } from '../run';
import { RunSummary } from '../summary';

/** Why a run that the first release began cannot go on. */
export const UPGRADED =
  'cdk-gpu-wheels was upgraded while this run was under way, and the new release cannot continue it. ' +
  'Start the run again.';

/** A schema of today's that also takes a record of format 1: `old` finds what has changed, and `upgrade` replaces it. */
function upgrading<Today, Old>(today: z.ZodType<Today>, old: z.ZodType<Old>, upgrade: (record: Old) => object) {
  return runRecord(
    z.preprocess((json) => {
      const record = Object(json).format === 1 ? old.safeParse(json).data : undefined;
      return record === undefined ? json : upgrade(record);
    }, today),
  );
}

export const AnyPlan = upgrading(
  RunPlan,
  z.looseObject({ deployment: z.looseObject({ gpuFleets: z.array(z.string()) }) }),
  (plan) => {
    // The first release did not record a fleet's architecture, and nothing that reads a past run asks for it.
    const fleets = plan.deployment.gpuFleets.map((name) => [name, { architecture: 'x86_64', gpus: {} }]);
    return { ...plan, inWaves: true, deployment: { ...plan.deployment, fleets: Object.fromEntries(fleets) } };
  },
);

export const AnySummary = upgrading(
  RunSummary,
  z.looseObject({ jobs: z.array(z.looseObject({ attempts: z.array(z.looseObject({ wave: z.int() })) })) }),
  (summary) => ({
    ...summary,
    jobs: summary.jobs.map((job) => ({
      ...job,
      attempts: job.attempts.map(({ wave, ...attempt }) => ({ ...attempt, attempt: wave })),
    })),
  }),
);

const compute = { compute: z.string() };
const WaveTask = z.discriminatedUnion('kind', [
  PrepareTask.omit({ machine: true }).extend(compute),
  JobTask.omit({ machine: true }).extend(compute),
]);

const Wave = z.object({
  /** Of the tasks of the wave before, in their order. */
  results: z.array(JobResult),
  decisions: z.array(Decision.extend({ ordinal: z.int(), ...Frozen.partial().shape })),
  tasks: z.array(WaveTask),
});

function readWave(work: Store, runId: string, wave: number): Promise<z.infer<typeof Wave> | undefined> {
  return readRecord(work, `runs/${runId}/waves/${wave}.json`, Wave);
}

function withMachine({ compute, ...task }: z.infer<typeof WaveTask>, { deployment }: RunPlan): Task {
  return { ...task, machine: machineOf(compute, deployment) };
}

export async function readWaveTask(work: Store, plan: RunPlan, address: AttemptAddress): Promise<Task> {
  const task = (await readWave(work, plan.id, address.attempt))?.tasks.find(
    ({ ordinal }) => ordinal === address.ordinal,
  );
  if (!task) throw noSuchAttempt(address);
  return withMachine(task, plan);
}

/** Enters all the waves of a run into the state in which it began. */
export async function readWaves(
  work: Store,
  state: RunState,
): Promise<{ state: RunState; frozen: Map<number, Map<number, Partial<Frozen>>> }> {
  const frozen = new Map<number, Map<number, Partial<Frozen>>>();
  const keep = (ordinal: number, attempt: number, record: Frozen): void => {
    remembered(frozen, ordinal, () => new Map()).set(attempt, record);
    state.handOver(state.at(ordinal), record);
  };
  let started: Task[] = [];
  for (let number = 0; ; number++) {
    const wave = await readWave(work, state.plan.id, number);
    if (!wave) return { state, frozen };
    for (const [index, task] of started.entries()) {
      const { running, attempts, job } = state.at(task.ordinal);
      const result = wave.results[index];
      if (!running || !result) continue;
      // A lost attempt was not retried by itself then.
      running.ending = { ...endingOf({ result }), final: attempts.length > job.retries };
      keep(task.ordinal, running.attempt, { result, ...notesOf(task) });
    }
    for (const { ordinal, status, failure, result, ...notes } of wave.decisions) {
      const current = state.at(ordinal);
      current.decide({ status, failure, reason: status === 'skipped' ? notes.reason : undefined });
      if (!result) continue;
      current.progress.reused = true;
      keep(ordinal, REUSED, { result, ...notes });
    }
    started = wave.tasks.map((task) => withMachine(task, state.plan));
    for (const [lane, { ordinal }] of started.entries()) {
      state.at(ordinal).progress.claims.push({ attempt: number, lane, turn: number });
    }
  }
}
