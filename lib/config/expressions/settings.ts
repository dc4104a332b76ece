import { InputError } from '../../base/errors';
import type { Value } from '../../base/values';
import { envText } from '../../sagemaker';
import { type JobSettings, rulesOf, SETTING_RULES, type Setting, withDefaults } from '../job-keys';
import type { Job, RunValues } from '../pipeline';
import { type Expression, parseTemplate } from './parse';
import { RunResolver } from './run-values';
import { fillText, fillValue, fixedValue, type Resolved, textsOf } from './template';

type LookUp = (expression: Expression) => Resolved;

/** A job's settings in one run. What cannot be resolved, or resolves to nonsense, is a `bad-expression` error. */
export async function resolveSettings(job: Job, run: RunValues): Promise<JobSettings> {
  const given = withDefaults(job.template.description, job.kind);
  const lookUp = await resolveAll(job, run);
  const settings = SETTING_RULES.flatMap(([key, { takes, becomes }]) => {
    if (given[key] === undefined) return [];
    const filled = takes ? fill(job, key, given[key], lookUp) : given[key];
    const value = becomes ? becomes.convert(filled as never) : filled;
    return value === undefined ? [] : [[key, value]];
  });
  return Object.fromEntries(settings);
}

/** The value of a key with its expressions replaced. It is text, or a list or a mapping of text. */
function fill(job: Job, key: Setting, given: unknown, lookUp: LookUp): unknown {
  const fillOne = (value: unknown): Value => {
    // Only a hyperparameter has a type for an expression to keep.
    if (key === 'hyperparameters') return fillValue(value as Value, lookUp);
    const text = fillText(String(value), (expression) => lookUp(expression).written) ?? '';
    const problem = text.includes('\0') ? 'The value holds a NUL character.' : rulesOf(key).format?.(text);
    if (problem) throw new InputError(`"${key}" of ${job.id}: ${problem}`, 'bad-expression');
    return text;
  };
  if (typeof given === 'string') return fillOne(given);
  if (Array.isArray(given)) return given.map(fillOne);
  return Object.fromEntries(Object.entries(given as object).map(([name, value]) => [name, fillOne(value)]));
}

async function resolveAll({ template }: Job, run: RunValues): Promise<LookUp> {
  const resolver = new RunResolver(template, run);
  const resolved = new Map<string, Resolved>();
  const texts = SETTING_RULES.flatMap(([key, { takes }]) => (takes ? [...textsOf(template.description, key)] : []));
  for (const part of texts.flatMap(([text]) => parseTemplate(text))) {
    if (typeof part === 'string' || part.kind === 'literal' || part.kind === 'matrix') continue;
    if (resolved.has(part.written)) continue;
    const value = await resolver.valueOf(part);
    resolved.set(part.written, { value, written: envText(value) });
  }
  return (expression) => {
    const value = fixedValue(expression, template.matrix) ?? resolved.get(expression.written);
    if (!value) throw new InputError(`${expression.written} has no value.`, 'bad-expression');
    return value;
  };
}
