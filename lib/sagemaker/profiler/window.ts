/** A section's range as parsed. A value counts as set unless it is null or zero. */
export interface Range {
  readonly startStep: bigint | null;
  readonly numSteps: bigint | null;
  readonly startTime: number | null;
  readonly duration: number | null;
}

/** `*` is the time before the first step and after the last. */
export type TrainingStep = bigint | '*';

export const NO_RANGE: Range = { startStep: null, numSteps: null, startTime: null, duration: null };

function isSet(value: bigint | number | null): boolean {
  return value !== null && Number(value) !== 0;
}

export function hasSteps({ startStep, numSteps }: Range): boolean {
  return isSet(startStep) || isSet(numSteps);
}

export function hasTimes({ startTime, duration }: Range): boolean {
  return isSet(startTime) || isSet(duration);
}

/** Says when a section profiles. If its range has no start, the step or time of the first call becomes the start. */
export class Window {
  private startStep?: bigint;
  private endStep?: bigint;
  private startTime?: number;

  constructor(private readonly range: Range) {}

  canStart(step: TrainingStep, now: number): boolean {
    const { startStep, numSteps, startTime, duration } = this.range;
    if (hasSteps(this.range)) {
      if (step === '*') return true;
      this.startStep ??= startStep ?? step;
      return this.startStep <= step && step < this.startStep + (numSteps ?? 1n);
    }
    if (duration !== null && isSet(duration)) {
      this.startTime ??= startTime ?? now;
      return this.startTime <= now && now < this.startTime + duration;
    }
    const hasBegun = startTime !== null && isSet(startTime) && startTime <= now;
    // smdebug crashes on `*` here. `*` is not a step, so a window of one step cannot be fixed to it.
    if (!hasBegun || step === '*') return false;
    this.endStep ??= step + 1n;
    return step < this.endStep;
  }
}

/** Why a window can never open, and how to mend it. */
export function whyNeverOpens(range: Range): string | undefined {
  const { startStep, numSteps, duration } = range;
  const isEmpty = numSteps !== null && numSteps <= 0n;
  if (isEmpty && !hasTimes(range)) return `NumSteps is ${numSteps}. Make it 1 or more`;
  if (duration !== null && duration < 0) return 'DurationInSeconds is negative';
  if (hasSteps(range) || hasTimes(range)) return undefined;
  if (startStep === 0n) return 'a StartStep of 0 counts as not set. Add NumSteps';
  return 'it does not say when to. Give StartStep, NumSteps, StartTimeInSecSinceEpoch or DurationInSeconds';
}
