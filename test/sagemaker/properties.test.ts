import fc from 'fast-check';
import { parseJson, writeJson } from '../../lib/base/json';
import type { Value } from '../../lib/base/values';
import { convertParameter } from '../../lib/sagemaker';
import { parseLiteral } from '../../lib/sagemaker/python/literal';
import { regexProblem } from '../../lib/sagemaker/python/regex';
import { compactJson, repr } from '../../lib/sagemaker/python/values';
import { FUZZ_TARGETS } from '../support/fuzz-targets';
import { askPython, pick } from './support';

test.each(Object.entries(FUZZ_TARGETS))('%s: any input gives a value or a coded error', (_, property) => {
  fc.assert(property, { numRuns: 1500 });
});

const joined = (pieces: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((parts) => parts.join(''));

// Long-assigned characters only: Node and Python may know different versions of Unicode.
const strings = joined([...'a9 \'"\\\n\t\0\x7f\xa0\xadéß\u2028\ue000\uff5e🚀\u{e0001}'], 5);
const { value: values } = fc.letrec<{ value: Value }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      fc.constant(null),
      fc.boolean(),
      fc.bigInt(),
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      strings,
    ),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.array(fc.tuple(strings, tie('value')), { maxLength: 4 }).map((members) => new Map(members)),
  ),
}));

describe('against CPython', () => {
  test('repr, sorted JSON, and a round trip through pickle', async () => {
    const texts = fc.sample(values, 400).map(writeJson);
    const answers = await askPython<string[]>(
      `import pickle
def answer(text):
    value = json.loads(text)
    return repr(value), json.dumps(value, sort_keys=True, separators=(",", ":")), pickle.dumps(value, 2 + len(text) % 4).hex()`,
      texts,
    );
    for (const [index, text] of texts.entries()) {
      const [shown, compact, hex] = answers[index];
      const value = parseJson(text);
      expect([repr(value), compactJson(value), await pick(Buffer.from(hex, 'hex'))]).toEqual([shown, compact, text]);
    }
  });

  test('int() and float()', async () => {
    const texts = fc.sample(joined([...'0019__..eE+- \u00a0\x1c٣５', 'inf', 'NaN'], 5), 4000);
    const answers = await askPython(
      `def attempt(convert, text):
    try: return repr(convert(text))
    except ValueError: return None
def answer(text): return attempt(int, text), attempt(float, text)`,
      texts,
    );
    const ours = texts.map((text) =>
      (['integer', 'float'] as const).map((type) => orNull(() => repr(convertParameter(text, type)))),
    );
    expect(ours).toEqual(answers);
  });

  test('a literal that we accept means what it does to Python', async () => {
    const pieces = [...'[](),,-+._e0019 ', "'a'", '"\\d\\b"', "'\\x41\\101\\u00e9\\''", '{"k":', '}'];
    const accepted = fc.sample(joined(pieces, 7), 30_000).filter((text) => orNull(() => parseLiteral(text)) !== null);
    const code =
      'import ast\ndef answer(text): return json.dumps(ast.literal_eval(text.strip()), separators=(",", ":"))';
    expect(accepted.length).toBeGreaterThan(1000);
    expect(accepted.map((text) => compactJson(parseLiteral(text)))).toEqual(await askPython(code, accepted));
  });

  test('which regular expressions compile', async () => {
    const patterns =
      String.raw`.* (?i)a (?P<n>a)(?P=n) (?<n>a) (?p<n>a) (?<=a)b (?#note)a (?#note (?s:a) []] [(?<] \(?<a \e \d+\Z * [ ( a) a** [z-a] \1 (a)\1 \1(a) (?:a)\1 [\1] \101 \\1 (?<=a+)b (?<!a?)b (?<=a{2})b (?<=a{2,})b (?<=[*]\+)b+ a\ `
        .trim()
        .split(' ');
    const code = `import re
def answer(pattern):
    try: return bool(re.compile(pattern))
    except re.error: return False`;
    const answers = await askPython(code, patterns);
    expect(patterns.map((pattern) => [pattern, !regexProblem(pattern)])).toEqual(
      patterns.map((pattern, at) => [pattern, answers[at]]),
    );
  });
});

function orNull<T>(work: () => T) {
  try {
    return work();
  } catch {
    return null;
  }
}
