// A work store serves trusted pipelines or untrusted ones, never both: through a shared store, a pull request could
// forge the results of the pipeline that publishes. Synthesis sees only one app, so the store keeps the rule too.

import * as z from 'zod';
import { mapConcurrently } from '../base/collections';
import { codeOf, InputError } from '../base/errors';
import { REQUESTS_AT_ONCE, type RunContext, workKeys } from '../records/layout';
import type { Deployment } from '../records/plan';
import { readRecord, updateRecord } from '../store/records';
import { findPlan, listRuns } from './runs';

const RUNS_CONSULTED = 100;

/** `trust.json`. It is written again on each day with a run, so that it expires no sooner than what runs have left. */
const Trust = z.object({ untrusted: z.boolean(), day: z.string() });

/** Refuses a pipeline whose work store belongs to the other kind. Writes nothing. */
export async function checkTrust(context: RunContext, { untrusted }: Deployment): Promise<void> {
  const recorded = await readRecord(context.work, workKeys.trust, Trust);
  if ((recorded?.untrusted ?? (await trustOfRuns(context))) === !untrusted) throw refusal(context, untrusted);
}

/** Marks the work store as that of this kind of pipeline. Of two kinds that race for a new store, one is refused. */
export async function recordTrust(context: RunContext, { untrusted }: Deployment): Promise<void> {
  const day = context.now().toISOString().slice(0, 10);
  await updateRecord(context.work, workKeys.trust, Trust, (recorded) => {
    if (recorded?.untrusted === !untrusted) throw refusal(context, untrusted);
    return recorded?.day === day ? recorded : { untrusted, day };
  });
}

/** A store with runs and no mark is untrusted only if all of its recent runs are. */
async function trustOfRuns(context: RunContext): Promise<boolean | undefined> {
  const read = (runId: string) =>
    findPlan(context.work, runId).catch((error: unknown) => {
      if (codeOf(error) !== 'bad-record' && codeOf(error) !== 'newer-format') throw error;
      return undefined;
    });
  const plans = await mapConcurrently(await listRuns(context, RUNS_CONSULTED), REQUESTS_AT_ONCE, read);
  const kinds = plans.flatMap((plan) => plan?.request.deployment.untrusted ?? []);
  return kinds.length > 0 ? kinds.every(Boolean) : undefined;
}

function refusal({ work }: RunContext, untrusted: boolean): InputError {
  const [own, other] = untrusted ? ['untrusted', 'a trusted'] : ['trusted', 'an untrusted'];
  return new InputError(
    `This pipeline is ${own}, and its work store ${work.location} belongs to ${other} one. In a shared store, a pull ` +
      'request could forge the results of a release. Give this pipeline a new workBucket of its own.',
  );
}
