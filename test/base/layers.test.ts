// Holds the layout that docs/architecture.md describes.

import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { withNeeds } from '../../lib/base/collections';
import { ROOT } from '../support/paths';

const LIB = join(ROOT, 'lib');
const read = (file: string) => readFileSync(join(LIB, file), 'utf8');
const files = readdirSync(LIB, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
const imports = new Map(
  files.map((file) => {
    const paths = [...read(file).matchAll(/(?:from |import\(|require\()'(\.[^']*?)(?:\.js)?'/g)].map(([, path]) =>
      join(dirname(file), path),
    );
    return [file, paths.flatMap((path) => [`${path}.ts`, `${path}/index.ts`].filter((one) => files.includes(one)))];
  }),
);
const folderOf = (file: string) => file.split('/')[0];

test('a folder imports only from those that the architecture lists below it', () => {
  const page = readFileSync(join(ROOT, 'docs/architecture.md'), 'utf8');
  const layers = [...page.matchAll(/^\| `lib\/(\w+)\/`/gm)].map(([, folder]) => folder);
  const inFolders = files.filter((file) => file.includes('/'));
  expect(layers.toSorted()).toEqual([...new Set(inFolders.map(folderOf))].sort());
  const upwards = inFolders.flatMap((file) =>
    imports
      .get(file)!
      .flatMap((other) =>
        layers.indexOf(folderOf(other)) < layers.indexOf(folderOf(file)) ? `${file} > ${other}` : [],
      ),
  );
  expect(upwards).toEqual([]);
});

test('no file imports itself by way of others, not even for a type', () => {
  const importsOf = (file: string) => imports.get(file)!;
  expect(files.filter((file) => withNeeds(importsOf(file), importsOf).has(file))).toEqual([]);
});

test('the engine knows no mode of a run, and no step after Plan reads the description or the input', () => {
  const modes = /replay|probe|untrusted|`from`|(?<!Array|Buffer)\.from\b|\.request\b|parsePipeline/i;
  expect(files.filter((file) => folderOf(file) === 'engine' && modes.test(read(file)))).toEqual([]);
});
