import { groupBy, remembered, sum } from '../../base/collections';
import { quote } from '../../base/text';
import { CellCheck, checkCompute, checkComputes, type Scope } from '../check/cell';
import { checkJob } from '../check/job';
import { hasExpression } from '../expressions/parse';
import { fillText, fixedValue, readTemplate, TEMPLATED_KEYS, textsOf } from '../expressions/template';
import type { Findings } from '../findings';
import { secondsOf } from '../formats';
import { type JobDescription, withDefaults } from '../job-keys';
import { MAX_JOBS, MAX_SETTINGS_BYTES } from '../limits';
import { type Cell, type Group, type Job, type MatrixValues, MERGED_FIXTURES, SECTIONS } from '../pipeline';
import type { Description } from '../schema';
import { hasToken, type Path, sortedEntries, writeDescription } from '../tree';
import { MatrixExpander } from './matrix';

/** Every cell of every job, each after those that it needs. */
export function readJobs(description: Description, scope: Scope): Job[] {
  const { findings } = scope;
  const all = groupsOf(description, findings);
  const byName = new Map(all.toReversed().map((group) => [group.name, group]));
  const needs = new Map(all.map((group) => [group, needsOf(group, byName, findings)]));
  const index = new CellIndex();
  const optional = new Set<string>();
  const jobs = inOrder(needs, findings).flatMap((group) => {
    checkJob(group, findings);
    const expanded = cellsOf(group).map((cell, nth) => {
      const own = needs.get(group)?.[nth] ?? [];
      const needed = neededCells(cell, own, index, findings);
      const job = { ...jobOf(group, cell, needed, scope), needsAllWheels: own.some(({ path }) => !path) };
      if (job.optional) optional.add(job.id);
      else for (const { group, path } of own) warnOfOptional(job, needed.get(group.name), path, optional, findings);
      return job;
    });
    checkComputes(group, expanded, findings);
    return expanded;
  });
  if (jobs.length <= MAX_JOBS && sum(jobs, ({ shards }) => shards) > MAX_JOBS) {
    findings.error(['tests'], 'limit', `With their shards, there are more than ${MAX_JOBS} jobs. Use fewer shards.`);
  }
  return description.publish?.fixtures ? [...jobs, mergeOf(jobs, scope)] : jobs;
}

function groupsOf(description: Description, findings: Findings): Group[] {
  const expander = new MatrixExpander(findings);
  const owners = new Map([
    ['prepare', 'the job that pins sources and images'],
    [MERGED_FIXTURES, 'the job that merges the fixtures'],
  ]);
  let size = 0;
  const groups = (['wheel', 'fixture', 'test'] as const).flatMap((kind) =>
    Object.entries<JobDescription>(description[SECTIONS[kind]] ?? {}).map(([name, written]): Group => {
      const job = inheriting(written, description.env);
      const path = [SECTIONS[kind], name];
      // A name becomes a folder, which may ignore case, and an upper-case $SM_CHANNEL_ variable.
      const owner = owners.get(name.toLowerCase());
      if (owner) findings.error(path, 'name-clash', `The name ${quote(name)} is taken by ${owner}. Rename this job.`);
      else owners.set(name.toLowerCase(), path.join('.'));

      const cells = expander.expand(name, job, path);
      size += cells.length * sizeOf(job, cells);
      if (size > MAX_SETTINGS_BYTES) {
        findings.stop(
          path,
          'limit',
          'The settings of all cells come to more than 10 MB. Move long values into a source.',
        );
      }
      return { name, kind, path, description: job, cells };
    }),
  );
  if (groups.length === 0 && !Object.values(SECTIONS).some((section) => findings.holdsUnusable([section]))) {
    findings.error([], 'missing-key', 'The pipeline has no jobs. Add one under "wheels", "fixtures" or "tests".');
  }
  return groups;
}

