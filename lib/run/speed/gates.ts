// Gives a job with `maxSlowdown` its gate, and holds a cached pass to that too.
import { groupBy } from '../../base/collections';
import { Figures } from '../../channel';
import { readRecord } from '../../store';
import type { RunContext } from '../context';
import { workKeys } from '../keys';
import { Frozen, type JobResult, type RunPlan } from '../records';
import type { JobState, RunState } from '../state';
import { baselineOf } from './baseline';
import { type Judgement, judgeSpeed, SPEED_WARNINGS } from './judge';
import { PastFigures } from './past-figures';
import type { Gate } from './records';

export class Gates {
  private readonly past: PastFigures;

  constructor(
    private readonly context: RunContext,
    plan: RunPlan,
  ) {
    this.past = new PastFigures(context, plan);
  }

  /** The gate of a job's next attempt, if it has one. */
  async of(state: RunState, current: JobState): Promise<Gate | undefined> {
    const gate = await this.choose(state, current);
    const slow = current.attempts.findLast(({ ending }) => ending?.failure === 'slowdown');
    if (!gate || !slow) return gate;
    const frozen = await readRecord(this.context.work, workKeys.frozen(state.addressOf(current, slow.attempt)), Frozen);
    return { ...gate, earlier: frozen?.result.speed };
  }

  private async choose(state: RunState, current: JobState): Promise<Gate | undefined> {
    const { replay, acceptSlowdown } = state.plan;
    const { id, maxSlowdown } = current.job;
    // A probe asks one question, which today's releases must not change.
    if (replay?.probe) return replay.probe.job === id ? replay.probe.gate : undefined;
    if (maxSlowdown === undefined) return undefined;
    // Under --cpu, the benchmarks of a GPU job are expected to skip.
    if (current.machine.gpus && !state.usesGpu(current)) return { maxSlowdown, baselines: [], lacksGpu: true };
    const byHardware = groupBy(await this.past.of(id), ({ hardware }) => hardware);
    const baselines = [...byHardware.values()].flatMap((releases) => baselineOf(releases, maxSlowdown) ?? []);
    return { maxSlowdown, baselines, accepted: acceptSlowdown };
  }
}

/**
 * A cached pass as this run's gate sees it, since it may have had another baseline, or been accepted. Undefined if it
 * would fail, so that the job is measured again.
 */
export function judgeAgain(pass: JobResult, gate: Gate | undefined): JobResult | undefined {
  if (!gate && !pass.speed) return pass;
  const figures = pass.speed && Figures.parse(pass.speed);
  const { speed, failure, warnings }: Judgement = gate ? judgeSpeed(figures, gate) : { speed: figures, warnings: [] };
  const others = (pass.warnings ?? []).filter(({ code }) => !SPEED_WARNINGS.some((own) => own === code));
  return failure ? undefined : { ...pass, speed, warnings: [...others, ...warnings] };
}
