import { remembered } from '../../base/collections';
import type { Diagnostic } from '../../base/errors';
import type { Value } from '../../base/values';
import { type ProfilerConfig, readConfig, usesModelParallel } from './config';
import { Rejection, Report, readDocument } from './document';
import { type SectionName, type TrainingStep, Window } from './section';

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
