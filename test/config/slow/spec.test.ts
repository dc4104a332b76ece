import { Duration, Lazy, Token } from 'aws-cdk-lib/core';
import { Expr } from '../../../lib/config/expr';
import { possibleImages } from '../../../lib/config/expressions/settings';
import { checkSpec, validateSpec } from '../../../lib/config/validate';
import { read, settingsOf } from '../support';

const token = Lazy.string({ produce: () => 'later' });
const withTest = (job: object, rest = {}): any => ({ tests: { t: { command: 'x', ...job } }, ...rest });
const codes = (spec: any) => validateSpec(spec).diagnostics.map(({ code }) => code);

test('code and a file give one pipeline', () => {
  const spec = withTest({ matrix: { py: ['3.10'], n: [2] }, retries: 1, image: undefined }, { name: 'same' });
  expect(checkSpec(spec).pipeline).toEqual(read(JSON.stringify(spec)));
});

test('a whole number is an int, and Expr writes each kind of expression', async () => {
  const hyperparameters = {
    int: 4,
    half: 0.5,
    float: Expr.float(4),
    literal: Expr.literal("${{ it's }}"),
    parameter: Expr.parameter('Rate'),
    matrix: Expr.matrix('scale'),
    commit: Expr.commit('my-core'),
    result: Expr.result('py3.10', "a 'key'", -1),
    run: [Expr.RUN_ID, Expr.PIPELINE_NAME, Expr.START_DATE_TIME, Expr.DATE, Expr.CHANNEL].join(' '),
  };
  const pipeline = checkSpec(
    withTest(
      { needs: ['py3.10'], matrix: { scale: [Expr.float(2)] }, hyperparameters },
      {
        parameters: { Rate: { type: 'float', default: Expr.float(1) } },
        sources: { 'my-core': { path: '.' } },
        fixtures: { 'py3.10': { command: 'x' } },
      },
    ),
  ).pipeline;
  expect((await settingsOf(pipeline, { results: { 'py3.10': `{"a 'key'": [1, 2]}` } })).hyperparameters).toEqual({
    int: '4',
    half: '0.5',
    float: '4.0',
    literal: `"\${{ it's }}"`,
    parameter: '1.0',
    matrix: '2.0',
    commit: '"commit-of-my-core"',
    result: '2',
    run: '"run-1 pipeline 2026-01-02T03:04:05.000Z 2026-01-02 nightly"',
  });
  expect(() => Expr.float(Number.NaN)).toThrow('finite');
  expect(() => Expr.result('a', 1.5)).toThrow('a string or a whole number');
});

test('CDK tokens pass where they can wait for deployment, and stay in the text', () => {
  const pipeline = checkSpec(
    withTest(
      {
        image: `${token}:1`,
        env: { A: token },
        secrets: { B: token },
        install: [token],
        hyperparameters: { a: [token] },
      },
      {
        name: token,
        parameters: { P: { type: 'integer', default: token } },
        sources: {
          a: { url: `https://${token}/a.git`, ref: token, secret: token },
          b: { url: token, connection: token },
        },
        registries: { 'nvcr.io': { secret: token } },
      },
    ),
  ).pipeline;
  expect(pipeline.text.split(token)).toHaveLength(14);
  expect(possibleImages(pipeline)).toEqual([`${token}:1`]);
  expect(() => read(pipeline.text.replaceAll(token, '1'))).not.toThrow();
  expect(() => read(pipeline.text.replaceAll(token, '-x'))).toThrow('is not a git ref');
});

test.each([
  ['a key', withTest({ env: { [token]: 'x' } })],
  ['a nested key', withTest({ hyperparameters: { a: { [token]: 'x' } } })],
  ['the name of a job', { tests: { [token]: { command: 'x' } } }],
  ['compute', withTest({ compute: token })],
  ['needs', withTest({ needs: [token] })],
  ['a matrix', withTest({ matrix: { a: [token] } })],
  ['an include', withTest({ matrixInclude: [{ a: token }] })],
  ['the channel', withTest({}, { publish: { channel: token } })],
  ['a number', withTest({ hyperparameters: { a: Token.asNumber({ Ref: 'a' }) } })],
  ['a list', withTest({ install: Token.asList({ Ref: 'a' }) })],
])('a CDK token is refused in %s', (_, spec) => {
  expect(codes(spec)).toEqual(['token']);
});

test('a token cannot carry a password into a URL', () => {
  expect(codes(withTest({}, { sources: { a: { url: `https://${token}@example.com/a.git` } } }))).toEqual([
    'credentials',
  ]);
});

test('what is not data is refused, by its path', () => {
  expect(() => checkSpec(withTest({ timeout: Duration.hours(1), env: { A: () => 1 } })).pipeline).toThrow(
    /tests.t.timeout: Only text.*\n.*tests.t.env.A: Only text[^\n]*$/,
  );
  const loop: any[] = [];
  loop.push(loop);
  expect(codes(withTest({ hyperparameters: { loop } }))).toEqual(['limit']);
});
