// Carries out a search with real runs. Whoever drives it says how a run is started, here or on a stack.

import { sum } from '../../base/collections';
import { CodedError } from '../../base/errors';
import { sha256 } from '../../base/hash';
import { gpuMinutesOf } from '../../engine/lanes';
import { RunState } from '../../engine/state';
import { readPlan } from '../../plan/runs';
import type { RunInput } from '../../records/input';
import type { RunContext } from '../../records/layout';
import type { RunPlan } from '../../records/plan';
import type { JobSummary, RunSummary } from '../../records/summary';
import { partsOf } from '../../records/summary';
import { repeatedInput } from '../repeat';
import { Evidence } from './evidence';
import { ampleProbes, type Discovery, type Proof, type Question, search, usualProbes } from './search';
import { type Candidate, candidatesOf, findSpan, inputOfMix, type Span } from './span';
import type { Lead } from './suspects';
import {
  type Answer,
  accidentOf,
  answerOf,
  hasFlaked,
  isRepeatable,
  ranFewerTests,
  type Symptom,
  symptomOf,
} from './symptom';

export interface BisectOptions {
  readonly good?: readonly string[];
  /** The job is known to pass or fail by chance. */
  readonly flaky?: boolean;
  readonly maxProbes?: number;
  readonly maxGpuMinutes?: number;
}

export interface Probe extends Question {
  /** From 1. */
  readonly number: number;
  /** The same whenever this bisection asks this question for this time, so an earlier run with it has the answer. */
  readonly tag: string;
  readonly input: RunInput;
}

export interface Prober {
  /** Gives the probe's run once it has ended, or undefined if the user has interrupted the bisection. */
  run(probe: Probe): Promise<RunSummary | undefined>;
  onAnswer(probe: Probe, answer: Answer, run: RunSummary): void;
}

export interface Conclusion {
  readonly status:
    | 'found'
    /** A change seems to be to blame, but the job's command ran too few times to rule out chance. */
    | 'unconfirmed'
    | 'inseparable'
    | 'flaky'
    | 'neither-passes'
    /** The failure does not come back as it was. */
    | 'not-reproduced'
    /** It comes back, but not through any change that the locks show. */
    | 'unrecorded'
    | 'capped'
    | 'interrupted';
  /** The culprits, or else what may still be to blame. */
  readonly candidates: readonly Candidate[];
  /** What confirms the culprits. */
  readonly proof?: Proof;
  /** The last probe's run and its answer. */
  readonly last?: { readonly run: RunSummary; readonly answer: Answer };
}

type Halt = { readonly status: 'capped' | 'interrupted'; readonly leads: readonly Lead[] };
type Ending = Discovery | Halt | { readonly status: 'unrecorded' };

export class Bisection {
  probes = 0;
  gpuMinutes = 0;
  readonly usualProbes: number;
  readonly maxProbes: number;
  /** What one probe takes if each of its GPU jobs runs to its timeout in every attempt. */
  readonly gpuMinutesEach: number;
  readonly maxGpuMinutes: number;
  private readonly timesAsked = new Map<string, number>();
  private readonly isFlaky: boolean;
  private last: Conclusion['last'];

  /** Runs nothing, and throws an `InputError` if there is nothing to bisect or nowhere to start. */
  static async open(context: RunContext, bad: RunSummary, job: JobSummary, options: BisectOptions): Promise<Bisection> {
    const symptom = symptomOf(bad, job);
    const plan = await readPlan(context.work, bad.id);
    const span = await findSpan(context, plan.graph, bad, symptom, options.good ?? []);
    return new Bisection(plan, symptom, span, options);
  }

  private constructor(
    readonly plan: RunPlan,
    readonly symptom: Symptom,
    readonly span: Span,
    { flaky = false, maxProbes, maxGpuMinutes = Number.POSITIVE_INFINITY }: BisectOptions,
  ) {
    this.isFlaky = flaky || hasFlaked(symptom);
    this.maxProbes = maxProbes ?? ampleProbes(span.suspects) * (flaky ? 3 : 1);
    this.usualProbes = Math.min(this.maxProbes, usualProbes(span.suspects));
    this.gpuMinutesEach = mostGpuMinutes(plan, symptom);
    this.maxGpuMinutes = Math.min(maxGpuMinutes, this.maxProbes * this.gpuMinutesEach);
  }

  async run(prober: Prober): Promise<Conclusion> {
    const finding = await this.find(prober);
    const candidates = 'leads' in finding ? candidatesOf(this.span, finding.leads) : [];
    const proof = 'proof' in finding ? finding.proof : undefined;
    return { status: statusOf(finding, candidates, this.symptom), candidates, proof, last: this.last };
  }

