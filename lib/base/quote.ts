export const MAX_QUOTED = 200;

/** A user's text as a message shows it: on one line, not too long, and with nothing invisible. */
export function quote(text: string): string {
  const shown = JSON.stringify(text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}...` : text);
  return shown.replace(/(?! )[\p{Z}\p{Cf}\p{Cc}]/gu, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}
