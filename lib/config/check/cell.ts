import { quote } from '../../base/quote';
import { EXECUTION_NAMES, type Expression, hasExpression } from '../expressions/parse';
import { fixedValue, readTemplate, TEMPLATED_KEYS, textsOf } from '../expressions/template';
import { type Findings, hint } from '../findings';
import type { Cell, Group } from '../group';
import type { InstanceType } from '../instance-types';
import { type JobKey, rulesOf, withDefaults } from '../job-keys';
import type { Parameter, Source } from '../pipeline';
import { hasToken, TOKEN_REFUSED } from '../tokens';
import type { Path } from '../tree';
import { checkNearExpression } from './slips';

/** What the jobs of a description can refer to. */
export interface Scope {
  readonly parameters: ReadonlyMap<string, Parameter>;
  readonly sources: ReadonlyMap<string, Source>;
  readonly instanceTypes: ReadonlyMap<string, InstanceType>;
  readonly findings: Findings;
}

/** Checks the expressions and the formats of a job as they are in one cell, and notes what the expressions read. */
export class CellCheck {
  readonly commits = new Set<string>();
  /** Job name to cell id. */
  readonly results = new Map<string, string>();
  private readonly texts = new Map<JobKey, (string | undefined)[]>();

  constructor(
    private readonly group: Group,
    /** Undefined where the matrix could not be expanded; the rest of the job is checked all the same. */
    private readonly cell: Cell | undefined,
    /** The needed cells, by the name of their job. */
    private readonly needed: ReadonlyMap<string, readonly Cell[]>,
    private readonly scope: Scope,
  ) {
    const job = withDefaults(group.description, group.kind);
    for (const key of TEMPLATED_KEYS) {
      const texts = [...textsOf(job, key)];
      this.texts.set(
        key,
        texts.map(([text, path]) => this.check(key, text, [...group.path, ...path])),
      );
    }
  }

  /** The strings under a key, with the matrix filled in; undefined for one that is wrong or waits for a run. */
  fixed(key: JobKey): readonly (string | undefined)[] {
    return this.texts.get(key) ?? [];
  }

  private check(key: JobKey, text: string, path: Path): string | undefined {
    const { findings } = this.scope;
    if (hasToken(text) && rulesOf(key).refusesTokens) {
      findings.error(path, 'token', TOKEN_REFUSED);
      return undefined;
    }
    const parts = readTemplate(text, path, findings)?.map((part) => {
      if (typeof part !== 'string') return this.expression(key, part, path);
      checkNearExpression(part, path, findings);
      return part;
    });
    if (!parts || parts.includes(undefined)) return undefined;
    const filled = parts.join('');
    const problem = hasToken(filled) ? undefined : rulesOf(key).format?.(filled);
    findings.check(path, problem && hasExpression(text) ? `In ${this.cell?.id ?? 'each cell'}: ${problem}` : problem);
    return problem ? undefined : filled;
  }

  private expression(key: JobKey, expression: Expression, path: Path): string | undefined {
    const { findings, parameters, sources } = this.scope;
    if (expression.kind === 'literal') return expression.scalar.written;
    const { kind, name } = expression;
    if (kind === 'matrix') return this.matrixValue(expression, name, path);

    const { takes } = rulesOf(key);
    if (takes === 'matrix') {
      findings.error(
        path,
        'bad-expression',
        `"${key}" must be known before a run starts, so the only expression that it can hold is \${{ matrix.<key> }}.`,
      );
    } else if (takes === 'parameters' && kind !== 'Parameters') {
      findings.error(
        path,
        'bad-expression',
        `"${key}" must be known before any job runs, so it can hold only \${{ matrix.<key> }} and \${{ Parameters.<name> }}.`,
      );
    } else if (kind === 'Parameters' && !parameters.has(name)) {
      findings.unknown(path, 'parameter', name, ['parameters'], parameters.keys());
    } else if (kind === 'Execution' && !EXECUTION_NAMES.some((known) => known === name)) {
      findings.unknown(path, 'execution variable', name, [], EXECUTION_NAMES);
    } else if (kind === 'Sources') {
      if (sources.has(name)) this.commits.add(name);
      else findings.unknown(path, 'source', name, ['sources'], sources.keys());
    } else if (kind === 'Steps') this.result(name, path);
    return undefined;
  }

  private matrixValue(expression: Expression, name: string, path: Path): string | undefined {
    if (!this.cell) return undefined;
    const { id, matrix } = this.cell;
    const value = fixedValue(expression, matrix);
    if (value) return value.written;
    const fix = this.group.description.matrixInclude?.some((rule) => Object.hasOwn(rule, name))
      ? 'Only some combinations get this key from "matrixInclude". To give the others a default, start that list with an entry that has only this key.'
      : hint(name, matrix.keys());
    this.scope.findings.error(path, 'unknown-matrix-key', `${id} has no matrix key ${quote(name)}. ${fix}`);
    return undefined;
  }

  private result(name: string, path: Path): void {
    const { findings } = this.scope;
    const [cell, another] = this.needed.get(name) ?? [];
    if (cell && !another) this.results.set(name, cell.id);
    else if (cell && another) {
      const message = `${this.cell?.id} needs both ${cell.id} and ${another.id}, so it is unclear whose result is meant.`;
      findings.error(path, 'bad-expression', `${message} Give this job the matrix keys that tell them apart.`);
    } else if (!this.needed.has(name) && !findings.isUnusable([...this.group.path, 'needs'])) {
      findings.error(
        path,
        'not-needed',
        `A job can read another job's result only if it needs that job. Add ${quote(name)} to "needs".`,
      );
    }
  }
}
