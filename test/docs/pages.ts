import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/paths';

export const pages = [
  'README.md',
  ...['docs', 'examples'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
      .filter((path) => path.endsWith('.md'))
      .map((path) => join(folder, path)),
  ),
];
export const read = (page: string) => readFileSync(join(ROOT, page), 'utf8');
export const FENCE = /^( *)```(\w*)\n([\s\S]*?)^\1```/gm;
