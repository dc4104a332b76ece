import { remembered } from '../../base/collections';
import { type Diagnostic, hasErrors, type Validation } from '../../base/errors';
import type { Value, ValueMap } from '../../base/values';
import { repr } from '../python/values';
import { Context, checkSize, refusal } from '../validation';
import { type ProfilerConfig, readConfig, usesModelParallel } from './config';
import { Rejection, Report, readDocument } from './document';
import { type SectionName, type TrainingStep, Window } from './section';

/**
 * What smdebug would make of a `profilerconfig.json`, and what is wrong with it. `context` is
 * `{now, currentStep, env}`, by default this moment, step 0 and no variables.
 */
export function validateProfiler(text: string, context?: unknown): Validation<Value> {
  try {
    checkSize(text);
    const machine = new Context(context);
    const step = machine.has('currentStep', '*') ? '*' : (machine.integer('currentStep') ?? 0n);
    const now = machine.number('now') ?? Date.now() / 1000;
    const parser = new ProfilerConfigParser(machine.env());
    parser.load(text);
    const { diagnostics } = parser;
    return { valid: !hasErrors(diagnostics), diagnostics, effective: spellNonFinite(effective(parser, step, now)) };
  } catch (error) {
    return refusal(error, object({ enabled: false, status: 'INVALID_CONFIG' }));
  }
}

function effective(parser: ProfilerConfigParser, step: TrainingStep, now: number): Value {
  const { config } = parser;
  if (config.status !== 'PROFILER_ENABLED') return object({ enabled: false, status: config.status });
  const { localPath, maxFileSizeBytes, closeIntervalSeconds, fileOpenFail } = config.general;
  const section = (name: SectionName): Value => {
    const { enabled, range, options } = config.sections[name];
    return object({ enabled, range: object({ ...range }), ...options, canStart: parser.canStart(name, step, now) });
  };
  return object({
    enabled: true,
    status: config.status,
    flags: [...parser.flags],
    localPath,
    rotation: object({ maxFileSizeBytes, closeIntervalSeconds }),
    thresholds: object({ fileOpenFail }),
    detailed: section('detailed'),
    dataloader: section('dataloader'),
    python: section('python'),
    smdataparallel: section('smdataparallel'),
  });
}

function object(members: Record<string, Value>): ValueMap {
  return new Map(Object.entries(members));
}

/** JSON has no infinity and no NaN, so they are given as Python spells them. */
function spellNonFinite(value: Value): Value {
  if (Array.isArray(value)) return value.map(spellNonFinite);
  if (value instanceof Map) return new Map(Array.from(value, ([key, member]) => [key, spellNonFinite(member)]));
  return typeof value === 'number' && !Number.isFinite(value) ? repr(value) : value;
}

/** smdebug's parser over the life of a training process, which reads the file again at every step. */
export class ProfilerConfigParser {
  config: ProfilerConfig = { status: 'CONFIG_NOT_FOUND' };
  /** What smdebug logs beside the status, sorted. */
  flags: readonly string[] = [];
  diagnostics: readonly Diagnostic[] = [];

  private readonly isModelParallel: boolean;
  private readonly windows = new Map<SectionName, Window>();
  private document?: Value;
  private logged: readonly string[] = [];

  constructor(env: Readonly<Record<string, string | undefined>> = {}) {
    this.isModelParallel = usesModelParallel(env.SM_HPS);
  }

  /**
   * Takes the file's text, or undefined if there is no file. Gives the status and flags that are new since the last
   * load.
   */
  load(text: string | undefined): string[] {
    const report = new Report();
    try {
      const root = text === undefined ? undefined : readDocument(text);
      if (root && this.document !== undefined && areEqual(root.value, this.document)) return [];
      this.config = root ? readConfig(root, this.isModelParallel, report) : { status: 'CONFIG_NOT_FOUND' };
      this.document = root?.value;
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      report.flags.clear();
      report.error(error.code, error.place, error.message);
      this.config = { status: 'INVALID_CONFIG' };
      this.document = undefined;
    }
    this.windows.clear();
    this.flags = [...report.flags].sort();
    this.diagnostics = report.diagnostics;
    const before = this.logged;
    this.logged = [this.config.status, ...this.flags];
    return this.logged.filter((entry) => !before.includes(entry));
  }

  /** Whether a section profiles at this step and time, in seconds since the epoch. */
  canStart(name: SectionName, step: TrainingStep | number, now: number): boolean {
    if (this.config.status !== 'PROFILER_ENABLED') return false;
    const { enabled, range } = this.config.sections[name];
    const window = remembered(this.windows, name, () => new Window(range));
    return enabled && window.canStart(step === '*' ? step : BigInt(step), now);
  }
}

/** Python's `==`: the order of keys does not count, and `1`, `1.0` and `True` are one value. */
function areEqual(left: Value | undefined, right: Value | undefined): boolean {
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => areEqual(item, right[index]));
  }
  if (left instanceof Map && right instanceof Map) {
    return left.size === right.size && [...left].every(([key, member]) => areEqual(member, right.get(key)));
  }
  return exact(left) === exact(right);
}

function exact(value: Value | undefined): Value | undefined {
  return typeof value === 'boolean' || (typeof value === 'number' && Number.isInteger(value)) ? BigInt(value) : value;
}
