import * as z from 'zod';
import { memberOf, remembered } from '../../base/collections';
import { InputError } from '../../base/errors';
import { imageProblem } from '../../base/image-reference';
import { parseJson, writeJson } from '../../base/json';
import { quote } from '../../base/text';
import { kindOf, type Value } from '../../base/values';
import { convertParameter, envText, readJsonBytes, writableValue } from '../../sagemaker';
import { hint } from '../findings';
import {
  type JobDescription,
  type JobKey,
  type JobSettings,
  rulesOf,
  SETTING_RULES,
  type Setting,
  withDefaults,
} from '../job-keys';
import type { Job, JobTemplate, Pipeline, Resolved, RunValues } from '../pipeline';
import { type Expression, parseTemplate, type Selector } from './parse';
import { fillText, fillValue, fixedValue, itemsOf, textsOf } from './template';

type Templated = Pick<Job, 'id' | 'kind' | 'template'>;
type LookUp = (expression: Expression) => Resolved;

/** A job's settings in one run. What cannot be resolved, or resolves to nonsense, is a `bad-expression` error. */
export async function resolveSettings(job: Templated, run: RunValues): Promise<JobSettings> {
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
function fill(job: Templated, key: Setting, given: unknown, lookUp: LookUp): unknown {
  const fillOne = (value: unknown): Value => {
    // Only a hyperparameter has a type for an expression to keep.
    if (key === 'hyperparameters') return fillValue(value as Value, lookUp);
    const text = fillText(String(value), (expression) => lookUp(expression).written) ?? '';
    const problem = text.includes('\0') ? 'The value holds a NUL character.' : rulesOf(key).format?.(text);
    if (problem) throw new InputError(`"${key}" of ${job.id}: ${problem}`, 'bad-expression');
    return text;
  };
  if (typeof given === 'string') return fillOne(given);
  if (Array.isArray(given)) return given.flatMap((item) => itemsOf(item, job.template.matrix)).map(fillOne);
  return Object.fromEntries(Object.entries(given as object).map(([name, value]) => [name, fillOne(value)]));
}

async function resolveAll({ template }: Templated, run: RunValues): Promise<LookUp> {
  const resolver = new RunResolver(template, run);
  const resolved = new Map<string, Resolved>();
  const texts = SETTING_RULES.flatMap(([key, { takes }]) => (takes ? textsOf(template.description, key) : []));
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

export type RunExpression = Exclude<Expression, { kind: 'literal' | 'matrix' }>;

/** Resolves the expressions of one cell. It reads and parses each needed result once. */
class RunResolver {
  private readonly results = new Map<string, Promise<Value>>();

  constructor(
    private readonly template: JobTemplate,
    private readonly run: RunValues,
  ) {}

  /** Throws a `bad-expression` error that starts with the expression. */
  async valueOf(expression: RunExpression): Promise<Value> {
    try {
      return writableValue(await this.lookUp(expression), 'its value');
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(`${expression.written}: ${error.message}`, 'bad-expression');
    }
  }

  private async lookUp(expression: RunExpression): Promise<Value> {
    const { name } = expression;
    const { parameters, execution, commits } = this.run;
    switch (expression.kind) {
      case 'Parameters':
        return convertParameter(textOf(parameters, name), this.template.parameters.get(name)?.type ?? 'string');
      case 'Execution':
        return textOf(execution, name);
      case 'Sources':
        return textOf(commits, name);
      case 'Steps': {
        const id = this.template.results.get(name) ?? name;
        const result = await remembered(this.results, id, () => this.readResult(id));
        return expression.path.reduce((value: Value, selector) => select(value, selector, id), result);
      }
    }
  }

  private async readResult(id: string): Promise<Value> {
    const bytes = await this.run.readResult(id);
    if (!bytes) throw new InputError(`${id} wrote nothing to $RESULT_FILE.`);
    try {
      return readJsonBytes(bytes);
    } catch (error) {
      throw error instanceof InputError ? new InputError(`the result of ${id} is not JSON: ${error.message}.`) : error;
    }
  }
}

function textOf(texts: Readonly<Record<string, string>>, name: string): string {
  const text = memberOf(texts, name);
  if (text === undefined) throw new InputError('the run has no such value.');
  return text;
}

/** As in Python, a negative index counts from the end, and text can be indexed too. */
function select(value: Value, selector: Selector, id: string): Value {
  const missing = (what: string): never => {
    throw new InputError(`in the result of ${id}, ${what}`);
  };
  if (typeof selector === 'string') {
    if (!(value instanceof Map)) return missing(`${kindOf(value)} has no key ${quote(selector)}.`);
    const member = value.get(selector);
    return member !== undefined
      ? member
      : missing(`there is no key ${quote(selector)}. ${hint(selector, value.keys())}`);
  }
  const items = typeof value === 'string' ? [...value] : value;
  if (!Array.isArray(items)) return missing(`${kindOf(value)} has no item [${selector}].`);
  const item = items.at(Number(selector));
  return item !== undefined
    ? item
    : missing(`there is no item [${selector}]: there are ${items.length}, and the first is [0].`);
}

/** If a parameter's allowed values would give one cell more images than this, it is treated as having any value. */
const MAX_CHOICES = 100;

/** Text of a job as it stands before any job has run; undefined if it names more than the matrix and the parameters. */
export function resolveEarly(
  text: string,
  { template }: Job,
  parameters: Readonly<Record<string, string>>,
): string | undefined {
  const values = new Map(Object.entries(parameters));
  return fillText(text, (expression) =>
    expression.kind === 'Parameters' ? values.get(expression.name) : fixedValue(expression, template.matrix)?.written,
  );
}

/** Each text under a key, with the cell's matrix values filled in, and any other expression as it is written. */
export function cellTexts({ template: { description, matrix } }: Pick<Job, 'template'>, key: JobKey): string[] {
  return textsOf(description, key, matrix).map(
    ([text]) => fillText(text, (expression) => (fixedValue(expression, matrix) ?? expression).written) ?? text,
  );
}

/** A job's image as a run with these parameters names it, before its tag is pinned. */
export function resolveImage(job: Job, parameters: Readonly<Record<string, string>>): string | undefined {
  const written = job.template.description.image;
  if (written === undefined) return undefined;
  const image = resolveEarly(written, job, parameters);
  const problem = image === undefined ? 'It names a parameter that has no value.' : imageProblem(image);
  if (problem) throw new InputError(`The image of ${job.id}: ${problem}`, 'bad-expression');
  return image;
}

/** Every image that any run could pull, with `*` for a parameter that may be anything. */
export function possibleImages({ jobs, parameters }: Pipeline): string[] {
  const images = jobs.flatMap((job) => {
    const { image } = job.template.description;
    if (image === undefined) return [];
    const parts = parseTemplate(image);
    const names = new Set(
      parts.flatMap((part) => (typeof part !== 'string' && part.kind === 'Parameters' ? part.name : [])),
    );
    let choices: Record<string, string>[] = [{}];
    for (const name of names) {
      const { allowed = ['*'] } = parameters.get(name) ?? {};
      const values = choices.length * allowed.length > MAX_CHOICES ? ['*'] : allowed;
      choices = choices.flatMap((chosen) => values.map((value) => ({ ...chosen, [name]: value })));
    }
    return choices.flatMap((chosen) => resolveEarly(image, job, chosen) ?? []);
  });
  return [...new Set(images)].sort();
}

/** A job's settings as they were written, in plain JSON. What JSON would blur, such as 4.0, is kept as JSON text. */
export const StoredSettings = z.object({
  // These were checked when they were read, and a later release may know other keys.
  written: z.custom<Omit<JobDescription, 'hyperparameters'>>((value) => typeof value === 'object'),
  hyperparameters: z.array(z.tuple([z.string(), z.string()])).optional(),
  parameterTypes: z.array(z.tuple([z.string(), z.enum(['integer', 'float', 'boolean', 'string'])])),
});
export type StoredSettings = z.infer<typeof StoredSettings>;

/** The rest of a `JobTemplate`: each matrix key with its value as JSON text and as written, and `results`. */
export const StoredCell = z.object({
  matrix: z.array(z.tuple([z.string(), z.string(), z.string()])),
  results: z.array(z.tuple([z.string(), z.string()])),
});
export type StoredCell = z.infer<typeof StoredCell>;

export function storedSettings({ description, parameters }: JobTemplate): StoredSettings {
  const { hyperparameters } = description;
  const written = SETTING_RULES.flatMap(([key]) => (key !== 'hyperparameters' && key in description ? key : []));
  return {
    written: Object.fromEntries(written.map((key) => [key, description[key]])),
    hyperparameters:
      hyperparameters && Object.entries(hyperparameters).map(([name, value]) => [name, writeJson(value)]),
    parameterTypes: [...parameters].map(([name, { type }]) => [name, type]),
  };
}

export function storedCell({ matrix, results }: JobTemplate): StoredCell {
  return {
    matrix: [...matrix].map(([key, { value, written }]) => [key, writeJson(value), written]),
    results: [...results],
  };
}

export function restoreTemplate(settings: StoredSettings, { matrix, results }: StoredCell): JobTemplate {
  const values = settings.hyperparameters?.map(([name, json]) => [name, parseJson(json)]);
  return {
    description: { ...settings.written, ...(values && { hyperparameters: Object.fromEntries(values) }) },
    matrix: new Map(matrix.map(([key, json, written]) => [key, { value: parseJson(json), written }])),
    parameters: new Map(settings.parameterTypes.map(([name, type]) => [name, { type }])),
    results: new Map(results),
  };
}
