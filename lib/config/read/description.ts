// Checks a parsed description against the schema. Zod's own `parse` gives nothing back once any part is wrong. This
// keeps the valid parts, so that later checks can report their mistakes too. And where the schema wants text, it reads
// a number as it was written, so that `3.10` stays "3.10".
import * as z from 'zod';
import { quote } from '../../base/text';
import type { Value } from '../../base/values';
import { hasExpression, soleMatrixKey } from '../expressions/parse';
import { type Findings, hint } from '../findings';
import { anyScalar, anyValue, cellFlag, flag, KEY_RULES, matrixValue, text } from '../job-keys';
import { type Description, pipelineSchema } from '../schema';
import {
  hasToken,
  isListToken,
  type Mapping,
  type Path,
  sortedEntries,
  spelled,
  TOKEN_REFUSED,
  type Tree,
} from '../tree';

type Schema = z.core.$ZodType;

const SCALARS = z.array(anyScalar);
/** The lists that may be written as one expression, which names a list in the matrix. */
const LISTS_OF_CELLS = new Set<Schema>(KEY_RULES.flatMap(([, { takes, shape }]) => (takes ? shape : [])));

/**
 * Advice for keys that people bring from other tools, or put on the wrong kind of job. It applies in the mappings whose
 * schema has the key `beside`: `command` stands for a job, `ref` for a source and `wheels` for the top level.
 */
const ADVICE = [
  { beside: 'command', keys: /^(run|script|steps)$/, advice: 'Put shell commands in "command".' },
  { beside: 'command', keys: /^(environment|variables)$/, advice: 'Put variables in "env".' },
  ...KEY_RULES.flatMap(([key, { on }]) =>
    on
      ? { beside: 'command', keys: new RegExp(`^${key}$`), advice: `Only a ${on.join(' or ')} job can have this key.` }
      : [],
  ),
  {
    beside: 'command',
    keys: /^(working[-_]?[dD]irectory|workdir|cwd|subdir)$/,
    advice: 'Name a folder of the source in "subdirectory".',
  },
  { beside: 'ref', keys: /^(branch|tag|commit)$/, advice: 'Give a branch, a tag or a commit as "ref".' },
  { beside: 'wheels', keys: /^jobs$/, advice: 'Jobs go under "wheels", "fixtures" or "tests".' },
];

export function readDescription(root: Tree, findings: Findings): Description {
  if (isNull(root)) findings.stop([], 'bad-type', 'The description is empty.');
  if (root.kind !== 'mapping') {
    findings.stop([], 'bad-type', 'A pipeline is a mapping with keys such as "sources", "wheels" and "tests".');
  }
  // Editors read this key of a JSON file.
  const members = new Map([...root.members].filter(([key]) => key !== '$schema'));
  return new ShapeReader(findings).read(pipelineSchema, { ...root, members }, []) as Description;
}

/** Each method gives undefined for what had to be dropped. */
class ShapeReader {
  constructor(private readonly findings: Findings) {}

  read(schema: Schema, tree: Tree, path: Path): unknown {
    if (this.findings.isUnusable(path) && isNull(tree)) return undefined;
    if (schema instanceof z.ZodOptional) {
      const inner = schema.unwrap();
      const isEmptyList = inner instanceof z.ZodArray && isNull(tree);
      return isEmptyList ? undefined : this.read(inner, tree, path);
    }
    if (schema === anyValue) return this.value(tree, path);
    if (schema === matrixValue) return this.read(tree.kind === 'list' ? SCALARS : anyScalar, tree, path);
    const written = tree.kind === 'scalar' ? tree.written : '';
    if (schema === cellFlag) return this.read(hasExpression(written) ? text : flag, tree, path);
    if (schema instanceof z.ZodArray) {
      const isFromMatrix = LISTS_OF_CELLS.has(schema) && soleMatrixKey(written) !== undefined;
      return this.list(schema, isFromMatrix ? { kind: 'list', items: [tree] } : tree, path);
    }
    if (schema instanceof z.ZodObject || schema instanceof z.ZodRecord) {
      const mapping = isNull(tree) ? ({ kind: 'mapping', members: new Map() } as const) : tree;
      if (mapping.kind !== 'mapping') return this.mismatch(path, 'a mapping of "key: value" lines', tree);
      return schema instanceof z.ZodObject ? this.object(schema, mapping, path) : this.record(schema, mapping, path);
    }
    return this.leaf(schema, tree, path);
  }

