import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../support/paths';
import { mustRun } from '../support/programs';
import { FENCE, pages, read } from './pages';

test.each(pages)('the links of %s lead somewhere', (page) => {
  const anchors = (path: string) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = [
    ...read(page)
      .replace(FENCE, '')
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\((?!https?:)([^)]*)\)/g),
  ];
  const broken = links
    .map(([, link]) => link)
    .filter((link) => {
      const [file, anchor] = link.split('#');
      const path = file ? join(dirname(page), file) : page;
      return !existsSync(join(ROOT, path)) || (anchor && !anchors(path).includes(anchor));
    });
  expect(broken).toEqual([]);
});

test('the README lists every page', () => {
  expect(pages.filter((page) => page.startsWith('docs/') && !read('README.md').includes(`(${page})`))).toEqual([]);
});

test('outside its reference, the manual has at most 25 pages and 20,000 words, as `wc -w` counts them', () => {
  const manual = pages.filter((page) => !/^(examples|docs\/reference)\//.test(page));
  expect(manual.length).toBeLessThanOrEqual(25);
  expect(manual.flatMap((page) => read(page).match(/\S+/g) ?? []).length).toBeLessThanOrEqual(20_000);
});

test('the reference is the code as it stands; after a change that you meant, run `npm run docs`', async () => {
  expect(await mustRun('npm', ['run', '--silent', 'reference', '--', '--check'], { cwd: ROOT })).toBe('');
});

test('every message in docs/troubleshooting.md is one that the code gives', () => {
  const files = readdirSync(join(ROOT, 'lib'), { recursive: true, encoding: 'utf8' });
  const source = files.flatMap((file) => (file.endsWith('.ts') ? read(join('lib', file)) : [])).join('\n');
  const firstCells = read('docs/troubleshooting.md').match(/^\| `[^|]*/gm)!;
  const fragments = firstCells.flatMap((cell) => cell.replaceAll('`, `', '…').split('`')[1].split('…'));
  expect(fragments.length).toBeGreaterThan(10);
  expect(fragments.filter((fragment) => !source.includes(fragment.trim()))).toEqual([]);
});
