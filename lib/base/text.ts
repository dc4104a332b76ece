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
