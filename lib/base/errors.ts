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
