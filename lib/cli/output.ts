import { stripVTControlCharacters } from 'node:util';
import { createColors } from 'picocolors';

export { duration } from '../base/units';

export const EXIT = { passed: 0, failed: 1, badInput: 2 } as const;

export const colors = createColors(Boolean(process.stdout.isTTY && process.stderr.isTTY) && !process.env.NO_COLOR);

/** Prints a command's result on stdout. */
export function print(text = ''): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(document: unknown): void {
  print(JSON.stringify(document, null, 2));
}

/** Prints progress and errors on stderr, where they do not mix with the output of `--json`. */
export function note(text = ''): void {
  process.stderr.write(`${text}\n`);
}

/** Rows in aligned columns. The last column is not padded, so it may be long. */
export function table(rows: readonly (readonly string[])[]): string {
  const width = (cell = ''): number => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => width(row[column]))));
  const pad = (cell: string, column: number): string =>
    cell + ' '.repeat((widths[column] ?? width(cell)) - width(cell));
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
