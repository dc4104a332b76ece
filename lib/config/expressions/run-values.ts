// Resolves the expressions whose values only a run knows: parameters, commits, and the results of other jobs.
import { remembered } from '../../base/collections';
import { InputError } from '../../base/errors';
import { quote } from '../../base/quote';
import type { Value } from '../../base/values';
import { convertParameter, kindOf, readJsonBytes, writableValue } from '../../sagemaker';
import { hint } from '../findings';
import type { JobTemplate, RunValues } from '../pipeline';
import type { Expression, Selector } from './parse';

export type RunExpression = Exclude<Expression, { kind: 'literal' | 'matrix' }>;

/** Resolves the expressions of one cell. It reads and parses each needed result once. */
export class RunResolver {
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
  const text = Object.hasOwn(texts, name) ? texts[name] : undefined;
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
