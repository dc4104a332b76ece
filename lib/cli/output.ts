import { stripVTControlCharacters } from 'node:util';
import { createColors } from 'picocolors';
import { plainText } from '../base/text';

export { duration } from '../base/units';

export const EXIT = { passed: 0, failed: 1, badInput: 2 } as const;

export const colors = createColors(Boolean(process.stdout.isTTY && process.stderr.isTTY) && !process.env.NO_COLOR);

/** Our own colours, which are the only escape codes that may reach a terminal. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: an escape code is what this matches.
const COLOUR = /(\x1b\[(?:1|2|22|3\d)m)/;

/** Text from wheels, jobs and channels must not move the cursor, set the window's title or hide what follows. */
function harmless(text: string): string {
  if (!colors.isColorSupported) return plainText(text);
  return text
    .split(COLOUR)
    .map((part, nth) => (nth % 2 === 1 ? part : plainText(part)))
    .join('');
}

/** Prints a command's result on stdout. */
export function print(text = ''): void {
  process.stdout.write(`${harmless(text)}\n`);
}

export function printJson(document: unknown): void {
  process.stdout.write(`${JSON.stringify(document, null, 2)}\n`);
}

/** Prints progress and errors on stderr, where they do not mix with the output of `--json`. */
export function note(text = ''): void {
  process.stderr.write(`${harmless(text)}\n`);
}

/** Rows in aligned columns. The last column is not padded, so it may be long. */
export function table(cells: readonly (readonly string[])[]): string {
  const rows = cells.map((row) => row.map((cell) => harmless(cell).replace(/\s*[\n\t]\s*/g, ' ')));
  const width = (cell = ''): number => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => width(row[column]))));
  const pad = (cell: string, column: number): string =>
    cell + ' '.repeat((widths[column] ?? width(cell)) - width(cell));
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
