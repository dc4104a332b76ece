import { closest, distance } from 'fastest-levenshtein';

/** A failure that we foresaw. Its message is for people and needs no stack trace; its code is for programs. */
export class CodedError extends Error {
  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    // Lambda and Step Functions pass on an error's name and drop its other members.
    this.name = code;
  }
}

/** The user gave us something that we cannot use. The message says what, where and how to fix it; the CLI exits 2. */
export class InputError extends CodedError {
  constructor(message: string, code = 'bad-input') {
    super(code, message);
  }
}

/** The `code` of our own errors and of Node's (`ENOENT`). It avoids `instanceof`, which fails across realms. */
export function codeOf(error: unknown): string | undefined {
  return typeof error === 'object' && error !== null && 'code' in error ? String(error.code) : undefined;
}

export function messageOf(error: unknown): string {
  const message = typeof error === 'object' && error !== null && 'message' in error ? error.message : error;
  // A refused connection is an AggregateError with a code and no message.
  return String(message) || (codeOf(error) ?? 'unknown error');
}

/** One finding about a configuration file. */
export interface Diagnostic {
  readonly severity: 'error' | 'warning';
  readonly code: string;
  /** The keys that lead to the value, such as `$.tests.unit.needs[0]`. */
  readonly path: string;
  /** What is wrong and how to fix it. */
  readonly message: string;
  readonly line?: number;
}

/** What `validate-config` and `gpu-wheels validate` answer for every kind of file. */
export interface Validation<Effective> {
  readonly valid: boolean;
  readonly diagnostics: readonly Diagnostic[];
  readonly effective: Effective;
}

export function hasErrors(diagnostics: readonly Diagnostic[]): boolean {
  return diagnostics.some(({ severity }) => severity === 'error');
}

/** One line in the shape that editors and CI logs turn into a link. */
export function formatDiagnostic(file: string, { severity, path, message, line }: Diagnostic): string {
  return `${line === undefined ? file : `${file}:${line}`}: ${severity}: ${path}: ${message}`;
}

/** The sentence that follows "there is no such name": the likely intent of a typo, or else the choices. */
export function suggest(given: string, choices: Iterable<string>): string {
  const names = [...choices];
  if (names.length === 0) return 'There are none.';
  const folded = names.map((name) => name.toLowerCase());
  const best = closest(given.toLowerCase(), folded);
  if (distance(given.toLowerCase(), best) <= Math.max(1, Math.round(best.length / 3))) {
    return `Did you mean "${names[folded.indexOf(best)]}"?`;
  }
  const shown = names.slice(0, 30);
  return `Choose from: ${shown.join(', ')}${shown.length < names.length ? ', ...' : '.'}`;
}
