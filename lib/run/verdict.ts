import * as z from 'zod';
import { ReleasedWheel } from '../channel/release';
import { MERGED_FIXTURES } from '../config/pipeline';
import type { WheelInfo } from '../wheels/wheel-info';
import { Tree } from './records';
import type { JobState, RunState } from './state';
import { RunSummary } from './summary';

/** `runs/<id>/verdict.json`: written before anything is published, and never changed. */
export const Verdict = z.object({
  status: RunSummary.shape.status.exclude(['running']),
  reason: z.string().optional(),
  decidedAt: z.iso.datetime(),
  /** What may be published. */
  wheels: z.array(ReleasedWheel),
  fixtures: Tree.optional(),
  withheld: RunSummary.shape.withheld,
});
export type Verdict = z.infer<typeof Verdict>;

export function refusingVerdict(status: Verdict['status'], reason: string, now: Date): Verdict {
  return { status, reason, decidedAt: now.toISOString(), wheels: [], withheld: [] };
}

/**
 * The promise: a wheel is published only if every job that is not optional passed, at least one test installed its
 * very bytes, and every test that did passed.
 */
export function judge(state: RunState, now: Date): Verdict {
  if (!state.prepared) {
    return refusingVerdict('failed', `prepare failed: ${state.prepare.failure?.message ?? 'it did not run.'}`, now);
  }
  const lacking = state.jobs.filter(({ job, succeeded }) => !job.optional && !succeeded);
  if (lacking.length > 0) return refusingVerdict('failed', describeLacking(lacking), now);

  const verdict: Verdict = { status: 'passed', decidedAt: now.toISOString(), wheels: [], withheld: [] };
  if (!state.plan.publish) return verdict;
  const testsOf = testsByWheel(state);
  for (const built of state.jobs.filter(({ job }) => job.kind === 'wheel')) {
    const wheels = built.result?.outputs.wheels ?? [];
    if (wheels.length === 0) {
      const filename = `${built.job.project ?? built.job.name}-*.whl`;
      verdict.withheld.push({ filename, reason: `The optional job ${built.job.id} built no wheel.` });
    }
    for (const wheel of wheels) {
      const tests = testsOf.get(wheel.sha256) ?? [];
      const reason = whyWithheld(built, tests);
      if (reason) verdict.withheld.push({ filename: wheel.filename, reason });
      else verdict.wheels.push(released(built, wheel, tests));
    }
  }
  const merged = state.jobs.find(({ job }) => job.id === MERGED_FIXTURES && state.pipeline.publish.fixtures);
  return { ...verdict, fixtures: merged?.result?.outputs.fixture };
}

/** The tests that bear on each SHA-256. One that failed before it installed anything counts against all that it needs. */
function testsByWheel(state: RunState): Map<string, JobState[]> {
  const tests = new Map<string, JobState[]>();
  for (const test of state.jobs.filter(({ job }) => job.kind === 'test')) {
    const installed = test.result?.outputs.installed ?? [];
    const failedEarly = test.status === 'failed' && installed.length === 0;
    for (const sha256 of new Set(failedEarly ? wheelsNeededBy(state, test) : installed)) {
      tests.set(sha256, [...(tests.get(sha256) ?? []), test]);
    }
  }
  return tests;
}

function wheelsNeededBy(state: RunState, { job }: JobState): string[] {
  return job.needs.flatMap((id) => state.get(id).result?.outputs.wheels ?? []).map(({ sha256 }) => sha256);
}

function whyWithheld(built: JobState, tests: readonly JobState[]): string | undefined {
  if (!built.succeeded) return `The optional job ${built.job.id} failed.`;
  const failed = tests.find(({ succeeded }) => !succeeded);
  if (failed) return `The optional test ${failed.job.id} failed.`;
  return tests.length === 0 ? 'No test installed it.' : undefined;
}

function released({ job, buildKey }: JobState, wheel: WheelInfo, tests: readonly JobState[]): ReleasedWheel {
  return { ...wheel, index: job.index, job: job.id, buildKey, testedBy: tests.map((test) => test.job.id) };
}

function describeLacking(lacking: readonly JobState[]): string {
  const failed = lacking.filter(({ status }) => status === 'failed');
  const [first] = failed.length > 0 ? failed : lacking;
  if (failed.length === 0)
    return `${first?.job.id} is not optional and did not run. ${first?.decision?.reason ?? ''}`.trim();
  if (failed.length === 1) return `${first?.job.id} failed: ${first?.failure?.message}`;
  const shown = failed.slice(0, 5).map(({ job }) => job.id);
  return `${failed.length} jobs failed: ${shown.join(', ')}${failed.length > shown.length ? ' and more' : ''}.`;
}
