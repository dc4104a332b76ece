import { CodedError } from '../base/errors';
import { computeSize } from '../config/compute';
import type { Job, Pipeline } from '../config/pipeline';
import type { Decision, Failure, JobResult, Prepared, RunPlan, Task, Wave } from './records';
import { asStandIn } from './select';
import type { JobSummary } from './summary';

export interface Attempt {
  readonly wave: number;
  readonly task: Task;
  result?: JobResult;
}

/** Failures that another attempt might not meet. */
const RETRIED: readonly Failure['code'][] = [
  'infrastructure',
  'timeout',
  'setup',
  'install',
  'command',
  'no-gpu',
  'gpu-unusable',
  'tests-failed',
];

/** What has happened to one job so far. */
export class JobState<Definition extends Job | undefined = Job> {
  readonly attempts: Attempt[] = [];
  decision?: Decision;

  constructor(
    readonly ordinal: number,
    readonly job: Definition,
  ) {}

  get status(): JobSummary['status'] {
    if (this.decision) return this.decision.status;
    const last = this.attempts.at(-1);
    if (!last) return 'waiting';
    if (!last.result) return 'running';
    if (!last.result.failure) return 'passed';
    const mayRetry = this.attempts.length <= (this.job?.retries ?? 0) && RETRIED.includes(last.result.failure.code);
    return mayRetry ? 'waiting' : 'failed';
  }

  get settled(): boolean {
    return this.status !== 'waiting' && this.status !== 'running';
  }

  get succeeded(): boolean {
    return this.status === 'passed' || this.status === 'cached';
  }

  get result(): JobResult | undefined {
    return this.decision?.result ?? this.attempts.at(-1)?.result;
  }

  get failure(): Failure | undefined {
    return this.decision?.failure ?? this.result?.failure;
  }

  get task(): Task | undefined {
    return this.attempts.at(-1)?.task;
  }

  get buildKey(): string | undefined {
    return (this.task?.kind === 'prepare' ? undefined : this.task?.keys.build) ?? this.decision?.keys?.build;
  }

  get image(): string | undefined {
    return (this.task?.kind === 'prepare' ? undefined : this.task?.settings.image) ?? this.decision?.image;
  }
}

/** A run as its waves tell it. It holds nothing that cannot be worked out again from the records. */
export class RunState {
  readonly prepare = new JobState(0, undefined);
  readonly jobs: readonly JobState[];
  private readonly byId: ReadonlyMap<string, JobState>;
  private latest: readonly Attempt[] = [];
  private waves = 0;

  constructor(
    readonly plan: RunPlan,
    readonly pipeline: Pipeline,
  ) {
    const planned = new Set(plan.jobs);
    this.jobs = pipeline.jobs
      .filter(({ id }) => planned.has(id))
      .map((job) => (plan.from ? asStandIn(job) : job))
      .map((job, index) => new JobState(index + 1, job));
    this.byId = new Map(this.jobs.map((state) => [state.job.id, state]));
  }

  /** The attempts of the newest wave. */
  get lastWave(): readonly Attempt[] {
    return this.latest;
  }

  get attempts(): Attempt[] {
    return [this.prepare, ...this.jobs].flatMap(({ attempts }) => attempts);
  }

  get prepared(): Prepared | undefined {
    return this.prepare.succeeded ? this.prepare.result?.outputs.prepared : undefined;
  }

  get(id: string): JobState {
    const state = this.byId.get(id);
    if (!state) throw new CodedError('bad-record', `Run ${this.plan.id} has no job ${id}.`);
    return state;
  }

  /** Whether the job's compute has a GPU, even if `--cpu` does without. */
  wantsGpu({ compute }: Job): boolean {
    return computeSize(compute)?.family === 'gpu' || this.plan.deployment.gpuFleets.includes(compute);
  }

  usesGpu(job: Job): boolean {
    return this.wantsGpu(job) && !this.plan.deployment.cpuOnly;
  }

  /** Whether some GPU job does without one. */
  get cpuOnly(): boolean {
    return this.plan.deployment.cpuOnly && this.jobs.some(({ job }) => this.wantsGpu(job));
  }

  apply({ results, decisions, tasks }: Wave): void {
    this.settle(results);
    for (const decision of decisions) this.decide(decision);
    this.latest = tasks.map((task) => ({ wave: this.waves, task }));
    for (const attempt of this.latest) this.at(attempt.task.ordinal).attempts.push(attempt);
    this.waves++;
  }

  /** Takes the results of the newest wave, in the order of its tasks. */
  settle(results: readonly (JobResult | undefined)[]): void {
    for (const [index, attempt] of this.latest.entries()) attempt.result = results[index];
  }

  decide(decision: Decision): void {
    const state = this.at(decision.ordinal);
    state.decision = { ...state.decision, ...decision };
  }

  private at(ordinal: number): JobState<Job | undefined> {
    const state = ordinal === 0 ? this.prepare : this.jobs[ordinal - 1];
    if (!state) throw new CodedError('bad-record', `Run ${this.plan.id} has no job number ${ordinal}.`);
    return state;
  }
}
