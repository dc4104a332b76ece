import { join } from 'node:path';
import { readPipelineFile } from '../../../lib/config/validate';
import { runMeasured } from '../../support/measured';
import { tempFolder } from '../../support/paths';
import { CLI } from '../../support/programs';
import { errors, read, withTest } from '../support';

const numbers = (count: number) => Array.from({ length: count }, (_, at) => at);
const list = (count: number) => JSON.stringify(numbers(count));
const brackets = (depth: number) => '['.repeat(depth) + ']'.repeat(depth);
const nested = (depth: number) => withTest(`hyperparameters: { a: ${brackets(depth)} }`);
const aliases = (item: (alias: string) => string) =>
  numbers(40)
    .map((at) => `a${at}: &a${at} ${at === 0 ? '{ x: 1 }' : item(`*a${at - 1}`)}`)
    .join('\n');

const MB = 2 ** 20;
const padded = (text: string, size: number) => text.padEnd(size, ' ');
const training = (value: string) =>
  `{"hyperparameters": {"a": ${value}}, "resourceConfig": {"hosts": ["a"], "current_host": "a"}, "inputDataConfig": {}}`;

async function validateWithin256MiB(text: string) {
  const { code, stderr, mebibytes } = await runMeasured([CLI, 'validate', join(tempFolder({ text }), 'text')]);
  expect(mebibytes).toBeLessThan(256);
  return { code, stderr };
}

test.each<[string, (amount: number) => string, number, string]>([
  ['bytes', (size) => padded(withTest(`setup: ${'x'.repeat(1e6)}`), size), MB, 'larger than 1 MB'],
  ['cells', (count) => withTest(`matrix: { a: ${list(count)} }`), 1000, '1,001 jobs, and a run has at most 1,000'],
  ['depth', (depth) => nested(depth - 4), 100, 'nested more than 100 deep'],
  ['values', (count) => withTest(`hyperparameters: { a: [${'1,'.repeat(count - 11)}] }`), 100_000, '100,000 keys'],
  [
    'kibibytes of aliases',
    (size) => withTest(`hyperparameters: { a: [&a ${'x'.repeat(1021)}${', *a'.repeat(size - 1)}] }`),
    1023,
    '1 MB',
  ],
  ['bytes of a profiler file', (size) => padded('{"DisableProfiler": true}', size), MB, 'limit of 1 MB'],
  [
    'depth of a profiler file',
    (depth) => `{"DisableProfiler": true, "S3OutputPath": ${brackets(depth - 1)}}`,
    100,
    'more than 100 deep',
  ],
  ['bytes of a training file', (size) => padded(training('1'), size), MB, 'limit of 1 MB'],
  ['depth of a training file', (depth) => training(brackets(depth - 2)), 100, 'more than 100 deep'],
])('the limit on %s is exact, and holds within 256 MiB', async (_, text, limit, message) => {
  expect(await validateWithin256MiB(text(limit))).toEqual({ code: 0, stderr: '' });
  expect(await validateWithin256MiB(text(limit + 1))).toEqual({ code: 2, stderr: expect.stringContaining(message) });
});

test.each([
  ['numbers', `[${'1,'.repeat(450_000)}]`],
  ['lists', `[${`${brackets(50)},`.repeat(9000)}]`],
  ['nothings', '-\n'.repeat(450_000)],
])('900 KB of %s are refused within 256 MiB', async (_, text) => {
  expect(await validateWithin256MiB(text)).toEqual({ code: 2, stderr: expect.stringContaining('100,000 keys') });
});

test.each([
  ['a text that is large as JSON', withTest(`setup: '${'"'.repeat(600_000)}'`), 'As JSON, the description is larger'],
  ['an alias bomb', aliases((alias) => `[${alias}, ${alias}]`), 'aliases expand the description past 1 MB'],
  ['a merge bomb', aliases((alias) => `{ <<: [${alias}, ${alias}] }`), 'aliases expand the description past 1 MB'],
  ['an alias of itself', 'a: &a [*a]', 'nested more than 100 deep'],
  ['a merge of itself', 'a: &a { <<: *a }', 'nested more than 100 deep'],
  ['brackets without end', '['.repeat(1_000_000), 'nested more than 100 deep'],
  ['dashes without end', '- '.repeat(500_000), 'nested more than 100 deep'],
  ['syntax errors without end', `[${','.repeat(90_000)}`, 'Unexpected ,'],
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
