import { sha256 } from '../../base/hash';

const MAX_BYTES = 200;

/**
 * Makes any text safe as a file name. A cell's id may hold slashes, and names in a run's records were written by its
 * jobs.
 */
export function fileName(text: string): string {
  const name = text.replace(/[\p{Cc}%/\\:*?"<>|]|^\./gu, (character) => `%${Buffer.from(character).toString('hex')}`);
  if (Buffer.byteLength(name) <= MAX_BYTES) return name;
  return `${[...name].slice(0, 40).join('')}-${sha256(text).slice(0, 16)}`;
}