function inheriting(job: JobDescription, env: Readonly<Record<string, string>> = {}): JobDescription {
  const inherited = Object.entries(env).filter(([name]) => !Object.hasOwn(job.secrets ?? {}, name));
  return inherited.length > 0 ? { ...job, env: { ...Object.fromEntries(inherited), ...job.env } } : job;
}

/** An upper bound on the settings of one cell, with its matrix values filled in. */
function sizeOf(job: JobDescription, cells: readonly Cell[]): number {
  const text = writeDescription(TEMPLATED_KEYS.map((key) => job[key] ?? []));
  const longest = Math.max(
    0,
    ...cells.flatMap(({ matrix }) => [...matrix.values()].map(({ written }) => written.length)),
  );
  return text.length + longest * (text.split('${{').length - 1);
}

function neededCells(
  cell: Cell | undefined,
  needs: readonly Need[],
  index: CellIndex,
  findings: Findings,
): Map<string, Cell[]> {
  return new Map(
    needs.map(({ group, path }) => {
      const cells = cell ? index.matching(group, cell.matrix) : [];
      const [example] = group.cells;
      if (cell && path && example && cells.length === 0) {
        const message = `${cell.id} needs the cell of ${quote(group.name)} that has the same values for the matrix keys that both jobs have, and there is none. That job has cells such as ${example.id}.`;
        findings.error(
          path,
          'no-matching-cell',
          `${message} Add the missing values to its matrix, or leave this cell out with "matrixExclude". If only some cells need it, name it in a matrix value, and put that value's expression in "needs".`,
        );
      }
      return [group.name, cells];
    }),
  );
}

function jobOf(group: Group, cell: Cell | undefined, needed: Map<string, Cell[]>, scope: Scope): Job {
  const { name, kind, description } = group;
  const job = withDefaults(description, kind);
  const { findings, parameters, sources } = scope;
  const check = new CellCheck(group, cell, needed, scope);
  const matrix = cell?.matrix ?? new Map();
  const [source] = check.fixed('source');
  const [compute] = check.fixed('compute');
  if (compute !== undefined && !findings.isUnusable([...group.path, 'compute'])) checkCompute(group, compute, scope);
  for (const [at, used] of [source, ...check.fixed('extraSources')].entries()) {
    if (used === undefined || sources.has(used)) continue;
    const path = [...group.path, ...(at === 0 ? ['source'] : ['extraSources', at - 1])];
    findings.unknown(path, 'source', used, ['sources'], sources.keys());
  }
  const secrets = Object.keys(job.secrets).map((key, at): [string, string] => [key, check.fixed('secrets')[at] ?? '']);

  return {
    id: cell?.id ?? name,
    sortedId: cell?.sortedId ?? name,
    name,
    kind,
    matrix: Object.fromEntries(sortedEntries(matrix).map(([key, { written }]) => [key, written])),
    needs: [...needed.values()].flatMap((cells) => cells.map(({ id }) => id)).sort(),
    readsResults: [...check.results.values()].sort(),
    readsCommits: [...check.commits].sort(),
    source,
    extraSources: [...new Set(check.fixed('extraSources'))].flatMap((extra) =>
      extra && extra !== source ? extra : [],
    ),
    compute: compute ?? job.compute,
    instanceType: scope.instanceTypes.get(compute ?? job.compute),
    spot: job.spot,
    timeoutSeconds: secondsOf(check.fixed('timeout')[0] ?? ''),
    optional: job.optional === true || check.fixed('optional')[0]?.toLowerCase() === 'true',
    cache: job.cache,
    cacheSeconds: secondsOf(check.fixed('cacheFor')[0] ?? ''),
    retries: job.retries,
    shards: job.shards,
    maxSlowdown: check.fixed('maxSlowdown').map((share) => Number.parseFloat(share ?? ''))[0],
    secrets: Object.fromEntries(sortedEntries(secrets)),
    awsCredentials: job.awsCredentials,
    module: check.fixed('module')[0],
    project: kind === 'wheel' ? (check.fixed('project')[0] ?? check.fixed('module')[0] ?? name) : undefined,
    index: check.fixed('index')[0],
    template: { description, matrix, parameters, results: check.results },
  };
}

