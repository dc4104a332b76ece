// What is wrong with the job, and whether a probe shows the same.

import { InputError } from '../../base/errors';
import { oneLine } from '../../base/text';
import type { Failure } from '../../records/codes';
import {
  type Benchmark,
  describeSlowdown,
  finderIn,
  type Gate,
  ownName,
  slowdownOf,
  slowest,
} from '../../records/speed';
import type { JobSummary, RunSummary } from '../../records/summary';
import { type Rounds, roundsOf } from './evidence';

/** Failures that say nothing of the job itself. */
const ACCIDENTS: readonly Failure['code'][] = ['infrastructure', 'stopped', 'budget'];

/** Failures that the tests which a probe leaves out, or which an older commit skips, would have prevented. */
const OF_TOO_FEW_TESTS: readonly Failure['code'][] = ['no-tests', 'gpu-unused', 'no-benchmarks'];

export interface Symptom {
  readonly job: JobSummary;
  readonly code: Failure['code'];
  /** The tests that show it, if they are known. */
  readonly tests?: string[];
  /** For a slowdown, the benchmark that has slowed most, and a gate that asks about that one alone. */
  readonly slowdown?: { readonly benchmark: Benchmark; readonly gate: Gate };
}

export interface Answer {
  readonly rounds: Rounds;
  /** What the probe measured, or why it is unusable. */
  readonly detail?: string;
}

/** Whether a job has something to bisect: it failed, or it passed only because its slowdown was accepted. */
export function hasSymptom({ kind, status, result }: JobSummary): boolean {
  return kind !== 'prepare' && (status === 'failed' || (result?.speed?.benchmarks.some(({ slow }) => slow) ?? false));
}

export function symptomOf(run: RunSummary, job: JobSummary): Symptom {
  const refuse = (why: string) => new InputError(`There is nothing to bisect: in run ${run.id}, ${job.id} ${why}`);
  if (job.kind === 'prepare') throw refuse('only fetches what the other jobs use. Read its log.');
  if (job.status === 'skipped') throw refuse(`was skipped. ${job.reason} Bisect the job that failed.`);
  if (!hasSymptom(job)) throw refuse('passed.');
  const code = job.failure?.code ?? 'slowdown';
  if (ACCIDENTS.includes(code) || code === 'unpublishable')
    throw refuse(`failed by no fault of its own. ${job.reason}`);

  const { speed, tests } = job.result ?? {};
  const [benchmark] = slowest(speed?.benchmarks ?? []);
  if (code !== 'slowdown' || !speed?.baseline || !benchmark?.baseline) {
    const failed = code === 'tests-failed' ? tests?.failures.map(({ name }) => name) : undefined;
    return { job, code, tests: failed?.length ? failed : undefined };
  }
  const { name, file, baseline: seconds, since = speed.baseline } = benchmark;
  const baseline = { ...since, hardware: speed.hardware, benchmarks: [{ name, file, seconds }] };
  // Halfway between the two times, noise is least likely to put a probe on the wrong side.
  const gate = { maxSlowdown: Math.round(slowdownOf(benchmark) * 5) / 10, baselines: [baseline] };
  return {
    job,
    code,
    tests: name.includes('.py::') ? [testNameOf(ownName(benchmark))] : undefined,
    slowdown: { benchmark, gate },
  };
}

/** pytest-benchmark names a benchmark by its test's node id. A result names that test as JUnit does. */
function testNameOf(nodeId: string): string {
  return nodeId.replace(/^[^[]*/, (address) => address.replace('.py::', '.').replace(/\/|::/g, '.'));
}

/** Whether the description at the run's commit could not be run, or lacks what the run was asked for. */
function wasRefused({ description }: RunSummary): boolean {
  return description !== undefined && description.hash === undefined;
}

/** Why a probe that has ended gave no answer, so that it has to be run again. */
export function accidentOf(run: RunSummary): string | undefined {
  const { jobs, probe, status, reason } = run;
  if (wasRefused(run)) return undefined;
  const accident = jobs.find(({ failure }) => failure && ACCIDENTS.includes(failure.code));
  if (accident) return `${accident.id}: ${accident.reason}`;
  const hasAnswer = jobs.some(({ id, status }) => status === 'failed' || (id === probe?.job && status === 'passed'));
  return hasAnswer && (status === 'passed' || status === 'failed') ? undefined : (reason ?? `The run ${status}.`);
}

/** Whether running the command again shows if the job would have failed. A second build would find the first one's work. */
export function isRepeatable({ job, code }: Symptom): boolean {
  return job.kind !== 'wheel' && ['command', 'tests-failed', 'hidden-failure'].includes(code);
}

/** A probe fails only if it fails as the job did. Any other failure may hide the one that is looked for. */
export function answerOf({ job: original, code, tests, slowdown }: Symptom, probe: RunSummary): Answer {
  if (wasRefused(probe)) return unusable(probe.reason ?? '');
  const job = probe.jobs.find(({ id }) => id === original.id);
  const { failed = 0, failures = [], passed = 0, skipped = 0 } = job?.result?.tests ?? {};
  const lacksTests = code === 'tests-failed' && OF_TOO_FEW_TESTS.some((other) => other === job?.failure?.code);
  if (job && lacksTests && failed === 0 && passed + skipped > 0) {
    return {
      rounds: roundsOf('passes', job.result?.repeats),
      detail: passed === 0 ? 'The tests were skipped.' : undefined,
    };
  }
  if (!job || (job.status !== 'passed' && job.failure?.code !== code)) {
    const failed = job?.failure ? job : probe.jobs.find(({ failure }) => failure);
    return unusable(`${failed?.id} failed: ${failed?.reason}`);
  }
  const outcome = job.status === 'passed' ? 'passes' : 'fails';
  if (slowdown) {
    const { name } = slowdown.benchmark;
    const { benchmarks, hardware } = job.result?.speed ?? {};
    const measured = finderIn(benchmarks)(slowdown.benchmark);
    if (measured?.baseline) return { rounds: [outcome], detail: describeSlowdown(measured) };
    return unusable(measured ? `It ran on other hardware, ${hardware}.` : `It did not measure ${name}.`);
  }
  const areAllNamed = failed > 0 && failed === failures.length;
  const areOthers = tests && areAllNamed && !failures.some(({ name }) => tests.includes(name));
  return outcome === 'fails' && areOthers
    ? unusable(`Other tests failed: ${job.reason}`)
    : { rounds: roundsOf(outcome, job.result?.repeats) };
}

const unusable = (why: string): Answer => ({ rounds: ['unusable'], detail: oneLine(why, 300) });

/** Whether the cell's last results suggest chance: it has passed on a retry, or has twice gone from red to green. */
export function hasFlaked({ job: { history = [] } }: Symptom): boolean {
  const statuses = history.map(({ status }) => status).filter((status) => status !== 'lost');
  const recoveries = statuses.filter((status, at) => status === 'passed' && statuses[at - 1] === 'failed');
  return statuses.includes('flaky') || recoveries.length >= 2;
}

/** Whether a probe left some of the job's tests out. Only pytest does. */
export function ranFewerTests({ job }: Symptom, probe: RunSummary): boolean {
  const total = ({ result }: Partial<JobSummary> = {}): number =>
    (result?.tests?.passed ?? 0) + (result?.tests?.failed ?? 0) + (result?.tests?.skipped ?? 0);
  return total(probe.jobs.find(({ id }) => id === job.id)) < total(job);
}
