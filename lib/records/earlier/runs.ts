// Reads the runs of earlier releases into today's types.
//
// Format 2 had no graph: its plan held the description and what the input chose. Tasks and results lay in folders that
// all runners shared. Format 1 also scheduled jobs in waves: each `waves/<n>.json` held the results of the wave before,
// the jobs that were settled without running, and the tasks of the wave. An attempt's result and log were named after
// its wave, so in such a run the wave's number stands in the attempt's address.

import * as z from 'zod';
import { readRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { type AttemptAddress, attemptName, ignoreLost, REUSED, runRecord } from '../layout';
import { Choices, Deployment, RunPlan } from '../plan';
import { Decision, endingOf, type JobProgress, type Progress } from '../progress';
import { Frozen, JobResult } from '../result';
import { RunSummary } from '../summary';
import { JobTask, notesOf, PrepareTask, type Task } from '../task';

/** The first release did not record a fleet's architecture, and nothing that reads a past run asks for it. */
const EarlierDeployment = Deployment.extend({ gpuFleets: z.array(z.string()).optional() }).transform(
  ({ gpuFleets, ...deployment }): Deployment => {
    const fleets = gpuFleets?.map((name) => [name, { architecture: 'x86_64', gpus: {} }]);
    return fleets ? { ...deployment, fleets: Object.fromEntries(fleets) } : deployment;
  },
);

const EarlierPlan = Choices.extend({ format: z.literal([1, 2]), deployment: EarlierDeployment });

export const AnyPlan = runRecord(z.union([RunPlan, EarlierPlan]));

const WaveSummary = z.looseObject({
  format: z.literal(1),
  jobs: z.array(z.looseObject({ attempts: z.array(z.looseObject({ wave: z.int() })) })),
});

export const AnySummary = runRecord(
  z.preprocess((json) => {
    const summary = WaveSummary.safeParse(json).data;
    const jobs = summary?.jobs.map((job) => ({
      ...job,
      attempts: job.attempts.map(({ wave, ...attempt }) => ({ ...attempt, attempt: wave })),
    }));
    return summary ? { ...summary, jobs } : json;
  }, RunSummary),
);

/** It has no facts of its run, and in format 1 no machine. Both are in the graph. */
const EarlierTask = runRecord(
  z.discriminatedUnion('kind', [
    PrepareTask.omit({ run: true, machine: true }),
    JobTask.omit({ run: true, machine: true }),
  ]),
);

const EarlierResult = runRecord(JobResult.extend({}));

const Wave = z.object({
  /** Of the tasks of the wave before, in their order. */
  results: z.array(JobResult),
  decisions: z.array(Decision.extend({ ordinal: z.int(), ...Frozen.partial().shape })),
  tasks: z.array(EarlierTask),
});

function readWave(work: Store, runId: string, wave: number): Promise<z.infer<typeof Wave> | undefined> {
  return readRecord(work, `runs/${runId}/waves/${wave}.json`, Wave);
}

function completed(task: z.infer<typeof EarlierTask>, { graph }: RunPlan): Task {
  return { ...task, run: graph.facts, machine: (graph.jobs[task.ordinal - 1] ?? graph.prepare).machine };
}

export async function readEarlierTask(work: Store, plan: RunPlan, address: AttemptAddress): Promise<Task | undefined> {
  const task =
    plan.earlier === 1
      ? (await readWave(work, plan.id, address.attempt))?.tasks.find(({ ordinal }) => ordinal === address.ordinal)
      : await readRecord(work, `runs/${plan.id}/tasks/${attemptName(address)}.json`, EarlierTask);
  return task && completed(task, plan);
}

export function readEarlierResult(work: Store, address: AttemptAddress): Promise<JobResult | undefined> {
  const key = `runs/${address.runId}/results/${attemptName(address)}.json`;
  return readRecord(work, key, EarlierResult).catch(ignoreLost);
}

/** The progress of a run of format 1, and its frozen results by `attemptName`. */
export async function readWaves(work: Store, plan: RunPlan): Promise<[Progress, Map<string, Partial<Frozen>>]> {
  const jobs = [undefined, ...plan.graph.jobs].map((): JobProgress => ({ claims: [] }));
  const frozen = new Map<string, Partial<Frozen>>();
  const keep = (ordinal: number, attempt: number, record: Frozen): void => {
    frozen.set(attemptName({ ordinal, attempt }), record);
    const [progress, { result, keys }] = [jobs[ordinal], record];
    const handsOver = !result.failure && plan.graph.jobs[ordinal - 1]?.kind !== 'test';
    if (progress && handsOver) progress.handover = { outputs: result.outputs, keys };
  };
  let started: Task[] = [];
  for (let number = 0; ; number++) {
    const wave = await readWave(work, plan.id, number);
    if (!wave) return [{ jobs, lanes: [], places: [] }, frozen];

    for (const [index, task] of started.entries()) {
      const [result, claims = []] = [wave.results[index], jobs[task.ordinal]?.claims];
      const claim = claims.at(-1);
      if (!claim || !result) continue;
      // A lost attempt was not retried by itself then.
      const final = claims.length > (plan.graph.jobs[task.ordinal - 1]?.retries ?? 0);
      claim.ending = { ...endingOf({ result }), final };
      keep(task.ordinal, claim.attempt, { result, ...notesOf(task) });
    }
    for (const { ordinal, status, failure, result, ...notes } of wave.decisions) {
      const decision = { status, failure, reason: status === 'skipped' ? notes.reason : undefined };
      Object.assign(jobs[ordinal] ?? {}, { decision }, result && { reused: true });
      if (result) keep(ordinal, REUSED, { result, ...notes });
    }
    started = wave.tasks.map((task) => completed(task, plan));
    for (const [lane, { ordinal }] of started.entries())
      jobs[ordinal]?.claims.push({ attempt: number, lane, turn: number });
  }
}
