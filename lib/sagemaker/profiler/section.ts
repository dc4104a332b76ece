import { quote } from '../../base/text';
import { kindOf, type Value } from '../../base/values';
import { regexProblem } from '../python/regex';
import { parsePythonFloat, parsePythonInt, repr, str } from '../python/values';
import { type Field, type Place, Rejection, type Report } from './document';

export interface Section {
  readonly enabled: boolean;
  readonly range: Range;
  /** What only this kind of section has, such as `metricsRegex`. */
  readonly options: Readonly<Record<string, Value>>;
}

type Fields = Partial<Record<string, Field>>;

interface SectionKind {
  readonly key: string;
  readonly notDictFlag: string;
  readonly fieldFlag: string;
  readonly optionKeys: readonly string[];
  readOptions(fields: Fields, report: Report): Section['options'];
}

const RANGE_KEYS = ['StartStep', 'NumSteps', 'StartTimeInSecSinceEpoch', 'DurationInSeconds'];
const MISTAKES = new Map([
  ['duration', { code: 'P4', message: 'The SageMaker SDK writes Duration, but smdebug reads only DurationInSeconds.' }],
]);
const NO_OPTIONS = { optionKeys: [], readOptions: () => ({}) };

export const SECTIONS = {
  detailed: {
    key: 'DetailedProfilingConfig',
    notDictFlag: 'INVALID_DETAILED_PROFILING_CONFIG',
    fieldFlag: 'INVALID_DETAILED_CONFIG_FIELDS',
    ...NO_OPTIONS,
  },
  dataloader: {
    key: 'DataloaderProfilingConfig',
    notDictFlag: 'INVALID_DATALOADER_PROFILING_CONFIG',
    fieldFlag: 'INVALID_DATALOADER_CONFIG_FIELDS',
    optionKeys: ['MetricsRegex'],
    readOptions: readDataloaderOptions,
  },
  python: {
    key: 'PythonProfilingConfig',
    notDictFlag: 'INVALID_PYTHON_PROFILING_CONFIG',
    fieldFlag: 'INVALID_PYTHON_CONFIG_FIELDS',
    optionKeys: ['ProfilerName', 'cProfileTimer'],
    readOptions: readPythonOptions,
  },
  smdataparallel: {
    key: 'SMDataParallelProfilingConfig',
    notDictFlag: 'INVALID_SMDATAPARALLEL_PROFILING_CONFIG',
    fieldFlag: 'INVALID_SMDATAPARALLEL_PROFILING_CONFIG',
    ...NO_OPTIONS,
  },
} as const satisfies Record<string, SectionKind>;

export type SectionName = keyof typeof SECTIONS;

/** A fault that disables its own section and leaves the others running. */
class FieldError extends Error {
  constructor(
    readonly place: Place,
    message: string,
    readonly range = NO_RANGE,
  ) {
    super(message);
  }
}

export function readSection(kind: SectionKind, text: Field | undefined, report: Report): Section {
  const absent = { enabled: false, range: NO_RANGE, options: kind.readOptions({}, report) };
  if (!text) return absent;
  const section = text.literal();
  if (!(section.value instanceof Map)) {
    report.flags.add(kind.notDictFlag);
    report.error('P8', section, `A section must hold a dict, but this holds ${kindOf(section.value)}, so it is off.`);
    return absent;
  }
  if (section.value.size === 0) return absent;
  try {
    return readFields(kind, section, report);
  } catch (error) {
    if (!(error instanceof FieldError)) throw error;
    report.flags.add(kind.fieldFlag);
    report.error('P10', error.place, `${error.message}, so this section is off.`);
    const options = Object.fromEntries(Object.keys(absent.options).map((name) => [name, null]));
    return { enabled: false, range: error.range, options };
  }
}

function readFields(kind: SectionKind, section: Field, report: Report): Section {
  const fields = section.members([...RANGE_KEYS, ...kind.optionKeys], report, MISTAKES);
  const number = <T extends bigint | number>(
    field: Field | undefined,
    convert: (field: Field) => T | undefined,
    wanted: string,
  ): T | null => {
    if (!field) return null;
    const converted = convert(field);
    if (converted === undefined) throw new FieldError(field, `${quote(str(field.written))} is not ${wanted}`);
    warnIfOdd(field, converted, report);
    return converted;
  };
  const range: Range = {
    startStep: number(fields.StartStep, toInt, 'a whole number'),
    numSteps: number(fields.NumSteps, toInt, 'a whole number'),
    startTime: number(fields.StartTimeInSecSinceEpoch, toFloat, 'a number'),
    duration: number(fields.DurationInSeconds, toFloat, 'a number'),
  };
  if (hasSteps(range) && hasTimes(range))
    throw new FieldError(section, 'A section can say when to profile in steps or in seconds, but not in both', range);
  const options = kind.readOptions(fields, report);
  const reason = whyNeverOpens(range);
  if (reason) report.warn('P9', section, `This section never profiles: ${reason}.`);
  return { enabled: true, range, options };
}

