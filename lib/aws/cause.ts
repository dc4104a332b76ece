/** The cause of a function's error is JSON, and any other is plain text. */
export function errorMessage(cause: string): string {
  try {
    return String(JSON.parse(cause).errorMessage ?? cause);
  } catch {
    return cause;
  }
}
