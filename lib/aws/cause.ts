/**
 * The message in the `Cause` of a Step Functions error, which is JSON from a Lambda function and otherwise plain text.
 */
export function errorMessage(cause: string): string {
  try {
    return String(JSON.parse(cause).errorMessage ?? cause);
  } catch {
    return cause;
  }
}
