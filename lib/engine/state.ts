import { withNeeds } from '../base/collections';
import { CodedError } from '../base/errors';
import { isCatalogued, type Machine } from '../config/machine';
import type { Failure } from '../records/codes';
import { type SealedAddress, sealed } from '../records/layout';
import type { Graph, JobNode, RunPlan } from '../records/plan';
import type { Claim, Decision, JobProgress, Progress } from '../records/progress';
import type { Frozen, Outputs, Prepared } from '../records/result';
import type { JobSummary } from '../records/summary';

/** The job that every run begins with. It is scheduled like any other, and all others wait for it. */
type PrepareNode = Pick<
  JobNode,
  'id' | 'name' | 'matrix' | 'needs' | 'machine' | 'timeoutSeconds' | 'optional' | 'retries'
> & {
  readonly kind: 'prepare';
};

export type AnyJob = JobNode | PrepareNode;

/** What has happened to one job so far. */
export class JobState<Definition extends AnyJob = JobNode> {
  constructor(
    readonly ordinal: number,
    readonly job: Definition,
    readonly progress: JobProgress,
    /** How many of its claims were made under an earlier plan of the run. */
    private readonly earlierClaims = 0,
  ) {
    if (earlierClaims > 0 && progress.claims.length === earlierClaims) progress.handover = undefined;
  }

  /** The machine of the job's latest or next attempt. It is a spot machine only while the job can afford to lose it. */
  get machine(): Machine {
    const { machine } = this.job;
    return machine.spot && !mayUseSpot(this.attempts) ? { ...machine, spot: false } : machine;
  }

  get status(): JobSummary['status'] {
    const { decision, claims } = this.progress;
    if (decision) return decision.status;
    if (this.running) return 'running';
    const last = this.attempts.at(-1)?.ending;
    if (!last || claims.at(-1)?.ending?.turnedAway) return 'waiting';
    if (!last.failure) return 'passed';
    return mayRetry(this.attempts, this.job.retries) ? 'waiting' : 'failed';
  }

  get settled(): boolean {
    return !['waiting', 'running'].includes(this.status);
  }

  get succeeded(): boolean {
    return ['passed', 'cached'].includes(this.status);
  }

  /** The attempts that count: not those that a full machine turned away. */
  get attempts(): Claim[] {
    return this.progress.claims.slice(this.earlierClaims).filter(({ ending }) => !ending?.turnedAway);
  }

  /** The attempt that has been claimed and has not ended. */
  get running(): Claim | undefined {
    const last = this.progress.claims.at(-1);
    return last?.ending ? undefined : last;
  }

  get nextAttempt(): number {
    return this.progress.claims.length + 1;
  }

  /** What the job made, if it succeeded and is not a test. */
  get outputs(): Outputs | undefined {
    return this.progress.handover?.outputs;
  }

  decide(decision: Decision): void {
    this.progress.decision = decision;
    this.progress.queued = undefined;
  }

  fail(failure: Failure): void {
    this.decide({ status: 'failed', failure });
  }
}

export class RunState {
  readonly prepare: JobState<PrepareNode>;
  /** The jobs of the description that take part. */
  readonly jobs: readonly JobState[];
  /** `prepare` and those, by ordinal. */
  readonly all: readonly JobState<AnyJob>[];
  private readonly byId: ReadonlyMap<string, JobState>;

