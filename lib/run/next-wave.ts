import { mapConcurrently } from '../base/concurrency';
import { REQUESTS_AT_ONCE } from './context';
import type { Lookups } from './lookups';
import { nextStep } from './next-step';
import type { Decision, JobTask, Prepared, Wave } from './records';
import { refuseBudget, refuseWheels } from './refusals';
import type { JobState, RunState } from './state';
import { prepareTask } from './tasks';
import { billedMinutes, gpuMinutesLeft } from './usage';

/** Keeps the payload of the state machine, and the history that one wave adds to it, small. */
export const MAX_WAVE = 100;

/**
 * The brain: which jobs end without running, and which run next. It follows from the plan, the results so far and
 * the lookups alone, and changes nothing but `state`, into which it enters its decisions.
 */
export async function nextWave(state: RunState, lookups: Lookups, room = MAX_WAVE): Promise<Omit<Wave, 'results'>> {
  if (state.prepare.status === 'waiting') return { decisions: [], tasks: [prepareTask(state)] };
  const { prepared } = state;
  if (prepared) return new WaveDraft(state, lookups, prepared, room).fill();
  const reason = 'The sources and images could not be prepared.';
  return { decisions: state.jobs.map(({ ordinal }) => ({ ordinal, status: 'skipped', reason })), tasks: [] };
}

class WaveDraft {
  private readonly decisions: Decision[] = [];
  private readonly tasks: JobTask[] = [];
  private readonly considered = new Set<JobState>();
  private readonly gpuMinutes: number;
  private reservedMinutes = 0;

  constructor(
    private readonly state: RunState,
    private readonly lookups: Lookups,
    private readonly prepared: Prepared,
    private readonly room: number,
  ) {
    this.gpuMinutes = gpuMinutesLeft(state);
  }

  async fill(): Promise<Omit<Wave, 'results'>> {
    const { state } = this;
    // Backwards, so that of the jobs that clash on a file name the first keeps it.
    for (const { task } of state.lastWave.toReversed()) if (task.kind === 'wheel') await this.vet(state.get(task.id));

    // A job that ends without running makes others ready, so this goes round until the wave is full or none is left.
    for (let ready = this.ready(); ready.length > 0 && !this.full; ready = this.ready()) {
      const steps = await mapConcurrently(ready.slice(0, MAX_WAVE), REQUESTS_AT_ONCE, async (job) => ({
        job,
        step: await nextStep(state, job, this.prepared, this.lookups),
      }));
      for (const { job, step } of steps) {
        this.considered.add(job);
        if ('task' in step) this.admit(step.task);
        else {
          this.decide(step.decision);
          await this.vet(job);
        }
      }
    }
    return { decisions: this.decisions, tasks: this.tasks };
  }

  private get full(): boolean {
    return this.tasks.length >= Math.max(1, Math.min(MAX_WAVE, this.room));
  }

  /** Tests wait for every wheel, so that whatever is wrong with any of them is known before GPU time is spent. */
  private ready(): JobState[] {
    const { state } = this;
    const building = state.jobs.some(({ job, settled }) => job.kind === 'wheel' && !settled);
    return state.jobs.filter(
      (current) =>
        current.status === 'waiting' &&
        !this.considered.has(current) &&
        !(building && current.job.kind === 'test') &&
        current.job.needs.every((id) => state.get(id).settled),
    );
  }

  /** A task that does not fit beside the others stays waiting; one that could never fit fails. */
  private admit(task: JobTask): void {
    const { ordinal } = task;
    const minutes = task.gpu ? billedMinutes(task.timeoutSeconds) : 0;
    const overBudget = refuseBudget(task, this.gpuMinutes);
    if (this.room < 1) {
      const message = "The execution's history is nearly full. Run again: the jobs that passed are cached.";
      this.decide({ ordinal, status: 'failed', failure: { code: 'infrastructure', message } });
    } else if (overBudget) {
      // A retry that cannot be paid for must not hide why the job failed.
      const last = this.state.get(task.id).failure;
      const failure = last
        ? { ...last, message: `${last.message} It was not retried. ${overBudget.message}` }
        : overBudget;
      this.decide({ ordinal, status: 'failed', failure });
    } else if (!this.full && (!task.gpu || this.reservedMinutes + minutes <= this.gpuMinutes)) {
      this.reservedMinutes += minutes;
      this.tasks.push(task);
    }
  }

  private async vet(job: JobState): Promise<void> {
    const failure = job.succeeded ? await refuseWheels(this.state, job, this.lookups) : undefined;
    if (failure) this.decide({ ordinal: job.ordinal, status: 'failed', failure });
  }

  private decide(decision: Decision): void {
    this.decisions.push(decision);
    this.state.decide(decision);
  }
}
