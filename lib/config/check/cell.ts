import { closest, distance } from 'fastest-levenshtein';
import { quote } from '../../base/text';
import { EXECUTION_NAMES, type Expression, hasExpression } from '../expressions/parse';
import { fixedValue, readTemplate, TEMPLATED_KEYS, textsOf } from '../expressions/template';
import { type Findings, hint } from '../findings';
import { declaredType, INSTANCE_TYPES, type InstanceType } from '../instance-types';
import { type JobKey, rulesOf, withDefaults } from '../job-keys';
import { isCatalogued, type MachineChoice, machineOf, namesInstanceType } from '../machine';
import type { Cell, Group, Parameter, Source } from '../pipeline';
import type { Description } from '../schema';
import { hasToken, type Path, TOKEN_REFUSED } from '../tree';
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
      const texts = textsOf(job, key, cell?.matrix);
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

/** Checks that the machine of one cell exists, and has what the job asks of it. */
export function checkCompute({ description: job, path }: Group, compute: string, scope: Scope): void {
  const { instanceTypes, findings } = scope;
  const instanceType = instanceTypes.get(compute);
  if (!instanceType && namesInstanceType(compute) && !findings.isUnusable(['instanceTypes', compute])) {
    findings.check([...path, 'compute'], unknownInstanceType(compute, instanceTypes));
  }
  const machine = machineOf({ compute, instanceType });
  const count = machine.gpus?.count ?? 0;
  const wanted = job.gpus ?? job.gpuDevices?.length ?? 0;
  if (!isCatalogued(machine) || wanted <= count) return;
  const offer = ['no GPU', 'one GPU'][count] ?? `${count} GPUs`;
  findings.error(
    [...path, job.gpus === undefined ? 'gpuDevices' : 'gpus'],
    'conflict',
    `${compute} has ${offer}, and the job asks for ${wanted}. ${largerThan(compute, wanted, scope)}`,
  );
}

/** Advice for a job that wants more GPUs than it has: a machine of the same kind, if there is one. */
function largerThan(compute: string, wanted: number, { instanceTypes }: Scope): string {
  if (!instanceTypes.has(compute) && wanted <= 4) return `Set "compute" to gpu-${wanted === 1 ? 'small' : 'large'}.`;
  const enough = [...instanceTypes.values()].filter(({ gpus }) => (gpus?.count ?? 0) >= wanted);
  const choice = enough.find(({ type }) => type.split('.')[0] === compute.split('.')[0]) ?? enough[0];
  return choice ? `Set "compute" to ${choice.type}.` : 'No single machine has that many.';
}

/** A flag cannot differ between the cells of a job, so it is enough that it has a meaning in one of them. */
export function checkComputes(
  { description: job, path }: Group,
  cells: readonly MachineChoice[],
  findings: Findings,
): void {
  const machines = cells.map((cell) => machineOf(cell));
  const name = machines[0]?.name;
  if (job.requireGpuUse && machines.every((machine) => isCatalogued(machine) && !machine.gpus)) {
    const message = `${name} has no GPU, so the test could never use one. Set "compute" to gpu-small, or remove this key.`;
    findings.error([...path, 'requireGpuUse'], 'conflict', message);
  }
  if (job.spot && machines.every(({ size }) => size)) {
    const message = `"spot" does nothing on ${name}, since CodeBuild has no spot machines. Set "compute" to an EC2 instance type, such as g6.xlarge or c7i.4xlarge.`;
    findings.warn([...path, 'spot'], 'unused', message);
  }
}

/** The instance types that we know, and those that the description declares. A declaration replaces what we know. */
export function readInstanceTypes(
  { instanceTypes }: Description,
  findings: Findings,
): ReadonlyMap<string, InstanceType> {
  if (!instanceTypes) return INSTANCE_TYPES;
  const declared = Object.entries(instanceTypes).map(([type, spec]): [string, InstanceType] => {
    const { gpus, gpuModel, capability } = spec;
    if (gpus === undefined && (gpuModel ?? capability) && !findings.isUnusable(['instanceTypes', type, 'gpus'])) {
      findings.error(['instanceTypes', type, 'gpus'], 'missing-key', 'Add "gpus": how many GPUs the machine has.');
    }
    return [type, declaredType(type, spec)];
  });
  return new Map([...INSTANCE_TYPES, ...declared]);
}

/** What to tell someone who named an instance type that is not among `known`. */
export function unknownInstanceType(
  name: string,
  known: ReadonlyMap<string, InstanceType>,
  advice = 'If EC2 has this type, describe it under "instanceTypes" at the top of the file.',
): string {
  const folded = name.toLowerCase().replace(/^ml\./, '');
  const names = [...known.keys()];
  const family = names.filter((other) => other.split('.')[0] === folded.split('.')[0]);
  const nearest = closest(folded, family.length > 0 ? family : names);
  const guess = distance(folded, nearest) <= 2 ? `Did you mean "${nearest}"? ` : '';
  const sizes = family.length > 0 && !known.has(folded) ? `Its family has ${family.join(', ')}. ` : '';
  return `There is no instance type ${quote(name)} in our table. ${guess}${sizes}${advice}`;
}
