import * as z from 'zod';
import { remembered } from '../base/collections';
import { ReleasedWheel, type WheelEvidence } from '../channel';
import { MERGED_FIXTURES } from '../config/pipeline';
import { WheelUse } from '../wheels/use';
import type { WheelInfo } from '../wheels/wheel-info';
import type { RunAccount } from './account';
import { runRecord, Tree } from './records';
import { buildKeyOf } from './reuse';
import { rightsOf } from './rights';
import type { JobState, RunState } from './state';
import { RunSummary } from './summary';

/** `runs/<id>/verdict.json`: written before anything is published, and never changed. */
export const Verdict = runRecord(
  z.object({
    status: RunSummary.shape.status.exclude(['running']),
    reason: z.string().optional(),
    decidedAt: z.iso.datetime(),
    /** What may be published. */
    wheels: z.array(ReleasedWheel),
    fixtures: Tree.optional(),
    withheld: RunSummary.shape.withheld,
  }),
);
export type Verdict = z.infer<typeof Verdict>;

export function refusingVerdict(status: Verdict['status'], reason: string, now: Date): Verdict {
  return { status, reason, decidedAt: now.toISOString(), wheels: [], withheld: [] };
}

/**
 * The promise: a wheel is published only if every job that is not optional passed, at least one test installed its
 * very bytes, and every test that did, or that was to, passed.
 */
export function judge(account: RunAccount, now: Date): Verdict {
  const { state } = account;
  if (!state.prepared) {
    const why = account.failure(state.prepare)?.message ?? 'it did not run.';
    return refusingVerdict('failed', `prepare failed: ${why}`, now);
  }
  const lacking = state.jobs.filter(({ job, succeeded }) => !job.optional && !succeeded);
  if (lacking.length > 0) return refusingVerdict('failed', describeLacking(account, lacking), now);

  const verdict: Verdict = { status: 'passed', decidedAt: now.toISOString(), wheels: [], withheld: [] };
  if (!rightsOf(state).publish) return verdict;
  const testsOf = testsByWheel(account);
  for (const built of state.wheelJobs) {
    const { id, name, project, index } = built.job;
    const { result, keys } = account.of(built);
    const wheels = (result?.outputs.wheels ?? []).map((wheel) => {
      const tests = testsOf.get(wheel.sha256) ?? [];
      return { wheel, tests, reason: whyWithheld(built, tests) };
    });
    if (wheels.length === 0) {
      verdict.withheld.push({ filename: `${project ?? name}-*.whl`, reason: `The optional job ${id} built no wheel.` });
    }
    const isWhole = wheels.every(({ reason }) => !reason);
    for (const { wheel, tests, reason } of wheels) {
      if (reason) verdict.withheld.push({ filename: wheel.filename, reason });
      else {
        verdict.wheels.push({
          ...wheel,
          index,
          job: id,
          buildKey: keys && buildKeyOf(keys, wheel, isWhole),
          testedBy: tests.map((test) => test.job.id),
          evidence: tests.map((test) => seenBy(account, test, wheel)),
        });
      }
    }
  }
  const merged = state.jobs.find(({ job }) => job.id === MERGED_FIXTURES && state.pipeline.publish.fixtures);
  return { ...verdict, fixtures: merged?.outputs?.fixture };
}

/**
 * For each wheel's SHA-256, the tests that decide whether it is published. A test that installed nothing, because it
 * failed early or was skipped, counts against every wheel that it needs.
 */
function testsByWheel(account: RunAccount): Map<string, JobState[]> {
  const { state } = account;
  const tests = new Map<string, JobState[]>();
  for (const test of state.jobs.filter(({ job }) => job.kind === 'test')) {
    const installed = account.result(test)?.outputs.installed ?? [];
    const neverInstalled = !test.succeeded && installed.length === 0;
    for (const sha256 of new Set(neverInstalled ? wheelsNeededBy(state, test) : installed)) {
      remembered(tests, sha256, () => []).push(test);
    }
  }
  return tests;
}

function wheelsNeededBy(state: RunState, { job }: JobState): string[] {
  return job.needs.flatMap((id) => state.get(id).outputs?.wheels ?? []).map(({ sha256 }) => sha256);
}

function whyWithheld(built: JobState, tests: readonly JobState[]): string | undefined {
  if (!built.succeeded) return `The optional job ${built.job.id} failed.`;
  const lacking = tests.find(({ succeeded }) => !succeeded);
  if (lacking?.status === 'failed') return `The optional test ${lacking.job.id} failed.`;
  if (lacking) return `The optional test ${lacking.job.id} did not run. ${whySkipped(lacking)}`.trim();
  return tests.length === 0 ? 'No test installed it.' : undefined;
}

/** What one test that passed saw of a wheel. */
function seenBy(account: RunAccount, test: JobState, { sha256 }: WheelInfo): WheelEvidence {
  const { gpu, wheelUse } = account.result(test) ?? {};
  const use = wheelUse?.find((use) => use.sha256 === sha256);
  return {
    job: test.job.id,
    gpu: gpu && { model: gpu.model, capability: gpu.capability ?? test.machine.gpus?.capability, driver: gpu.driver },
    use: use && WheelUse.parse(use),
  };
}

function whySkipped({ progress }: JobState): string {
  return progress.decision?.reason ?? '';
}

function describeLacking(account: RunAccount, lacking: readonly JobState[]): string {
  const failed = lacking.filter(({ status }) => status === 'failed');
  const [first] = failed.length > 0 ? failed : lacking;
  if (first && failed.length === 0)
    return `${first.job.id} is not optional and did not run. ${whySkipped(first)}`.trim();
  if (first && failed.length === 1) return `${first.job.id} failed: ${account.failure(first)?.message}`;
  const shown = failed.slice(0, 5).map(({ job }) => job.id);
  return `${failed.length} jobs failed: ${shown.join(', ')}${failed.length > shown.length ? ' and more' : ''}.`;
}