  /** Changes to the state are made in `progress`. */
  constructor(
    readonly plan: RunPlan,
    readonly progress: Progress = { jobs: [], lanes: [], places: [] },
  ) {
    const stateOf = <Definition extends AnyJob>(job: Definition, ordinal: number): JobState<Definition> => {
      progress.jobs[ordinal] ??= { claims: [] };
      return new JobState(ordinal, job, progress.jobs[ordinal], ordinal === 0 ? plan.graph.earlierAttempts : 0);
    };
    const { id, kind, machine, timeoutSeconds } = plan.graph.prepare;
    this.prepare = stateOf(
      { id, name: id, kind, machine, timeoutSeconds, matrix: {}, needs: [], optional: false, retries: 0 },
      0,
    );
    this.jobs = plan.graph.jobs.map((job, index) => stateOf(job, index + 1));
    this.all = [this.prepare, ...this.jobs];
    // A cell that has shards is known by its first.
    const cells = this.jobs.flatMap((state) =>
      state.job.shard?.number === 1 ? [[state.job.shard.of, state] as const] : [],
    );
    this.byId = new Map([...cells, ...this.jobs.map((state) => [state.job.id, state] as const)]);
  }

  get graph(): Graph {
    return this.plan.graph;
  }

  get prepared(): Prepared | undefined {
    return this.prepare.outputs?.prepared;
  }

  get wheelJobs(): JobState[] {
    return this.jobs.filter(({ job }) => job.kind === 'wheel');
  }

  get(id: string): JobState {
    const state = this.byId.get(id);
    if (!state) throw new CodedError('bad-record', `Run ${this.plan.id} has no job ${id}.`);
    return state;
  }

  /** These jobs and all that they need. */
  upstreamOf(jobs: readonly JobState[]): JobState[] {
    return [...withNeeds(jobs, ({ job }) => job.needs.map((id) => this.get(id)))];
  }

  addressOf({ ordinal }: JobState<AnyJob>, attempt: number): SealedAddress {
    return sealed({ runId: this.plan.id, ordinal, attempt }, this.plan.seal);
  }

  /** Keeps the outputs of a job that succeeded, for later jobs and the channel. Neither takes anything from a test. */
  handOver(current: JobState<AnyJob>, { result, keys }: Frozen): void {
    if (!current.succeeded) return;
    if (current.job.kind !== 'test') current.progress.handover = { outputs: result.outputs, keys };
    else if (result.share) current.progress.share = { ...result.share, tests: result.tests };
  }

  /**
   * Whether a job must find a GPU. Under `--cpu` none has to. Nor does a local job that names a fleet, on a computer
   * with no GPU: nothing says there whether the fleet has any.
   */
  usesGpu({ machine }: JobState<AnyJob>): boolean {
    if (!machine.gpus || this.graph.cpuOnly) return false;
    const isLocalFleet = machine.backend === 'local' && !isCatalogued(machine);
    return !(isLocalFleet && this.prepared && this.prepared.host.gpu === undefined);
  }

  /** Whether some job that is meant to have a GPU does without one. */
  get cpuOnly(): boolean {
    return this.jobs.some((job) => job.machine.gpus && !this.usesGpu(job));
  }
}

export function isPrepare(state: JobState<AnyJob>): state is JobState<PrepareNode> {
  return state.job.kind === 'prepare';
}

/** How many attempts a job may lose to its machine, a registry or the store, before that uses up its `retries`. */
const FREE_ATTEMPTS = 2;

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

/** Whether a job whose attempts have all failed gets another. */
function mayRetry(attempts: readonly Claim[], retries: number): boolean {
  const last = attempts.at(-1)?.ending;
  const slow = attempts.filter(({ ending }) => ending?.failure === 'slowdown').length;
  // A slowdown counts only once a second attempt has confirmed it, and that attempt is free too.
  if (last?.failure === 'slowdown') return slow === 1;
  if (!last?.failure || last.final || !RETRIED.includes(last.failure)) return false;
  return attempts.length - slow - Math.min(countLost(attempts), FREE_ATTEMPTS) <= retries;
}

/** Whether a job can still afford a spot machine: if AWS took it back, that would cost none of the job's `retries`. */
function mayUseSpot(attempts: readonly Claim[]): boolean {
  return countLost(attempts) < FREE_ATTEMPTS && !attempts.some(({ ending }) => ending?.noSpot);
}

function countLost(attempts: readonly Claim[]): number {
  return attempts.filter(({ ending }) => ending?.failure === 'infrastructure').length;
}
