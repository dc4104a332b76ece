import { stripVTControlCharacters } from 'node:util';
import { createColors } from 'picocolors';
import { plainText } from '../base/text';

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

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm and some terminals deliver one Ctrl-C twice. */
const ECHO_MS = 1000;

/** Does `work` with a signal that fires on Ctrl-C, so that it can end its jobs. A second Ctrl-C does not wait. */
export async function untilInterrupted<T>(
  work: (signal: AbortSignal) => Promise<T>,
  saying = 'Stopping the jobs.',
): Promise<T> {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const interrupt = (name: NodeJS.Signals): void => {
    if (firstAt === undefined) {
      firstAt = Date.now();
      note(`${saying} Press Ctrl-C again to leave at once.`);
      controller.abort();
    } else if (name === 'SIGINT' && Date.now() - firstAt > ECHO_MS) process.exit(EXIT.failed);
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    return await work(controller.signal);
  } finally {
    for (const name of SIGNALS) process.off(name, interrupt);
  }
}
