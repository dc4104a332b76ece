import { CodedError, InputError } from '../base/errors';
import { quote } from '../base/text';
import { convertParameter, envText } from '../sagemaker';
import { constantOf } from './expressions/template';
import { type Findings, hint } from './findings';
import type { Parameter, Pipeline } from './pipeline';
import type { Description } from './schema';
import { hasToken, type Path, type Scalar } from './tree';

const WANTED = { integer: 'a whole number', float: 'a finite number', boolean: 'true or false', string: 'text' };

export function readParameters({ parameters = {} }: Description, findings: Findings): Map<string, Parameter> {
  return new Map(
    Object.entries(parameters).map(([name, { type, ...given }]) => {
      const path = ['parameters', name];
      const allowed = given.allowed?.map((one, at) => readValue({ type }, one, [...path, 'allowed', at], findings));
      const fallback = given.default && readValue({ type, allowed }, given.default, [...path, 'default'], findings);
      return [name, { type, default: fallback, allowed }];
    }),
  );
}

/** A parameter's value as the description gives it, in its one spelling. */
export function readValue(parameter: Parameter, given: Scalar, path: Path, findings: Findings): string {
  const { written } = constantOf(given, path, findings);
  if (hasToken(written)) return written;
  const { text, problem } = settle(parameter, written);
  findings.check(path, problem);
  return text;
}

/** The value of every parameter in a run: the one given, else the channel's, else the default. */
export function bindParameters(
  { parameters, channels }: Pipeline,
  channel: string,
  given: Readonly<Record<string, string>>,
): Record<string, string> {
  const chosen = new Map([...Object.entries(channels.get(channel)?.parameters ?? {}), ...Object.entries(given)]);
  const problems = Object.keys(given)
    .filter((name) => !parameters.has(name))
    .map((name) => `There is no parameter ${quote(name)}. ${hint(name, parameters.keys())}`);
  const values = [...parameters].map(([name, parameter]) => {
    const value = chosen.get(name) ?? parameter.default;
    const { text, problem } =
      value === undefined
        ? { text: '', problem: `It has no default. Give it a value, as in --param ${name}=VALUE.` }
        : settle(parameter, value);
    if (problem) problems.push(`Parameter ${name}: ${problem}`);
    return [name, text];
  });
  if (problems.length > 0) throw new InputError(problems.join('\n'));
  return Object.fromEntries(values);
}

/** `True` and `true`, or `4` and `4.0` as a float, are one value: they get one text, and so one cache key. */
function settle({ type, allowed }: Parameter, given: string): { text: string; problem?: string } {
  const text = spelling(given, type);
  if (text === undefined) return { text: given, problem: `${quote(given)} is not ${WANTED[type]}.` };
  if (!allowed || allowed.includes(text) || allowed.some(hasToken)) return { text };
  return { text, problem: `${quote(given)} is not allowed. Choose from: ${allowed.slice(0, 30).join(', ')}.` };
}

function spelling(text: string, type: Parameter['type']): string | undefined {
  try {
    const value = convertParameter(text, type);
    return (typeof value === 'number' && !Number.isFinite(value)) || text.includes('\0') ? undefined : envText(value);
  } catch (error) {
    if (error instanceof CodedError) return undefined;
    throw error;
  }
}
