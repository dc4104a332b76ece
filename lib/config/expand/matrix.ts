import { writeJson } from '../../base/json';
import { quote } from '../../base/text';
import { checkDistinct, keyPaths, variablePart } from '../check/slips';
import { constantOf } from '../expressions/template';
import { type Findings, hint } from '../findings';
import type { JobDescription } from '../job-keys';
import { MAX_COMBINATIONS, MAX_JOBS, MAX_MATRIX_KEYS, MAX_MATRIX_VALUE_LENGTH } from '../limits';
import type { Cell, Resolved } from '../pipeline';
import { exactNumeral, hasToken, type Path, type Scalar, scalarOf, TOKEN_REFUSED } from '../tree';

type Combination = Map<string, Resolved>;
type Axes = Map<string, Resolved[]>;

const MATRIX_KEYS = ['matrix', 'matrixInclude', 'matrixExclude'] as const;

/** Expands the matrices of one description by the rules of GitHub Actions, within limits that they all share. */
export class MatrixExpander {
  private combinations = 0;
  private cells = 0;

  constructor(private readonly findings: Findings) {}

  /** Gives no cells if the matrix is past a limit, or has mistakes that leave its combinations unclear. */
  expand(name: string, job: JobDescription, path: Path): Cell[] {
    const axes = this.axes(job, path);
    const excludes = this.rules(job, 'matrixExclude', path);
    const includes = this.rules(job, 'matrixInclude', path);
    this.checkExcludedKeys(axes, excludes, path);
    const parts = MATRIX_KEYS.map((key) => [...path, key]);
    if (!this.checkKeys(job, path) || parts.some((part) => this.findings.holdsUnusable(part))) return [];

    const product = [...axes.values()].reduce((count, values) => count * values.length, 1);
    if (!this.hasRoom(product, excludes.length > 0, path)) return [];
    this.combinations += product;
    const originals = axes.size === 0 && includes.length > 0 ? [] : this.exclude(combine(axes), excludes, path);
    const added = include(originals, includes, axes);
    if (!this.hasRoom(originals.length + added.length, false, path)) return [];

    const cells = this.identify(name, axes, originals, added, path);
    if (cells.length === 0)
      this.findings.check(
        [...path, 'matrixExclude'],
        'This excludes every combination, so the job would never run. Exclude less.',
      );
    this.cells += cells.length;
    return cells;
  }

  private axes({ matrix = {} }: JobDescription, path: Path): Axes {
    return new Map(
      Object.entries(matrix).map(([key, given]) => {
        const values = new Map<string, Resolved>();
        for (const [at, one] of given.entries()) {
          const place = [...path, 'matrix', key, at];
          const value = this.value(one, place);
          if (values.has(value.written))
            this.findings.check(place, `${quote(value.written)} is listed twice. Keep one.`);
          values.set(value.written, value);
        }
        return [key, [...values.values()]];
      }),
    );
  }

  private rules(job: JobDescription, key: 'matrixInclude' | 'matrixExclude', path: Path): Combination[] {
    return (job[key] ?? []).map((rule, at) => {
      const place = [...path, key, at];
      const entries = Object.entries(rule);
      if (entries.length === 0 && !this.findings.holdsUnusable(place)) {
        this.findings.check(place, 'The entry is empty. Give it a key and a value, or remove it.');
        this.findings.markUnusable(place);
      }
      return new Map(entries.map(([name, value]) => [name, this.value(value, [...place, name])]));
    });
  }

  private value(given: Scalar | Scalar[], path: Path): Resolved {
    if (Array.isArray(given)) {
      const value = given.map((item, at) => this.value(item, [...path, at]).value);
      return { value, written: writeJson(value) };
    }
    const { written } = given;
    if (hasToken(written)) this.findings.error(path, 'token', TOKEN_REFUSED);
    if (written.length > MAX_MATRIX_VALUE_LENGTH || /\p{Cc}/u.test(written)) {
      this.findings.check(path, `Give a value of at most ${MAX_MATRIX_VALUE_LENGTH} characters, on one line.`);
      this.findings.markUnusable(path);
    }
    return constantOf(exactNumeral(given) ? given : scalarOf(written), path, this.findings);
  }

  private checkKeys({ matrix, matrixInclude = [] }: JobDescription, path: Path): boolean {
    const paths = [
      ...keyPaths([...path, 'matrix'], matrix),
      ...matrixInclude.flatMap((rule, at) => keyPaths([...path, 'matrixInclude', at], rule)),
    ];
    checkDistinct(paths, (key) => `$MATRIX_${variablePart(key)}`, this.findings);
    if (new Set(paths.map((place) => place.at(-1))).size <= MAX_MATRIX_KEYS) return true;
    this.findings.error(
      [...path, 'matrix'],
      'limit',
      `A matrix has at most ${MAX_MATRIX_KEYS} keys. Move some to "env".`,
    );
    return false;
  }