  private object(schema: z.ZodObject, { members }: Mapping, path: Path): object | undefined {
    const fields = new Map<string, Schema>(Object.entries(schema.shape));
    const result: Record<string, unknown> = {};
    for (const [key, member] of members) {
      const field = fields.get(key);
      const value = field ? this.read(field, member, [...path, key]) : this.unknownKey(key, fields, members, path);
      if (value !== undefined) result[key] = value;
    }
    const missing = [...fields].filter(([key, field]) => !(field instanceof z.ZodOptional || key in result));
    for (const [key, field] of missing.filter(([key]) => !this.findings.isUnusable([...path, key]))) {
      const choices = field instanceof z.ZodEnum ? `: one of ${field.options.join(', ')}` : '';
      this.findings.error([...path, key], 'missing-key', `Add "${key}"${choices}.`);
    }
    if (missing.length > 0) return this.drop(path);
    // jsii hands over a Python struct's keys in its own order, and that must not change the stack's assets.
    return Object.fromEntries([...fields.keys()].filter((key) => key in result).map((key) => [key, result[key]]));
  }

  private unknownKey(key: string, fields: Map<string, Schema>, given: Mapping['members'], path: Path): undefined {
    const known = ADVICE.find(({ beside, keys }) => fields.has(beside) && keys.test(key));
    const advice = known?.advice ?? hint(key, fields.keys());
    this.findings.error([...path, key], 'unknown-key', `Unknown key ${quote(key)}. ${advice}`);
    const meant = [...fields.keys()].find((field) => advice.includes(`"${field}"`) && !given.has(field));
    return meant === undefined ? undefined : this.drop([...path, meant]);
  }

