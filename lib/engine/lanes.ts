// Decides which attempt a lane starts, and which lanes wait, wake or end. These functions read and change a `RunState`
// in memory, and touch no store. An attempt starts only if its whole timeout fits within `maxGpuMinutes`, and gives
// back what it did not use when it ends.

import { groupBy, sum } from '../base/collections';
import type { Failure } from '../records/codes';
import type { Claim, Ending, Lane } from '../records/progress';
import type { AnyJob, JobState, RunState } from './state';

/** One time that a lane asks what to do next. Lanes and their turns are numbered from 0. */
export interface Turn {
  readonly runId: string;
  readonly lane: number;
  readonly turn: number;
}

export interface Claimed {
  readonly current: JobState<AnyJob>;
  readonly claim: Claim;
}

/**
 * A machine that was full may have room again later, so its limit rises by one for every four attempts that it runs.
 */
const PLACES_REGAINED = 0.25;

/**
 * The jobs that wait for nothing but a lane, the most urgent first. Tests wait for every wheel, so that whatever is
 * wrong with any of them is known before GPU time is spent. Wheels, and all that they need, therefore go first.
 */
export function readyJobs(state: RunState): JobState<AnyJob>[] {
  if (!state.prepare.settled) return state.prepare.running ? [] : [state.prepare];
  const urgent = new Set(state.upstreamOf(state.wheelJobs.filter(({ settled }) => !settled)));
  const building = urgent.size > 0;
  const ready = state.jobs.filter(
    (current) =>
      current.status === 'waiting' &&
      !(building && current.job.kind === 'test') &&
      state.all[current.progress.behind ?? 0]?.settled &&
      current.job.needs.every((id) => state.get(id).settled),
  );
  return [...ready.filter((job) => urgent.has(job)), ...ready.filter((job) => !urgent.has(job))];
}

/**
 * The queued jobs that this number of free lanes would start now. Each lane goes to the machine that has the fewest
 * attempts under way. Otherwise attempts that queue for a scarce machine could hold every lane while other work waits.
 */
function startable(state: RunState, lanes: number): JobState<AnyJob>[] {
  const running = state.all.filter((job) => job.running);
  const queued = readyJobs(state).filter(({ progress }) => progress.queued);
  const held = new Map([...byMachine(running)].map(([machine, jobs]) => [machine, jobs.length]));
  const heldFor = ({ machine }: JobState<AnyJob>): number => held.get(machine.name) ?? 0;
  let minutes = gpuMinutesLeft(state) - sum(running, (job) => gpuMinutesOf(state, job));
  const fits = (job: JobState<AnyJob>): boolean =>
    heldFor(job) + 1 <= (placesOf(state, job)?.count ?? Number.POSITIVE_INFINITY) &&
    gpuMinutesOf(state, job) <= Math.max(0, minutes);

  const chosen: JobState<AnyJob>[] = [];
  while (chosen.length < lanes) {
    const [job] = queued.filter((job) => !chosen.includes(job) && fits(job)).sort((a, b) => heldFor(a) - heldFor(b));
    if (!job) break;
    chosen.push(job);
    held.set(job.machine.name, heldFor(job) + 1);
    minutes -= gpuMinutesOf(state, job);
  }
  return chosen;
}

export function byMachine(jobs: readonly JobState<AnyJob>[]): Map<string, JobState<AnyJob>[]> {
  return groupBy(jobs, ({ machine }) => machine.name);
}

/** Answers a turn: the lane claims an attempt, or ends if the other lanes are enough for all that is left, or idles. */
export function takeTurn(state: RunState, { lane, turn }: Turn): void {
  const [job] = startable(state, 1);
  if (job) {
    const alone = othersOnMachine(state, job) === 0 || undefined;
    job.progress.claims.push({ attempt: job.nextAttempt, lane, turn, alone });
    job.progress.queued = undefined;
  }
  const others = state.progress.lanes.filter((other) => other.lane !== lane && other.state !== 'done');
  const isSpare = others.length >= state.all.filter(({ settled }) => !settled).length;
  enterLane(state, { lane, turn, state: job ? 'busy' : isSpare ? 'done' : 'idle' });
}

