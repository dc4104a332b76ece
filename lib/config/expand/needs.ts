import { groupBy, remembered } from '../../base/collections';
import { quote } from '../../base/quote';
import type { Findings } from '../findings';
import type { Cell, Group } from '../group';
import type { MatrixValues } from '../pipeline';
import { hasToken, TOKEN_REFUSED } from '../tokens';
import type { Path } from '../tree';

export interface Need {
  readonly group: Group;
  /** Where `needs` names it. Absent where a test names no wheel job, and so gets all of them. */
  readonly path?: Path;
}

export function needsOf(group: Group, groups: ReadonlyMap<string, Group>, findings: Findings): Need[] {
  const needs = new Map<string, Need>();
  for (const [at, name] of (group.description.needs ?? []).entries()) {
    const path = [...group.path, 'needs', at];
    const needed = groups.get(name);
    if (hasToken(name)) findings.error(path, 'token', TOKEN_REFUSED);
    else if (needed?.kind === 'test') {
      findings.error(path, 'needs-test', `${quote(name)} is a test. A job can need only wheels and fixtures.`);
    } else if (needed) needs.set(name, { group: needed, path });
    else if (!findings.isUnusable(['wheels', name])) {
      const choices = [...groups.values()].filter(({ kind }) => kind !== 'test').map((choice) => choice.name);
      findings.unknown(path, 'wheel or fixture', name, ['fixtures'], choices);
    }
    if (needed?.description.optional && !group.description.optional) {
      const message = `${quote(name)} is optional, but this job is not: if ${quote(name)} fails, this job is skipped, and that fails the run. Make both or neither optional.`;
      findings.warn(path, 'needs-optional', message);
    }
  }
  const named = [...needs.values()];
  if (group.kind !== 'test' || named.some((need) => need.group.kind === 'wheel')) return named;
  return [...named, ...[...groups.values()].filter(({ kind }) => kind === 'wheel').map((wheel) => ({ group: wheel }))];
}

/** The groups, each after those that it needs and otherwise as they were written. */
export function inOrder(needs: ReadonlyMap<Group, readonly Need[]>, findings: Findings): Group[] {
  const ordered = new Set<Group>();
  const open: Group[] = [];
  function visit(group: Group): void {
    open.push(group);
    for (const need of needs.get(group) ?? []) {
      if (ordered.has(need.group)) continue;
      const start = open.indexOf(need.group);
      if (start < 0) visit(need.group);
      else {
        const cycle = [group, ...open.slice(start)].map(({ name }) => name).join(' -> ');
        findings.error(need.path ?? group.path, 'cycle', `These needs form a cycle: ${cycle}. Remove one of them.`);
      }
    }
    open.pop();
    ordered.add(group);
  }
  for (const group of needs.keys()) if (!ordered.has(group)) visit(group);
  return [...ordered];
}

/** Cells that have the same matrix keys. `lookups` indexes them by the values of some keys, and is filled on demand. */
interface Shape {
  readonly keys: string[];
  readonly cells: Cell[];
  readonly lookups: Map<string, Map<string, Cell[]>>;
}

/** Finds the cells of a job that agree with a given cell on every matrix key that both have, without a scan. */
export class CellIndex {
  private readonly shapes = new Map<Group, Shape[]>();

  matching(group: Group, matrix: MatrixValues): Cell[] {
    const shapes = remembered(this.shapes, group, () => shapesOf(group.cells));
    return shapes.flatMap(({ keys, cells, lookups }) => {
      const shared = keys.filter((key) => matrix.has(key));
      const valuesOf = (values: MatrixValues): string => shared.map((key) => values.get(key)?.written).join('\n');
      const lookup = remembered(lookups, shared.join(), () => groupBy(cells, (cell) => valuesOf(cell.matrix)));
      return lookup.get(valuesOf(matrix)) ?? [];
    });
  }
}

function shapesOf(all: readonly Cell[]): Shape[] {
  return [...groupBy(all, ({ matrix }) => [...matrix.keys()].join()).values()].map((cells) => ({
    keys: [...(cells[0]?.matrix.keys() ?? [])],
    cells,
    lookups: new Map(),
  }));
}