  private checkExcludedKeys(axes: Axes, excludes: Combination[], path: Path): void {
    for (const [at, rule] of excludes.entries()) {
      for (const key of [...rule.keys()].filter((key) => !axes.has(key))) {
        const place = [...path, 'matrixExclude', at, key];
        this.findings.unknown(place, 'matrix key', key, [...path, 'matrix'], axes.keys());
        this.findings.markUnusable(place);
      }
    }
  }

  private hasRoom(count: number, mayShrink: boolean, path: Path): boolean {
    const isTooMany = !mayShrink && this.cells + count > MAX_JOBS;
    if (!isTooMany && (!mayShrink || this.combinations + count <= MAX_COMBINATIONS)) return true;
    const total = (isTooMany ? this.cells : this.combinations) + count;
    const counted = total < 1e9 ? total.toLocaleString('en-US') : 'over a billion';
    const limit = isTooMany
      ? `${counted} jobs, and a run has at most 1,000`
      : `${counted} combinations before "matrixExclude", and a pipeline has at most 10,000`;
    const message = `This makes ${limit}. Shrink the matrices, or split the pipeline.`;
    if (count === 1) this.findings.stop(path, 'limit', message);
    this.findings.error([...path, 'matrix'], 'limit', message);
    return false;
  }

  private exclude(combinations: Combination[], rules: Combination[], path: Path): Combination[] {
    const excluded = new Set<Combination>();
    for (const [at, rule] of rules.entries()) {
      const matches = combinations.filter(agreesWith([...rule]));
      for (const match of matches) excluded.add(match);
      if (matches.length > 0) continue;
      const [key, value] = [...rule].find((entry) => !combinations.some(agreesWith([entry]))) ?? [];
      const choices = new Set(combinations.map((combination) => combination.get(key ?? '')?.written ?? ''));
      const message = `No combination has ${key} ${quote(value?.written ?? '')}. ${hint(value?.written ?? '', choices)}`;
      this.findings.warn([...path, 'matrixExclude', at], 'unused', message);
    }
    return combinations.filter((combination) => !excluded.has(combination));
  }

  /**
   * Gives each combination its id. One that `matrixInclude` added is named by the keys of `matrix` like the rest, and
   * by its other keys as well only if the id would not be unique without them.
   */
  private identify(name: string, axes: Axes, originals: Combination[], added: Combination[], path: Path): Cell[] {
    const idOf = (matrix: Combination, keys: Iterable<string>): string => {
      const pairs = [...keys].flatMap((key) => (matrix.has(key) ? `${key}=${matrix.get(key)?.written}` : []));
      return pairs.length === 0 ? name : `${name}[${pairs.join(',')}]`;
    };
    const uses = new Map([[name, 1]]);
    for (const id of added.map((matrix) => idOf(matrix, axes.keys()))) uses.set(id, (uses.get(id) ?? 0) + 1);

    const cells = new Map<string, Cell>();
    for (const [at, matrix] of [...originals, ...added].entries()) {
      const isEnough = at < originals.length || uses.get(idOf(matrix, axes.keys())) === 1;
      const keys = [...new Set([...axes.keys(), ...(isEnough ? [] : matrix.keys())])];
      const id = idOf(matrix, keys);
      const place = [...path, at < originals.length ? 'matrix' : 'matrixInclude'];
      if (cells.has(id))
        this.findings.check(place, `The matrix gives the combination ${quote(id)} twice. Remove one of them.`);
      cells.set(id, { id, sortedId: idOf(matrix, keys.sort()), matrix });
    }
    return [...cells.values()];
  }
}

function combine(axes: Axes): Combination[] {
  let combinations: Combination[] = [new Map()];
  for (const [key, values] of axes) {
    combinations = combinations.flatMap((start) => values.map((value) => new Map(start).set(key, value)));
  }
  return combinations;
}

function agreesWith(entries: [string, Resolved][]): (combination: Combination) => boolean {
  return (combination) => entries.every(([key, { written }]) => combination.get(key)?.written === written);
}

/** Adds each rule to the originals that it does not contradict, and gives the rules that fit none. */
function include(originals: Combination[], rules: Combination[], axes: Axes): Combination[] {
  return rules.filter((rule) => {
    const matches = originals.filter(agreesWith([...rule].filter(([key]) => axes.has(key))));
    for (const [key, value] of rule) if (!axes.has(key)) for (const match of matches) match.set(key, value);
    return matches.length === 0;
  });
}
