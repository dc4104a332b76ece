import { hasErrors, type Validation } from '../../base/errors';
import type { Value, ValueMap } from '../../base/values';
import { repr } from '../python/values';
import { Context, checkSize, refusal } from '../validation';
import { ProfilerConfigParser } from './parser';
import type { SectionName, TrainingStep } from './section';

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