  private record(schema: z.ZodRecord, { members }: Mapping, path: Path): object {
    const entries = [...members].map(([key, member]) => {
      const problem = z.safeParse(schema.keyType, key).error?.issues[0]?.message;
      if (this.key(key, path) && problem) this.findings.error([...path, key], 'bad-name', problem);
      return [key, this.read(schema.valueType, member, [...path, key])] as const;
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  private list(schema: z.ZodArray, tree: Tree, path: Path): unknown[] | undefined {
    if (tree.kind !== 'list') return this.mismatch(path, 'a list, such as [a, b]', tree);
    const items = tree.items.map((item, at) => this.read(schema.element, item, [...path, at]));
    if (items.includes(undefined)) return this.drop(path);
    return this.constrained(schema, items, path);
  }

  private leaf(schema: Schema, tree: Tree, path: Path): unknown {
    const wanted = wantedBy(schema);
    if (tree.kind !== 'scalar' || tree.value === null) return this.mismatch(path, wanted, tree);
    const { value, written } = tree;
    if (!this.text(written, path)) return undefined;
    if (schema === anyScalar) return spelled(tree);
    if (schema instanceof z.ZodString) return this.constrained(schema, written, path);
    if (schema instanceof z.ZodEnum) {
      if (schema.options.includes(written)) return written;
      const guess = hint(written, schema.options.map(String));
      return this.reject(path, 'bad-value', `${quote(written)} is not one of the choices. ${guess}`);
    }
    if (schema instanceof z.ZodBoolean) return typeof value === 'boolean' ? value : this.mismatch(path, wanted, tree);
    const number = typeof value === 'bigint' || typeof value === 'number' ? Number(value) : Number.NaN;
    const fits = wanted === 'a number' ? Number.isFinite(number) : Number.isSafeInteger(number);
    return fits ? this.constrained(schema, number, path) : this.mismatch(path, wanted, tree);
  }

  /** Keys are sorted, so that the order they were written in changes no argument and no cache key. */
  private value(tree: Tree, path: Path): Value {
    if (tree.kind === 'list') return tree.items.map((item, at) => this.value(item, [...path, at]));
    if (tree.kind === 'mapping') {
      const members = sortedEntries(tree.members).filter(([key]) => this.key(key, path));
      return new Map(members.map(([key, member]) => [key, this.value(member, [...path, key])]));
    }
    const { value, written } = tree;
    if (typeof value === 'number' && !Number.isFinite(value)) {
      this.findings.check(path, `${quote(written)} is not a finite number. Put it in quotes to pass it as text.`);
    } else if (typeof value === 'number' && /^[1-9]\d*\.\d*[1-9]0$/.test(written)) {
      this.findings.warn(path, 'float', `${written} is passed as the float ${value}. Put a version in quotes.`);
    } else if (typeof value === 'bigint' && /^0./.test(written)) {
      this.findings.warn(path, 'int', `${quote(written)} is passed as the int ${value}. Put it in quotes to keep it.`);
    }
    return this.text(written, path) ? value : null;
  }

  private key(key: string, path: Path): boolean {
    if (!hasToken(key)) return this.text(key, [...path, key]);
    this.findings.error([...path, key], 'token', TOKEN_REFUSED);
    return false;
  }

  private text(text: string, path: Path): boolean {
    if (isListToken(text)) this.reject(path, 'token', 'A CDK token can stand for text, but not for a whole list.');
    else if (/[\0\p{Surrogate}]/u.test(text)) {
      this.reject(
        path,
        'bad-value',
        'The text holds a NUL or a broken Unicode character (half a surrogate pair), which no program can be given. Remove it.',
      );
    } else return true;
    return false;
  }

  private constrained<T>(schema: Schema, value: T, path: Path): T | undefined {
    if (typeof value === 'string' && hasToken(value) && path.at(-1) === 'channel') {
      return this.reject(path, 'token', TOKEN_REFUSED);
    }
    // A problem deeper down has been reported already.
    const issue = z.safeParse(schema, value).error?.issues.find((issue) => issue.path.length === 0);
    return issue ? this.reject(path, 'bad-value', issue.message) : value;
  }

  private mismatch(path: Path, wanted: string, tree: Tree): undefined {
    // A value is not shown where a list or a mapping was wanted: it may be an address with a password in it.
    const isShown = tree.kind === 'scalar' && !/^a (list|mapping)/.test(wanted);
    const found = isNull(tree) ? 'nothing' : isShown ? quote(tree.written) : KINDS[tree.kind];
    const fix =
      wanted === 'text' ? TEXT_FIXES[tree.kind] : isQuoted(tree, wanted) ? ' Remove the quotes around it.' : '';
    return this.reject(path, 'bad-type', `Expected ${wanted}, but found ${found}.${fix}`);
  }

  private reject(path: Path, code: string, message: string): undefined {
    this.findings.error(path, code, message);
    return this.drop(path);
  }

  private drop(path: Path): undefined {
    this.findings.markUnusable(path);
    return undefined;
  }
}

const KINDS = { scalar: 'a single value', list: 'a list', mapping: 'a mapping' };
const TEXT_FIXES = {
  scalar: ' Give a value, or "" for empty text.',
  list: ' For several lines, write "|" and indent them below it.',
  mapping: ' If you meant text, put it in quotes: YAML reads ": " or a leading "{" as a mapping.',
};

/** Whether the value would be the wanted number or boolean if it were not in quotes. */
function isQuoted(tree: Tree, wanted: string): boolean {
  if (tree.kind !== 'scalar' || typeof tree.value !== 'string') return false;
  return wanted === 'true or false'
    ? /^(true|false)$/i.test(tree.value)
    : /number$/.test(wanted) && /^\d+$/.test(tree.value);
}

function isNull(tree: Tree): boolean {
  return tree.kind === 'scalar' && tree.value === null;
}

function wantedBy(schema: Schema): string {
  if (schema instanceof z.ZodBoolean) return 'true or false';
  if (schema instanceof z.ZodNumber) return schema.format === 'safeint' ? 'a whole number' : 'a number';
  if (schema instanceof z.ZodEnum) return `one of ${schema.options.join(', ')}`;
  return schema === anyScalar ? 'text, a number, true or false' : 'text';
}