export function enterLane({ progress }: RunState, entry: Lane): void {
  progress.lanes = [...progress.lanes.filter(({ lane }) => lane !== entry.lane), entry].sort((a, b) => a.lane - b.lane);
}

export function laneOf({ progress }: RunState, { lane }: Turn): Lane | undefined {
  return progress.lanes.find((entry) => entry.lane === lane);
}

/** The last attempt that a lane claimed in this turn or before it. */
export function lastClaim(state: RunState, { lane, turn }: Turn): Claimed | undefined {
  let last: Claimed | undefined;
  for (const current of state.all) {
    for (const claim of current.progress.claims) {
      if (claim.lane === lane && claim.turn <= turn && claim.turn > (last?.claim.turn ?? -1)) last = { current, claim };
    }
  }
  return last;
}

/**
 * Ends an attempt. `crowded` says that its machine had no room for it. If this run's other attempts were in the way,
 * that is no failure: the job waits until one of them ends, and the lane is free for other work.
 */
export function endAttempt(state: RunState, { current, claim }: Claimed, ending: Ending, crowded = false): void {
  const others = othersOnMachine(state, current);
  // The attempt that was in the way may have ended by the time that this lane reports back.
  const turnedAway = (crowded && (others > 0 || !claim.alone)) || undefined;
  claim.ending = { ...ending, turnedAway };
  const places = placesOf(state, current);
  const count = Math.max(1, others);
  if (turnedAway && places) places.count = Math.min(places.count, count);
  else if (turnedAway) state.progress.places.push({ machine: current.machine.name, count });
  else if (places && !ending.neverStarted) places.count += PLACES_REGAINED;
}

/**
 * The tokens of the parked lanes that there is work for, or of all once the run is over. A lane counts as parked until
 * it takes its next turn, so every step repeats a wake-up that was lost.
 */
export function tokensToWake(state: RunState): string[] {
  const tokens = state.progress.lanes.flatMap(({ token }) => token ?? []);
  if (tokens.length === 0 || state.all.every(({ settled }) => settled)) return tokens;
  return tokens.slice(0, startable(state, tokens.length).length);
}

function othersOnMachine(state: RunState, current: JobState<AnyJob>): number {
  return state.all.filter((job) => job !== current && job.running && job.machine.name === current.machine.name).length;
}

function placesOf({ progress }: RunState, { machine }: JobState<AnyJob>): { count: number } | undefined {
  return progress.places.find((places) => places.machine === machine.name);
}

/** CodeBuild rounds each build up to a minute. */
export function billedMinutes(seconds: number): number {
  return Math.ceil(seconds / 60);
}

/** The most GPU minutes that one attempt at a job can take. */
export function gpuMinutesOf(state: RunState, current: JobState<AnyJob>): number {
  return state.usesGpu(current) ? billedMinutes(current.job.timeoutSeconds) : 0;
}

/** What the attempts that have ended leave of the budget. One that left no account may have used its whole timeout. */
export function gpuMinutesLeft(state: RunState): number {
  const spentBy = ({ job, progress }: JobState): number =>
    sum(progress.claims, ({ ending }) =>
      !ending || ending.neverStarted ? 0 : billedMinutes(ending.seconds || job.timeoutSeconds),
    );
  const spent = sum(state.jobs, (job) => (state.usesGpu(job) ? spentBy(job) : 0));
  return Math.max(0, (state.graph.maxGpuMinutes ?? Number.POSITIVE_INFINITY) - spent);
}

/** Why an attempt can never start with so few GPU minutes left. */
export function refuseBudget(minutes: number, minutesLeft: number): Failure | undefined {
  if (minutes <= minutesLeft) return undefined;
  const message =
    `It may take ${minutes} GPU minutes, and ${minutesLeft} of maxGpuMinutes are left. ` +
    'Shorten its timeout, or raise maxGpuMinutes.';
  return { code: 'budget', message };
}
