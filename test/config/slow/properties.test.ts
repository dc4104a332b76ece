import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import * as yaml from 'yaml';
import { Expr } from '../../../lib/config/expr';
import { parseTemplate } from '../../../lib/config/expressions/parse';
import { resolveSettings } from '../../../lib/config/expressions/settings';
import type { Pipeline } from '../../../lib/config/pipeline';
import { checkSpec, validatePipeline, validateSpec } from '../../../lib/config/validate';
import { ROOT } from '../../support/paths';
import { read, runValues } from '../support';

const awkward = fc.constantFrom(
  '3.10',
  '007',
  'null',
  'true',
  '1e3',
  '<<',
  '*a',
  '# ',
  '\r\n',
  '\u2028',
  '\u0085',
  '\ufeff',
);
const text = fc
  .oneof(awkward, fc.string({ unit: 'binary' }), fc.string())
  .filter((one) => !one.includes('\0') && !one.includes('${{'));
const scalar = fc.oneof(text, fc.boolean(), fc.bigInt(), fc.double({ noNaN: true, min: -1e200, max: 1e300 }));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    scalar,
    fc.constantFrom(null, Expr.parameter('P'), Expr.matrix('a'), Expr.float(4)),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(text, tie('value'), { maxKeys: 3 }),
  ),
}));
const name = fc.constantFrom('a', 'b', 'c', '__proto__', 'constructor', 'kind');
const axis = fc.subarray(['3.10', 3.1, 32, 1e-7, true, 'x y', Expr.float(2)], { minLength: 1, maxLength: 2 });
const job = fc.record({
  command: text.map((one) => `echo ${one}`),
  matrix: fc.record({ a: axis, b: axis }),
  env: fc.dictionary(name, text),
  hyperparameters: fc.dictionary(name, value),
  profiler: fc.constant({ python: { startStep: 1, numSteps: 2 }, detailed: {} }),
});
const spec = fc.record({
  name: fc.constant('any'),
  parameters: fc.record({ P: fc.record({ type: fc.constant('string' as const), default: scalar }) }),
  wheels: fc.record({ w: job }),
  tests: fc.dictionary(name, job, { maxKeys: 2 }),
});

/** By what tells cells apart whatever the order of their matrix keys. */
async function allSettings(pipeline: Pipeline) {
  const entries = pipeline.jobs.map(async (one) => [
    JSON.stringify([one.name, one.matrix]),
    JSON.stringify(await resolveSettings(one, runValues(pipeline))),
  ]);
  return Object.fromEntries(await Promise.all(entries));
}

test('the text of a pipeline reads back as that pipeline', () => {
  fc.assert(
    fc.property(spec, (given) => {
      const pipeline = checkSpec(given).pipeline;
      const again = read(pipeline.text);
      expect(again.text).toBe(pipeline.text);
      expect(again).toEqual(pipeline);
    }),
  );
});

test('the order of keys changes no setting', async () => {
  const reversed = (one: any): any => {
    if (Array.isArray(one)) return one.map(reversed);
    if (typeof one !== 'object' || one === null) return one;
    return Object.fromEntries(
      Object.entries(one)
        .map(([key, member]) => [key, reversed(member)])
        .reverse(),
    );
  };
  await fc.assert(
    fc.asyncProperty(spec, async (given) => {
      const other = read(checkSpec(reversed(given)).pipeline.text);
      expect(await allSettings(other)).toEqual(await allSettings(checkSpec(given).pipeline));
    }),
    { numRuns: 40 },
  );
});

test('any text gives expressions that spell it, or a coded error', () => {
  const piece = fc.constantFrom(
    ...`\${{|\${{ |}}| }}|matrix|Steps|.Result|.a|[0]|['|']|'|"|4.0|1e999|-|é| `.split('|'),
  );
  fc.assert(
    fc.property(fc.string({ unit: piece, maxLength: 9 }), (given) => {
      let spelled: unknown;
      try {
        spelled = parseTemplate(given).map((part) => (typeof part === 'string' ? part : part.written));
      } catch (error) {
        return expect(error).toMatchObject({ code: 'bad-expression' });
      }
      return expect((spelled as string[]).join('')).toBe(given);
    }),
    { numRuns: 3000 },
  );
});

describe('a damaged description gives a pipeline or an error, never a crash', () => {
  const example = readFileSync(join(ROOT, 'examples/cuda-extension/pipeline.yaml'), 'utf8');
  const expectVerdict = ({ pipeline, diagnostics }: ReturnType<typeof validatePipeline>) => {
    expect(diagnostics.some(({ severity }) => severity === 'error')).toBe(pipeline === undefined);
    if (pipeline) expect(read(pipeline.text).text).toBe(pipeline.text);
  };

  test('in its text', () => {
    const insert = fc.string({ unit: fc.constantFrom(...'[]{}:,&*!|>-?#"\'\n\t x1'), maxLength: 3 });
    fc.assert(
      fc.property(fc.integer({ min: 0, max: example.length }), fc.nat(30), insert, (at, cut, added) =>
        expectVerdict(validatePipeline(example.slice(0, at) + added + example.slice(at + cut))),
      ),
      { numRuns: 200 },
    );
  });

  test('in its values', () => {
    const whole = JSON.stringify(yaml.parse(example));
    fc.assert(
      fc.property(fc.array(fc.nat(), { minLength: 1, maxLength: 5 }), fc.jsonValue({ maxDepth: 2 }), (steps, junk) => {
        const damaged = JSON.parse(whole);
        let [holder, key, part] = [damaged, '', damaged];
        for (const step of steps) {
          if (typeof part !== 'object') break;
          [holder, key] = [part, Object.keys(part)[step % Object.keys(part).length]!];
          part = holder[key];
        }
        holder[key] = junk;
        expectVerdict(validateSpec(damaged));
      }),
      { numRuns: 400 },
    );
  });
});
