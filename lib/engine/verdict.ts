import * as z from 'zod';
import { groupBy, remembered } from '../base/collections';
import { count, firstOf } from '../base/text';
import type { Accepted, WheelEvidence } from '../channel/records/evidence';
import { ReleasedWheel } from '../channel/records/release';
import { MERGED_FIXTURES } from '../config/pipeline';
import { runRecord } from '../records/layout';
import { Tree } from '../records/result';
import { RunSummary } from '../records/summary';
import { isSdist, wheelsAmong } from '../wheels/names';
import { shortfallOf, type WheelInfo, WheelUse } from '../wheels/wheel-info';
import type { RunAccount } from './account';
import { buildKeyOf } from './cache/build-key';
import { rightsOf } from './rights';
import type { JobState, RunState } from './state';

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

const MOST_NAMED = 3;

export function refusingVerdict(status: Verdict['status'], reason: string, now: Date): Verdict {
  return { status, reason, decidedAt: now.toISOString(), wheels: [], withheld: [] };
}

/**
 * The promise: a wheel is published only if every job that is not optional passed, at least one test installed its
 * very bytes, every test that did, or that was to, passed, and one of them ran its code.
 */
export function judge(account: RunAccount, now: Date): Verdict {
  const { state } = account;
  if (!state.prepared) {
    const why = account.failure(state.prepare)?.message ?? 'it did not run.';
    return refusingVerdict('failed', `prepare failed: ${why}`, now);
  }
  if (state.graph.fault) return refusingVerdict('failed', state.graph.fault, now);
  const lacking = state.jobs.filter(({ job, succeeded }) => !job.optional && !succeeded);
  if (lacking.length > 0) return refusingVerdict('failed', describeLacking(account, lacking), now);

  const unrun = missingGroups(account);
  if (unrun) return refusingVerdict('failed', unrun, now);

  const testsOf = testsByWheel(account);
  const builds = state.wheelJobs.map((built) => ({
    built,
    trials: wheelsAmong(account.result(built)?.outputs.wheels ?? []).map((wheel) =>
      tryWheel(account, built, wheel, testsOf.get(wheel.sha256) ?? []),
    ),
  }));
  // A run that does not publish is held to this too, so that a pull request fails before the release would.
  const faults = builds.flatMap(({ built, trials }) =>
    built.job.optional ? [] : trials.flatMap(({ fault }) => fault ?? []),
  );
  const [fault, ...others] = new Set(faults);
  const more = others.length > 0 ? ` The code of ${count(others.length, 'more wheel')} was not run either.` : '';
  if (fault) return refusingVerdict('failed', fault + more, now);

  const verdict: Verdict = { status: 'passed', decidedAt: now.toISOString(), wheels: [], withheld: [] };
  if (!rightsOf(state).publish) return verdict;
  for (const { built, trials } of builds) {
    const { id, name, project, index } = built.job;
    const { keys } = account.of(built);
    if (trials.length === 0) {
      verdict.withheld.push({ filename: `${project ?? name}-*.whl`, reason: `The optional job ${id} built no wheel.` });
    }
    const isWhole = trials.every(({ withheld, fault }) => !withheld && !fault);
    for (const { wheel, evidence, fault, withheld: reason = fault } of trials) {
      if (reason) verdict.withheld.push({ filename: wheel.filename, reason });
      else {
        const buildKey = keys && buildKeyOf(keys, wheel, isWhole);
        verdict.wheels.push({ ...wheel, index, job: id, buildKey, testedBy: evidence.map(({ job }) => job), evidence });
      }
    }
    // An sdist goes with the wheels that were built from its files, and counts as tested by their tests.
    const sdist = account.result(built)?.outputs.wheels.find(isSdist);
    const beside = sdist && verdict.wheels.findLast(({ job, project }) => job === id && project === sdist.project);
    if (sdist && beside) {
      verdict.wheels.push({
        ...sdist,
        job: id,
        buildKey: keys && buildKeyOf(keys, sdist, isWhole),
        testedBy: beside.testedBy,
      });
    }
  }
  const merged = state.jobs.find(({ job }) => job.id === MERGED_FIXTURES && state.graph.channel.fixtures);
  return { ...verdict, fixtures: merged?.outputs?.fixture };
}

/** How one wheel fared in the tests that decide whether it is published. */
interface Trial {
  readonly wheel: WheelInfo;
  readonly evidence: WheelEvidence[];
  /** Why it is not published, although the run may pass. */
  readonly withheld?: string;
  /** Its tests passed without running its code, and nothing allows that. */
  readonly fault?: string;
}

