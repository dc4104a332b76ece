import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import * as yaml from 'yaml';
import { EXECUTION_NAMES } from '../../../lib/config/expressions/parse';
import { ROOT } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { withTest } from '../support';

const file = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const published = file('schema/pipeline.schema.json');
const validate = new Ajv({ allowUnionTypes: true, strictTypes: false }).compile(JSON.parse(published));
const accepts = (text: string) => validate(yaml.parse(text, { merge: true }));

function* keysOf(schema: any): Generator<[string, any]> {
  for (const [key, property] of Object.entries(schema.properties ?? {}))
    yield* [[key, property], ...keysOf(property)] as any;
  if (schema.additionalProperties) yield* keysOf(schema.additionalProperties);
}
const keys = [...keysOf(JSON.parse(published))];

test('the published schema is fresh (npm run schema writes it)', async () => {
  expect(published).toBe(
    await mustRun(process.execPath, ['--import', 'tsx', 'scripts/schema.ts', '--print'], { cwd: ROOT }),
  );
});

test('every key has a description', () => {
  expect(keys.length).toBeGreaterThan(100);
  expect(keys.filter(([, { description }]) => !/^(?!undefined).{10,}\.$/.test(description))).toEqual([]);
});

const examples = readdirSync(join(ROOT, 'examples')).filter((name) =>
  existsSync(join(ROOT, 'examples', name, 'pipeline.yaml')),
);
test.each(examples)('the example %s fits it', (name) => {
  expect([accepts(file(`examples/${name}/pipeline.yaml`)), validate.errors]).toEqual([true, null]);
});

test('it takes what the reader takes', () => {
  expect(accepts(withTest('python: 3.10, env: { A: 1, B: true }, needs: , profiler: { detailed: }'))).toBe(true);
  expect(accepts(withTest('matrix: { a: [[x]] }, install: "${{ matrix.a }}", optional: "${{ matrix.b }}"'))).toBe(true);
});

test.each([
  withTest('comand: x'),
  withTest('results: xml'),
  withTest('matrix: { a: [[[1]]] }'),
  withTest('optional: sometimes'),
  withTest('install: pytest'),
  withTest('', 'sources: { a: { url: u, path: . } }'),
  'tests: { t: { image: a } }',
])('it refuses %s', (text) => {
  expect(accepts(text)).toBe(false);
});

test('docs/pipeline-file.md names every execution variable', () => {
  const page = file('docs/pipeline-file.md');
  const firstCells = page.match(/^\|[^|]*/gm)?.join('') ?? '';
  expect(EXECUTION_NAMES.filter((name) => !firstCells.includes(`Execution.${name}`))).toEqual([]);
});