function readDataloaderOptions({ MetricsRegex: field }: Fields, report: Report): Section['options'] {
  if (!field) return { metricsRegex: '.*' };
  const { value, written } = field;
  if (typeof value !== 'string') {
    throw new Rejection(
      'P13',
      field,
      `smdebug would crash on this value: it must be a string, but is ${kindOf(value)}.`,
    );
  }
  if (capitalEscapes(str(written)) > capitalEscapes(value)) {
    report.warn(
      'P1',
      field,
      `smdebug lower-cases this pattern to ${quote(value)}, which changes what its escapes mean.`,
    );
  }
  const problem = regexProblem(value);
  if (problem) throw new FieldError(field, `${quote(value)} is not a Python regular expression (${problem})`);
  return { metricsRegex: value };
}

function capitalEscapes(pattern: string): number {
  return pattern.match(/\\./gs)?.filter((pair) => pair !== pair.toLowerCase()).length ?? 0;
}

function readPythonOptions({ ProfilerName: name, cProfileTimer: timer }: Fields, report: Report): Section['options'] {
  const profilerName = oneOf(name, ['cprofile', 'pyinstrument']);
  if (profilerName === 'cprofile') {
    return { profilerName, cprofileTimer: oneOf(timer, ['total_time', 'cpu_time', 'off_cpu_time', 'default']) };
  }
  if (timer) report.warn('P11', timer, 'pyinstrument ignores cProfileTimer. Remove it, or use cprofile.');
  return { profilerName, cprofileTimer: null };
}

/** The first choice is the default. */
function oneOf(field: Field | undefined, choices: readonly [string, ...string[]]): string {
  if (!field) return choices[0];
  const choice = choices.find((candidate) => candidate === field.value);
  if (!choice) throw new FieldError(field, `${quote(str(field.written))} is not one of ${choices.join(', ')}`);
  return choice;
}

// Each conversion gives undefined where Python raises ValueError, which smdebug catches. Its other errors escape.

export function toFloat(field: Field): number | undefined {
  const { value } = field;
  if (typeof value === 'string') return parsePythonFloat(value);
  if (typeof value === 'object') throw crash(field, `it must be a number, but is ${kindOf(value)}`);
  if (typeof value === 'bigint' && !Number.isFinite(Number(value))) throw crash(field, 'it is too large for a float');
  return Number(value);
}

export function toInt(field: Field): bigint | undefined {
  const { value } = field;
  if (typeof value === 'string') return parsePythonInt(value);
  return typeof value === 'bigint' ? value : toFloatThenInt(field);
}

export function toFloatThenInt(field: Field): bigint | undefined {
  const float = toFloat(field);
  if (float === undefined || Number.isNaN(float)) return undefined;
  if (!Number.isFinite(float)) throw crash(field, 'it must be finite');
  return BigInt(Math.trunc(float));
}

/** Warns of a number that smdebug accepts, though its author can hardly have meant it. */
export function warnIfOdd(field: Field, number: bigint | number, report: Report): void {
  const { value } = field;
  const given = typeof value === 'string' ? parsePythonFloat(value) : value;
  const warn = (message: string): void => report.warn('P7', field, message);
  if (typeof value === 'boolean') warn(`A boolean counts as the number ${Number(value)}. Write a number.`);
  if (typeof number === 'number' && !Number.isFinite(number)) warn(`${repr(number)} is not a finite number.`);
  if (typeof number === 'bigint' && typeof given === 'number' && given % 1) {
    warn(`The fraction is cut off, which leaves ${number}. Write a whole number.`);
  }
  if (number < 0) warn('This number is negative.');
}

function crash(field: Field, why: string): Rejection {
  return new Rejection('P13', field, `smdebug would crash on this value: ${why}.`);
}

/** A section's range as parsed. A value counts as set unless it is null or zero. */
interface Range {
  readonly startStep: bigint | null;
  readonly numSteps: bigint | null;
  readonly startTime: number | null;
  readonly duration: number | null;
}

/** `*` is the time before the first step and after the last. */
export type TrainingStep = bigint | '*';

const NO_RANGE: Range = { startStep: null, numSteps: null, startTime: null, duration: null };

function isSet(value: bigint | number | null): boolean {
  return value !== null && Number(value) !== 0;
}

function hasSteps({ startStep, numSteps }: Range): boolean {
  return isSet(startStep) || isSet(numSteps);
}

function hasTimes({ startTime, duration }: Range): boolean {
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
function whyNeverOpens(range: Range): string | undefined {
  const { startStep, numSteps, duration } = range;
  const isEmpty = numSteps !== null && numSteps <= 0n;
  if (isEmpty && !hasTimes(range)) return `NumSteps is ${numSteps}. Make it 1 or more`;
  if (duration !== null && duration < 0) return 'DurationInSeconds is negative';
  if (hasSteps(range) || hasTimes(range)) return undefined;
  if (startStep === 0n) return 'a StartStep of 0 counts as not set. Add NumSteps';
  return 'it does not say when to. Give StartStep, NumSteps, StartTimeInSecSinceEpoch or DurationInSeconds';
}
