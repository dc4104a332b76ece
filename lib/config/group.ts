import type { JobDescription, JobKind } from './job-keys';
import type { MatrixValues } from './pipeline';
import type { Path } from './tree';

/** The key of a description under which each kind of job is written. */
export const SECTIONS = { wheel: 'wheels', fixture: 'fixtures', test: 'tests' } as const;

/** One combination of a job's matrix values. */
export interface Cell {
  readonly id: string;
  readonly sortedId: string;
  readonly matrix: MatrixValues;
}

/** A job as it was written, with its cells. One whose matrix could not be expanded has none. */
export interface Group {
  readonly name: string;
  readonly kind: JobKind;
  readonly path: Path;
  readonly description: JobDescription;
  readonly cells: readonly Cell[];
}
