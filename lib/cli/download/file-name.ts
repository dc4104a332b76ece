import { sha256 } from '../../base/hash';

const MAX_BYTES = 200;

/** Any text as one name in a folder. A cell's id may hold slashes, and the jobs of a run wrote its records. */
export function fileName(text: string): string {
  const name = text.replace(/[\p{Cc}%/\\:*?"<>|]|^\./gu, (character) => `%${Buffer.from(character).toString('hex')}`);
  if (Buffer.byteLength(name) <= MAX_BYTES) return name;
  return `${[...name].slice(0, 40).join('')}-${sha256(text).slice(0, 16)}`;
}
