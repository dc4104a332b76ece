import { quote } from '../../base/quote';
import { CellCheck, type Scope } from '../check/cell';
import { checkCompute, checkComputes } from '../check/compute';
import { checkJob } from '../check/job';
import { TEMPLATED_KEYS } from '../expressions/template';
import type { Findings } from '../findings';
import { secondsOf } from '../formats';
import { type Cell, type Group, SECTIONS } from '../group';
import { type JobDescription, withDefaults } from '../job-keys';
import { MAX_SETTINGS_BYTES } from '../limits';
import { type Job, MERGED_FIXTURES } from '../pipeline';
import type { Description } from '../schema';
import { writeDescription } from '../spelling';
import { sortedEntries } from '../tree';
import { MatrixExpander } from './matrix';
import { CellIndex, inOrder, type Need, needsOf } from './needs';

/** Every cell of every job, each after those that it needs. */
export function readJobs(description: Description, scope: Scope): Job[] {
  const { findings } = scope;
  const all = groupsOf(description, findings);
  const byName = new Map(all.toReversed().map((group) => [group.name, group]));
  const needs = new Map(all.map((group) => [group, needsOf(group, byName, findings)]));
  const index = new CellIndex();
  const jobs = inOrder(needs, findings).flatMap((group) => {
    checkJob(group, findings);
    const cells = group.cells.length > 0 ? group.cells : [undefined];
    const needed = needs.get(group) ?? [];
    const needsAllWheels = needed.some(({ path }) => path === undefined);
    const expanded = cells.map((cell) => ({
      ...jobOf(group, cell, neededCells(cell, needed, index, findings), scope),
      needsAllWheels,
    }));
    checkComputes(group, expanded, findings);
    return expanded;
  });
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
    Object.entries<JobDescription>(description[SECTIONS[kind]] ?? {}).map(([name, job]): Group => {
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
          `${message} Add the missing values to its matrix, or leave this cell out with "matrixExclude".`,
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
    optional: job.optional,
    cache: job.cache,
    cacheSeconds: secondsOf(check.fixed('cacheFor')[0] ?? ''),
    retries: job.retries,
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
