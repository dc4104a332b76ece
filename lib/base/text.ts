import { stripVTControlCharacters } from 'node:util';

/** A program's output without its colours and other control characters. */
export function plainText(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, '\n')
    .replace(/[^\P{Cc}\n\t]/gu, '');
}

export function oneLine(text: string, maxCharacters: number): string {
  const characters = [...plainText(text).replace(/\s+/g, ' ').trim()];
  return characters.length > maxCharacters
    ? `${characters.slice(0, maxCharacters - 1).join('')}…`
    : characters.join('');
}

/** `1 job`, `2 jobs` */
export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** `a, b and 3 more` */
export function firstOf(items: readonly string[], limit: number): string {
  const rest = items.length > limit ? ` and ${items.length - limit} more` : '';
  return items.slice(0, limit).join(', ') + rest;
}

export const MAX_QUOTED = 200;

/** A user's text as a message shows it: on one line, not too long, and with nothing invisible. */
export function quote(text: string): string {
  const shown = JSON.stringify(text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}...` : text);
  return shown.replace(/(?! )[\p{Z}\p{Cf}\p{Cc}]/gu, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}

/** The form that the name of a source, a matrix key or a secret has in a variable. */
export function variableName(name: string): string {
  return name.toUpperCase().replace(/[^A-Z0-9]/g, '_');
}

/** `text` as one word of a shell command, whatever it holds. */
export const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
