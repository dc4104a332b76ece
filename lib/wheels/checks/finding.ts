import type { FindingCode } from '../finding-codes';
import type { Finding } from '../wheel-info';

const MAX_NAMED = 8;
const MAX_MESSAGE = 2000;

/** `message` says what is wrong, and then what to do. It may hold text from the wheel, which is made harmless. */
function finding(severity: Finding['severity'], code: FindingCode, message: string, path?: string): Finding {
  const half = MAX_MESSAGE / 2;
  const short = message.length > MAX_MESSAGE ? `${message.slice(0, half)}...${message.slice(-half)}` : message;
  return { severity, code, message: printable(short), ...(path !== undefined && { path }) };
}

export const error = (code: FindingCode, message: string, path?: string) => finding('error', code, message, path);
export const warning = (code: FindingCode, message: string, path?: string) => finding('warning', code, message, path);
export const errorIf = (isCertain: boolean, code: FindingCode, message: string, path?: string) =>
  finding(isCertain ? 'error' : 'warning', code, message, path);

/** Without the characters that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}

/** `a, b and c`, cut short if there are many. */
export function listed(items: Iterable<string>): string {
  const all = [...new Set(items)];
  const shown = all.length > MAX_NAMED ? [...all.slice(0, MAX_NAMED - 1), `${all.length - MAX_NAMED + 1} more`] : all;
  return shown.length > 1 ? `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}` : shown.join('');
}