  private async find(prober: Prober): Promise<Ending> {
    const { symptom, span } = this;
    let { tests } = symptom;
    let evidence = new Evidence(span.suspects, this.isFlaky);
    let finding = await this.search(prober, evidence, tests);
    const isSurprise = finding.status === 'bad-end-passes' || finding.status === 'good-end-fails';
    // A test may pass, or fail, only after others have run.
    if (isSurprise && tests && this.last && ranFewerTests(symptom, this.last.run)) {
      tests = undefined;
      evidence = new Evidence(span.suspects, this.isFlaky);
      finding = await this.search(prober, evidence, tests);
    }
    if (finding.status !== 'bad-end-passes') return finding;

    // A package that could not be installed is in no lock, so every mix has its old version. Only the run itself has not.
    if (span.base !== span.bad && !['tests-failed', 'slowdown'].includes(symptom.code)) {
      const question = { purpose: 'own-lock', mix: [], rounds: 1, leads: [] } as const;
      const answer = await this.ask(prober, question, { refs: {}, replay: { run: span.bad.id } });
      if (typeof answer === 'string') return { status: answer, leads: [] };
      if (answer.rounds[0] !== 'passes') return { status: 'unrecorded' };
    }
    // The run failed where a probe has passed, so the fault may show only now and then.
    evidence.isDoubtful = true;
    return this.search(prober, evidence, tests);
  }

  private async search(prober: Prober, evidence: Evidence, tests: string[] | undefined): Promise<Discovery | Halt> {
    const asking = search(this.span.suspects, evidence);
    let step = asking.next();
    while (!step.done) {
      const answer = await this.ask(prober, step.value, inputOfMix(this.span, step.value.mix), tests);
      if (typeof answer === 'string') return { status: answer, leads: step.value.leads };
      step = asking.next(answer.rounds);
    }
    return step.value;
  }

  private async ask(
    prober: Prober,
    question: Question,
    { refs, replay }: ReturnType<typeof inputOfMix>,
    tests?: string[],
  ): Promise<Answer | Halt['status']> {
    const { plan, span, symptom } = this;
    const minutesLeft = this.maxGpuMinutes - this.gpuMinutes;
    if (this.probes >= this.maxProbes || minutesLeft < this.gpuMinutesEach) return 'capped';

    const job = symptom.job.id;
    const asked = JSON.stringify([span.bad.id, job, refs, replay, tests]);
    this.timesAsked.set(asked, (this.timesAsked.get(asked) ?? 0) + 1);
    const tag = sha256(`${asked} ${this.timesAsked.get(asked)}`).slice(0, 16);
    const { parameters, refs: badRefs, from } = repeatedInput(plan, span.bad);
    const rounds = question.rounds > 1 && isRepeatable(symptom) ? question.rounds : undefined;
    const input: RunInput = {
      parameters,
      from,
      channel: plan.graph.channel.name,
      refs: { ...badRefs, ...refs },
      only: job,
      replay: {
        ...replay,
        probe: { job, tests, rounds, tag, gate: symptom.slowdown?.gate, maxGpuMinutes: minutesLeft },
      },
    };
    const probe = { ...question, number: this.probes + 1, tag, input };
    const run = await prober.run(probe);
    if (!run) return 'interrupted';
    const accident = accidentOf(run);
    if (accident) {
      const advice = 'The same command carries on from here.';
      throw new CodedError('probe', `Probe ${probe.number}, run ${run.id}, gave no answer. ${accident} ${advice}`);
    }
    this.probes++;
    this.gpuMinutes += run.usage.gpuMinutes;
    const answer = answerOf(symptom, run);
    this.last = { run, answer };
    prober.onAnswer(probe, answer, run);
    return answer;
  }
}

function statusOf(ending: Ending, candidates: readonly Candidate[], symptom: Symptom): Conclusion['status'] {
  switch (ending.status) {
    case 'found':
      if (candidates.some(({ whole }) => whole === 'history')) return 'inseparable';
      // Builds and guards seldom go by chance, and the speed gate has confirmed each slowdown with a second attempt.
      return ending.proof.isFirm || !isRepeatable(symptom) ? 'found' : 'unconfirmed';
    case 'bad-end-passes':
    case 'inconsistent':
      return 'flaky';
    case 'bad-end-unusable':
      return 'not-reproduced';
    case 'good-end-fails':
    case 'good-end-unusable':
      return 'neither-passes';
    default:
      return ending.status;
  }
}

function mostGpuMinutes(plan: RunPlan, { job: probed, slowdown }: Symptom): number {
  const state = new RunState(plan);
  const minutes = sum(state.upstreamOf(partsOf(probed).map(({ id }) => state.get(id))), (current) => {
    const attempts = 1 + current.job.retries + (slowdown && current.job.id === probed.id ? 1 : 0);
    return attempts * gpuMinutesOf(state, current);
  });
  return Math.min(minutes, plan.graph.maxGpuMinutes ?? minutes);
}
