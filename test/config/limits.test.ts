import { join } from 'node:path';
import { readPipelineFile } from '../../lib/config';
import { tempFolder } from '../support/paths';
import { errors, read, withTest } from './support';

const numbers = (count: number) => Array.from({ length: count }, (_, at) => at);
const list = (count: number) => JSON.stringify(numbers(count));
const nested = (depth: number) => withTest(`hyperparameters: { a: ${'['.repeat(depth)}${']'.repeat(depth)} }`);
const aliases = (item: (alias: string) => string) =>
  numbers(40)
    .map((at) => `a${at}: &a${at} ${at === 0 ? '{ x: 1 }' : item(`*a${at - 1}`)}`)
    .join('\n');

test.each([
  ['a large text', `${withTest('')}#${'x'.repeat(1 << 20)}`, 'larger than 1 MB'],
  ['a text that is large as JSON', withTest(`setup: '${'"'.repeat(600_000)}'`), 'As JSON, the description is larger'],
  ['an alias bomb', aliases((alias) => `[${alias}, ${alias}]`), 'aliases expand the description past 1 MB'],
  ['a merge bomb', aliases((alias) => `{ <<: [${alias}, ${alias}] }`), 'aliases expand the description past 1 MB'],
  ['an alias of itself', 'a: &a [*a]', 'nested more than 100 deep'],
  ['a merge of itself', 'a: &a { <<: *a }', 'nested more than 100 deep'],
  ['nesting of 101', nested(97), 'nested more than 100 deep'],
  ['brackets without end', '['.repeat(1_000_000), 'nested more than 100 deep'],
  ['dashes without end', '- '.repeat(500_000), 'nested more than 100 deep'],
  ['syntax errors without end', `[${','.repeat(200_000)}`, 'Unexpected ,'],
  ['1,001 cells', withTest(`matrix: { a: ${list(1001)} }`), 'This makes 1,001 jobs, and a run has at most 1,000'],
  ['1,001 jobs', `tests: { ${numbers(1001).map((at) => `t${at}: { command: x }`)} }`, 'This makes 1,001 jobs'],
  ['an include too many', withTest(`matrix: { a: ${list(1000)} }, matrixInclude: [{ a: x }]`), 'This makes 1,001 jobs'],
  ['a matrix bomb', withTest(`matrix: { ${numbers(30).map((at) => `k${at}: ${list(100)}`)} }`), 'over a billion jobs'],
  [
    'a matrix bomb with an exclusion',
    withTest(`matrix: { a: ${list(1000)}, b: ${list(1000)} }, matrixExclude: [{ a: 1 }]`),
    '1,000,000 combinations',
  ],
  ['33 matrix keys', withTest(`matrix: { ${numbers(33).map((at) => `k${at}: [1]`)} }`), 'at most 32 keys'],
  [
    'settings that multiply',
    withTest(`matrix: { a: [${'x'.repeat(1000)}] }, env: { A: "${'${{matrix.a}}'.repeat(20_000)}" }`),
    'more than 10 MB',
  ],
])('%s is refused by name', (_, text, message) => {
  expect(errors(text)).toEqual([expect.stringContaining(message)]);
});

test('what is just within the limits passes', () => {
  expect(errors(nested(96))).toEqual([]);
  expect(errors(withTest('timeout: 2150m'))).toEqual([]);
  expect(read(withTest(`matrix: { a: ${list(501)}, b: [1, 2] }, matrixExclude: [{ a: 0 }]`)).jobs).toHaveLength(1000);
  expect(read(withTest(`matrix: { a: ${list(1000)} }, setup: ${'x'.repeat(30_000)}`)).jobs).toHaveLength(1000);
  const chain = numbers(1000).map((at) => `f${at}: { command: x, needs: [${at < 999 ? `f${at + 1}` : ''}] }`);
  expect(read(`fixtures: { ${chain} }`).jobs[0]?.id).toBe('f999');
});

test('a large file is refused without being read to its end, wherever a character is cut', () => {
  for (const start of ['#', '# ']) {
    const file = join(tempFolder({ 'big.yaml': start + 'é'.repeat(1 << 20) }), 'big.yaml');
    expect(() => readPipelineFile(file)).toThrow('larger than 1 MB');
  }
});

test('checking stops after 200 errors, and says so', () => {
  const found = errors(withTest(`needs: ${list(5000)}`));
  expect(found).toHaveLength(201);
  expect(found).toContainEqual(expect.stringContaining('Checking stopped after 200 errors'));
});
