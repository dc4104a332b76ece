// The one record of a run that changes. Lanes replace it by a conditional write, which is how they claim attempts.
// It holds just what decisions depend on, so that a lane reads one object however many jobs there are.

import * as z from 'zod';
import { Failure } from './codes';
import { runRecord } from './layout';
import { type Frozen, Keys, Outputs, Share, Tests } from './result';

/** How an attempt ended. Its full result is in its `Frozen` record. */
export const Ending = z.object({
  failure: Failure.shape.code.optional(),
  seconds: z.number(),
  neverStarted: z.boolean().optional(),
  /** Another attempt would fail in the same way. */
  final: z.boolean().optional(),
  /** No spot machine was to be had, so the job's next attempts run on demand. */
  noSpot: z.boolean().optional(),
  /** It left a pack of its compiler cache. */
  leftPack: z.boolean().optional(),
  /** It found the machine filled by other attempts of this run, so it does not count as an attempt of its job. */
  turnedAway: z.boolean().optional(),
});
export type Ending = z.infer<typeof Ending>;

/** An attempt, which a lane claimed in one of its turns. */
export const Claim = z.object({
  /** The attempt's number, as in its `AttemptAddress`. */
  attempt: z.int(),
  lane: z.int(),
  turn: z.int(),
  /** No other attempt of the run was on its machine at the time. */
  alone: z.boolean().optional(),
  ending: Ending.optional(),
});
export type Claim = z.infer<typeof Claim>;

/** How a job ended when no attempt decided that: it was reused, skipped or refused, or its wheel was refused later. */
export const Decision = z.object({
  status: z.enum(['cached', 'skipped', 'failed']),
  /** With the status `failed` and no `failure`: why the job's last failure was not retried. */
  reason: z.string().optional(),
  failure: Failure.optional(),
});
export type Decision = z.infer<typeof Decision>;

export const JobProgress = z.object({
  claims: z.array(Claim),
  /** The task of its next attempt is in the store, and waits for a lane. */
  queued: z.boolean().optional(),
  /** The ordinal of the sibling that it waits for, to start from that one's compiler cache. */
  behind: z.int().optional(),
  decision: Decision.optional(),
  /** An earlier result stands in for the job, and is frozen as its attempt 0. */
  reused: z.boolean().optional(),
  /** The time in its stamp, in seconds since the epoch, if that is not the time of its newest commit. */
  stampTime: z.int().optional(),
  /** For a shard that succeeded. */
  share: Share.extend({ tests: Tests.optional() }).optional(),
  /** What later jobs and the channel take from a job that succeeded. A test has none. */
  handover: z.object({ outputs: Outputs, keys: Keys.optional() }).optional(),
});
export type JobProgress = z.infer<typeof JobProgress>;

export const Lane = z.object({
  lane: z.int(),
  /** The last turn that was answered. */
  turn: z.int(),
  state: z.enum(['busy', 'idle', 'done']),
  /** What wakes an idle lane, once it has parked. */
  token: z.string().optional(),
});
export type Lane = z.infer<typeof Lane>;

/** `runs/<id>/progress.json` */
export const Progress = runRecord(
  z.compile(
    z.object({
      /** By ordinal. */
      jobs: z.array(JobProgress),
      /** The lanes that have taken a turn so far. */
      lanes: z.array(Lane),
      /** How many attempts a machine takes at once, for each that has turned one away. */
      places: z.array(z.object({ machine: z.string(), count: z.number() })),
    }),
  ),
);
export type Progress = z.infer<typeof Progress>;

export function endingOf({ result, loss }: Frozen): Ending {
  const { failure, seconds, neverStarted } = result;
  const is = (kind: Frozen['loss']): true | undefined => loss === kind || undefined;
  const leftPack = result.compilerUse?.pack && true;
  return { failure: failure?.code, seconds, neverStarted, leftPack, final: is('no-quota'), noSpot: is('no-spot') };
}