function tryWheel(account: RunAccount, built: JobState, wheel: WheelInfo, tests: readonly JobState[]): Trial {
  const evidence = tests.map((test) => seenBy(account, test, wheel));
  const withheld = whyWithheld(built, tests);
  const isJudged = !withheld && built.job.wheel?.hasAllItsTests && !mayBeForeign(account, built, wheel);
  const shortfall = isJudged ? shortfallAmong(account.state, wheel, tests, evidence) : undefined;
  if (!shortfall) return { wheel, evidence, withheld };
  const { code, message } = shortfall;
  const codes = code === 'extension-untested' ? [code, 'extension-not-loaded'] : [code];
  const isAllowedBy = ({ job }: JobState): boolean => job.allow.some((item) => codes.includes(item));
  // That a linter is allowed not to import the wheel says nothing of the test that should have.
  const counting = tests.filter((_, at) => code === 'never-imported' || evidence[at]?.use?.imported);
  if (!isAllowedBy(built) && !counting.every(isAllowedBy)) {
    const jobs = firstOf([...new Set(counting.map(({ job }) => job.name))], MOST_NAMED);
    const remedy = `Add a test that does. To publish it untested, write allow: [${code}] in ${jobs}.`;
    return { wheel, evidence, fault: `${message} ${remedy}` };
  }
  return { wheel, evidence: evidence.map((seen) => ({ ...seen, accepted: [...(seen.accepted ?? []), shortfall] })) };
}

/** What none of a wheel's tests showed. One is enough, since a job may install a wheel that it has no use for. */
function shortfallAmong(
  { graph }: RunState,
  { filename, audit }: WheelInfo,
  tests: readonly JobState[],
  evidence: readonly WheelEvidence[],
): Accepted | undefined {
  const isGpuCode = audit?.kernels !== undefined || audit?.driverCuda !== undefined;
  const shortfalls = evidence.map(({ use }, at) => {
    const shortfall = use && shortfallOf(use);
    if (!graph.cpuOnly) return shortfall;
    // Under --cpu, a GPU test is expected to skip whatever would have loaded the kernels.
    const wasSkipped = shortfall === 'extension-untested' && isGpuCode && tests[at]?.machine.gpus;
    return use?.lackedDriver || wasSkipped ? undefined : shortfall;
  });
  if (shortfalls.includes(undefined)) return undefined;
  if (!shortfalls.includes('extension-untested')) {
    return { code: 'never-imported', message: `No test imported ${filename}.` };
  }
  const files = firstOf(evidence[0]?.use?.neverLoaded ?? [], MOST_NAMED);
  return { code: 'extension-untested', message: `No test loaded an extension module of ${filename} (${files}).` };
}

/**
 * Whether a wheel is a dependency that its job downloaded, which nobody need test. Wheels that were taken from the
 * channel do not say, so there it is any wheel of a job that gave several projects, but for the job's `project`.
 */
function mayBeForeign(account: RunAccount, built: JobState, { filename, project }: WheelInfo): boolean {
  const { wheels = [], compiled } = account.result(built)?.outputs ?? {};
  if (compiled) return compiled.wheels.some((wheel) => wheel.foreign && wheel.filename === filename);
  return project !== built.job.project && wheels.some((wheel) => wheel.project !== project);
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
    const needed = test.job.needs.flatMap((id) => state.get(id).outputs?.wheels ?? []).map(({ sha256 }) => sha256);
    const decided = test.succeeded || installed.length > 0 ? installed : needed;
    for (const sha256 of new Set(decided)) remembered(tests, sha256, () => []).push(test);
  }
  return tests;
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
  const { gpu, gpuUse, wheelUse, accepted } = account.result(test) ?? {};
  const use = wheelUse?.find((use) => use.sha256 === sha256);
  return {
    job: test.job.id,
    gpu: gpu && { model: gpu.model, capability: gpu.capability ?? test.machine.gpus?.capability, driver: gpu.driver },
    gpuUsed: gpu && (gpuUse?.used ?? false),
    use: use && WheelUse.parse(use),
    accepted,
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

/** Why the groups of a plugin such as pytest-split leave tests unrun, if they do. */
function missingGroups(account: RunAccount): string | undefined {
  const { jobs, graph } = account.state;
  const ran = jobs.flatMap((current) =>
    (account.result(current)?.groups ?? []).map((group) => ({ ...group, job: current.job })),
  );
  // A job that runs several groups answers for them all. Jobs that each run one may be the parts of one suite.
  const suiteOf = ({ job, group, of }: (typeof ran)[number]): string =>
    ran.some((other) => other.job.name === job.name && other.group !== group) ? `${of} ${job.name}` : `${of}`;
  for (const same of graph.isWhole ? groupBy(ran, suiteOf).values() : []) {
    const groups = new Set(same.map(({ group }) => group));
    const [judged] = same.filter(({ job }) => !job.optional && !job.allow.includes('missing-shard'));
    if (!judged || groups.size >= judged.of) continue;
    return (
      `${judged.job.name} divides its tests into ${judged.of} groups, and only ${[...groups].sort((a, b) => a - b).join(', ')} ran. Give each group a ` +
      'cell, or write "shards" in place of the plugin. To leave tests out, write allow: [missing-shard].'
    );
  }
  return undefined;
}