/** The job that `publish.fixtures` adds. */
function mergeOf(jobs: readonly Job[], scope: Scope): Job {
  const fixtures = jobs.filter(({ kind, optional }) => kind === 'fixture' && !optional);
  if (fixtures.length === 0 && !scope.findings.holdsUnusable(['fixtures'])) {
    const message =
      'There is no fixture to publish, since optional ones are left out. Add a job under "fixtures", or remove this key.';
    scope.findings.error(['publish', 'fixtures'], 'conflict', message);
  }
  const description = { compute: 'cpu-small', command: 'cp -a "$FIXTURES_DIR/." "$OUTPUT_DIR"' };
  const group: Group = {
    name: MERGED_FIXTURES,
    kind: 'fixture',
    path: ['publish', 'fixtures'],
    description,
    cells: [],
  };
  return { ...jobOf(group, undefined, new Map(), scope), needs: fixtures.map(({ id }) => id).sort() };
}

interface Need {
  readonly group: Group;
  /** Where `needs` names it. Absent where a test names no wheel job, and so gets all of them. */
  readonly path?: Path;
}

/** A job whose matrix could not be expanded is checked all the same. */
const cellsOf = ({ cells }: Group): readonly (Cell | undefined)[] => (cells.length > 0 ? cells : [undefined]);

/** What each cell of a job needs. */
function needsOf(group: Group, groups: ReadonlyMap<string, Group>, findings: Findings): Need[][] {
  const { description } = group;
  const varies = description.needs?.some(hasExpression);
  const wheels = [...groups.values()].filter(({ kind }) => kind === 'wheel').map((wheel) => ({ group: wheel }));
  const needsIn = (matrix: MatrixValues): Need[] => {
    const needs = new Map<string, Need>();
    for (const [text, place] of textsOf(description, 'needs', matrix)) {
      const path = [...group.path, ...place];
      // The check of the cell reports an expression or a token that is out of place.
      const name = readTemplate(text, path, findings) && fillText(text, (part) => fixedValue(part, matrix)?.written);
      if (!name || hasToken(name)) continue;
      const needed = groups.get(name);
      if (needed?.kind === 'test') {
        findings.error(path, 'needs-test', `${quote(name)} is a test. A job can need only wheels and fixtures.`);
      } else if (needed) needs.set(name, { group: needed, path });
      else if (!findings.isUnusable(['wheels', name])) {
        const choices = [...groups.values()].filter(({ kind }) => kind !== 'test').map((choice) => choice.name);
        findings.unknown(path, 'wheel or fixture', name, ['fixtures'], choices);
      }
    }
    const named = [...needs.values()];
    return group.kind !== 'test' || named.some((need) => need.group.kind === 'wheel') ? named : [...named, ...wheels];
  };
  const shared = varies ? undefined : needsIn(new Map());
  return cellsOf(group).map((cell) => shared ?? needsIn(cell?.matrix ?? new Map()));
}

/** `needed` are the cells that `needs` names at `path`, for a job that is not optional. */
function warnOfOptional(
  { id }: Job,
  needed: readonly Cell[] | undefined,
  path: Path | undefined,
  optional: ReadonlySet<string>,
  findings: Findings,
): void {
  const other = path && needed?.find((cell) => optional.has(cell.id))?.id;
  if (!path || !other) return;
  const message = `${quote(other)} is optional, but this job is not: if ${quote(other)} fails, ${id} is skipped, and that fails the run. Make both or neither optional.`;
  findings.warn(path, 'needs-optional', message);
}

/** The groups, each after those that it needs and otherwise as they were written. */
function inOrder(needs: ReadonlyMap<Group, readonly Need[][]>, findings: Findings): Group[] {
  const ordered = new Set<Group>();
  const open: Group[] = [];
  function visit(group: Group): void {
    open.push(group);
    for (const need of [...new Set(needs.get(group))].flat()) {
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
class CellIndex {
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
