// Wording: texts, counts, sizes and times, as people read them.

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

export function duration(seconds: number): string {
  if (seconds < 59.95) return `${seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function fileSize(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  if (bytes < 1e6) return `${(bytes / 1e3).toFixed(1)} kB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

/** A time of any size to three digits, such as `1.30 ms`. */
export function shortTime(seconds: number): string {
  const rounded = Number(seconds.toPrecision(3));
  const units = [
    ['s', 1],
    ['ms', 1e-3],
    ['µs', 1e-6],
  ] as const;
  const [unit, size] = units.find(([, size]) => rounded >= size) ?? ['ns', 1e-9];
  return `${rounded >= 1000 ? rounded : (rounded / size).toPrecision(3)} ${unit}`;
}

/** Reads `20260102030405`, with or without milliseconds after it, in UTC. Undefined if that is no time. */
export function timeOfDigits(digits: string): Date | undefined {
  const iso = digits.padEnd(17, '0').replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})$/, '$1-$2-$3T$4:$5:$6.$7Z');
  return iso.endsWith('Z') && !Number.isNaN(Date.parse(iso)) ? new Date(iso) : undefined;
}

/** `20260131-020000` */
export function compactTime(iso: string): string {
  return iso.slice(0, 19).replace(/[-:]/g, '').replace('T', '-');
}
