// `init` writes the pipeline file line by line, so that it can put comments among the keys.
import { stringify } from 'yaml';
import { shellWord } from '../../base/text';
import { normalizeProject } from '../../wheels/names';

/** Lines, among which those that do not apply may stand as `false` or `undefined`. */
export type Lines = readonly (string | false | undefined | Lines)[];

/** A list of more characters than this gets a line for each item. */
const LONGEST_LIST = 100;

export function flatten(lines: Lines): string[] {
  return lines.flatMap((line) => (typeof line === 'string' ? line : flatten(line || [])));
}

/** A key with lines beneath it; nothing if there are none. */
export function block(key: string, lines: Lines): string[] {
  const inner = flatten(lines).map((line) => line && `  ${line}`);
  return inner.length === 0 ? [] : [`${yaml(key)}:`, ...inner];
}

/** A key with its value; nothing if that is absent or an empty list. */
export function entry(key: string, value: string | readonly string[] | undefined, comment?: string): string[] {
  if (value === undefined || (typeof value !== 'string' && value.length === 0)) return [];
  const note = comment ? ` # ${comment}` : '';
  if (typeof value === 'string' || yaml(value).length <= LONGEST_LIST) return [`${yaml(key)}: ${yaml(value)}${note}`];
  return [`${yaml(key)}:${note}`, ...value.map((item) => `  - ${yaml(item)}`)];
}

export function script(key: string, commands: readonly string[]): string[] {
  const lines = commands.flatMap((command) => command.split(/\r?\n/));
  return lines.length > 1 ? [`${key}: |`, ...lines.map((line) => line && `  ${line}`)] : entry(key, lines[0]);
}

export function variables(values: Readonly<Record<string, string>> = {}): string[] {
  return block(
    'env',
    Object.entries(values).map(([name, value]) => entry(name, value)),
  );
}

export function pythonLines(pythons: readonly string[]): Lines {
  if (pythons.length < 2) return entry('python', pythons[0]);
  return [block('matrix', entry('python', pythons)), 'python: ${{ matrix.python }}'];
}

export function jobName(project: string): string {
  const plain = normalizeProject(project.replace(/[^\w.-]+/g, '-')).replace(/^[^a-z]+|-+$/g, '');
  return plain.slice(0, 40) || 'wheels';
}

/** A value on one line, quoted wherever YAML would read it as something else. */
function yaml(value: string | readonly string[]): string {
  return stringify(value, {
    collectionStyle: 'flow',
    flowCollectionPadding: false,
    lineWidth: 0,
    blockQuote: false,
  }).trimEnd();
}

/** A word of a shell command, in quotes only if it needs them. */
export function word(text: string): string {
  return /^[\w./=-]+$/.test(text) ? text : shellWord(text);
}
