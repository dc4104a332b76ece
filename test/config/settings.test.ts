import { possibleImages, resolveImage } from '../../lib/config/expressions/settings';
import { bindParameters } from '../../lib/config/parameters';
import { JobSettings } from '../../lib/config/pipeline';
import { validateProfiler } from '../../lib/sagemaker';
import { errors, read, settingsOf, withTest } from './support';

const PARAMETERS = `parameters:
  Epochs: { type: integer, default: 2, allowed: [2, 3] }
  Rate: { type: float, default: 4 }
  Amp: { type: boolean, default: True }
  Tag: { type: string, default: 24.10, allowed: [24.10, 25.01] }
  Free: { type: string, default: x }
channels: { stable: { parameters: { Epochs: 3, Rate: 0.5 } } }
sources: { core: { path: . } }
fixtures:
  onnx: { command: x }
  many: { command: x, matrix: { n: [1, 2] } }
`;
const job = (keys: string) => withTest(keys, PARAMETERS);

describe('values keep their spelling or their type', () => {
  test.each([
    ['YAML', (text: string) => text.replaceAll('"', '')],
    ['JSON', (text: string) => text],
  ])('3.10 stays 3.10 in %s', async (_, write) => {
    const pipeline = read(
      write(`{ "parameters": { "P": { "type": "string", "default": 3.10 } },
  "sources": { "s": { "url": "u", "ref": 3.10 } },
  "tests": { "t": { "command": "x", "matrix": { "py": [3.10] }, "python": 3.10, "env": { "A": 3.10, "B": 1e3 } } } }`),
    );
    for (const one of [pipeline, read(pipeline.text)]) {
      expect(one.parameters.get('P')?.default).toBe('3.10');
      expect(one.sources.get('s')).toMatchObject({ ref: '3.10' });
      expect(one.jobs[0]).toMatchObject({ id: 't[py=3.10]', matrix: { py: '3.10' } });
      expect(await settingsOf(one)).toMatchObject({ python: '3.10', env: { A: '3.10', B: '1e3' } });
    }
  });

  test('hyperparameters are JSON, with floats as Python writes them', async () => {
    const values = 'a: 4.0, b: 1e-5, c: 4, d: "4", e: 12345678901234567890, f: [true, null], g: { z: 1, y: no }';
    expect((await settingsOf(withTest(`hyperparameters: { ${values} }`))).hyperparameters).toEqual({
      a: '4.0',
      b: '1e-05',
      c: '4',
      d: '"4"',
      e: '12345678901234567890',
      f: '[true,null]',
      g: '{"y":"no","z":1}',
    });
  });

  test.each([
    ['32', '32'],
    ['"32"', '"32"'],
    ['4.0', '4.0'],
    ['1e-5', '1e-05'],
    ['true', 'true'],
    ['3.10', '"3.10"'],
    ['007', '"007"'],
    ['1234e5', '"1234e5"'],
  ])('the matrix value %s is the hyperparameter %s, and as written in text', async (written, json) => {
    const keys = 'hyperparameters: { v: "${{ matrix.v }}" }, env: { V: "${{ matrix.v }}" }';
    const pipeline = read(withTest(`matrix: { v: [${written}] }, ${keys}`));
    for (const one of [pipeline, read(pipeline.text)]) {
      expect(await settingsOf(one)).toMatchObject({
        hyperparameters: { v: json },
        env: { V: written.replaceAll('"', '') },
      });
    }
  });

  test('a key named __proto__ survives the record of a run', async () => {
    const settings = await settingsOf(withTest('env: { __proto__: a }'));
    expect(Object.keys(JobSettings.parse(JSON.parse(JSON.stringify(settings))).env)).toEqual(['__proto__']);
  });
});

describe('an expression', () => {
  const results = { onnx: '{"models": ["a", "b"], "loss": 1.0, "odd key": {"z": 1, "a": null}}' };

  test.each([
    ['Parameters.Epochs', '2', '2'],
    ['Parameters.Rate', '4.0', '4.0'],
    ['Parameters.Amp', 'true', 'true'],
    ["Parameters['Tag']", '"24.10"', '24.10'],
    ['Execution.PipelineExecutionId', '"run-1"', 'run-1'],
    ['Execution.Date', '"2026-01-02"', '2026-01-02'],
    ['Sources.core.Commit', '"commit-of-core"', 'commit-of-core'],
    ['Steps.onnx.Result.models[0]', '"a"', 'a'],
    ['Steps.onnx.Result.models[-1]', '"b"', 'b'],
    ['Steps.onnx.Result.loss', '1.0', '1.0'],
    ["Steps.onnx.Result['odd key']", '{"z":1,"a":null}', '{"a":null,"z":1}'],
    ["Steps.onnx.Result['odd key'].a", 'null', ''],
    ['4.0', '4.0', '4.0'],
    ["'it''s ${{ }}'", '"it\'s ${{ }}"', "it's ${{ }}"],
  ])('%s keeps its type alone, and is text when joined', async (expression, json, text) => {
    const whole = `\${{ ${expression} }}`;
    const keys = `needs: [onnx], env: { A: "${whole}" }, hyperparameters: { a: "${whole}", b: ["<${whole}>"] }`;
    expect(await settingsOf(job(keys), { results })).toMatchObject({
      env: { A: text },
      hyperparameters: { a: json, b: JSON.stringify([`<${text}>`]) },
    });
  });

  test('that a value holds is not resolved again', async () => {
    const keys = 'env: { A: "${{Parameters.Free}}" }, hyperparameters: { a: "${{ Parameters.Free }}" }';
    const Free = '${{ Execution.Date }} $& $(id)';
    expect(await settingsOf(job(keys), { parameters: { Free } })).toMatchObject({
      env: { A: Free },
      hyperparameters: { a: JSON.stringify(Free) },
    });
  });

  test('says which commits and which one cell it reads', () => {
    const keys = 'needs: [many], matrix: { n: [2] }, env: { A: "${{ Steps.many.Result }}${{ Sources.core.Commit }}" }';
    expect(read(job(keys)).jobs.at(-1)).toMatchObject({ readsResults: ['many[n=2]'], readsCommits: ['core'] });
  });

  test.each([
    ['env: { A: "${{ Parameters.Epoch }}" }', 'Did you mean "Epochs"?'],
    ['env: { A: "${{ parameters.Epochs }}" }', 'Did you mean "Parameters"?'],
    ['env: { A: "${{ Execution.Time }}" }', 'There is no execution variable "Time"'],
    ['env: { A: "${{ Sources.cor.Commit }}" }', 'Did you mean "core"?'],
    ['env: { A: "${{ Sources.core.Branch }}" }', 'must have the form ${{ Sources.<source>.Commit }}'],
    ['env: { A: "${{ secrets.TOKEN }}" }', 'through its "secrets" key'],
    ['env: { A: "${{ matrix.a || 1 }}" }', 'has no operators or functions'],
    ['env: { A: "${{ matrix.a }" }', 'is never closed'],
    ['env: { A: "${{ Steps.onnx.Result }}" }', 'Add "onnx" to "needs"'],
    ['needs: [many], env: { A: "${{ Steps.many.Result }}" }', 'needs both many[n=1] and many[n=2]'],
    ['compute: "${{ Parameters.Free }}"', 'only expression that it can hold is ${{ matrix.<key> }}'],
    ['image: "a:${{ Execution.Date }}"', 'must be known before any job runs'],
    ['hyperparameters: { a: [{ b: "${{ matrix.c }}" }] }', 'hyperparameters.a[0].b: t has no matrix key "c"'],
  ])('that cannot exist is refused before a run: %s', (keys, message) => {
    expect(errors(job(keys))).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    [undefined, 'onnx wrote nothing to $RESULT_FILE'],
    ['{"a": 1}', '${{ Steps.onnx.Result.v }}: in the result of onnx, there is no key "v"'],
    ['[1]', 'a list has no key "v"'],
    ['{"v": NaN}', 'JSON cannot hold NaN'],
    [`{"v": "${'a'.repeat(300_000)}"}`, 'larger than 262,144 bytes'],
    ['not JSON', 'the result of onnx'],
    ['{"v": "--index-url=x"}', 'as an option'],
    ['{"v": "a\\u0000"}', 'NUL'],
  ])('fails the job when the result is unfit (%#)', async (onnx, message) => {
    const run = { results: onnx === undefined ? {} : { onnx } };
    await expect(settingsOf(job('needs: [onnx], install: ["${{ Steps.onnx.Result.v }}"]'), run)).rejects.toMatchObject({
      code: 'bad-expression',
      message: expect.stringContaining(message),
    });
  });
});

describe('parameters', () => {
  const pipeline = read(
    job('image: "r.io/${{ Parameters.Free }}:${{ Parameters.Tag }}-${{ matrix.k }}", matrix: { k: [a] }'),
  );

  test('come from the run, else its channel, else their defaults, each in one spelling', () => {
    const defaults = { Epochs: '2', Rate: '4.0', Amp: 'true', Tag: '24.10', Free: 'x' };
    expect(bindParameters(pipeline, 'nightly', {})).toEqual(defaults);
    expect(bindParameters(pipeline, 'stable', { Rate: '1e-5', Amp: 'FALSE' })).toEqual({
      ...defaults,
      Epochs: '3',
      Rate: '1e-05',
      Amp: 'false',
    });
  });

  test('that are unknown, of the wrong type, not allowed or missing are all named', () => {
    expect(() => bindParameters(pipeline, 'nightly', { epochs: '2', Rate: 'nan', Amp: 'yes', Tag: '24.1' })).toThrow(
      /Did you mean "Epochs"\?\n.*Rate.*finite.*\n.*Amp.*true or false.*\n.*Tag.*Choose from: 24.10, 25.01/,
    );
    const required = read(withTest('', 'parameters: { P: { type: string } }'));
    expect(() => bindParameters(required, 'nightly', {})).toThrow('--param P=VALUE');
  });

  test('choose the image when a run starts, and every choice is known before', () => {
    const test = pipeline.jobs.at(-1)!;
    expect(resolveImage(test, { Free: 'y', Tag: '25.01' })).toBe('r.io/y:25.01-a');
    expect(() => resolveImage(test, { Free: 'y --privileged', Tag: '25.01' })).toThrow('is not an image');
    expect(resolveImage(pipeline.jobs[0]!, {})).toBeUndefined();
    expect(possibleImages(pipeline)).toEqual(['r.io/*:24.10-a', 'r.io/*:25.01-a']);
  });
});

test('the profiler key becomes a file that smdebug reads as intended', async () => {
  const { profiler } = await settingsOf(
    withTest('profiler: { localPath: /Out, python: { startStep: 2, numSteps: 3 } }'),
  );
  const { diagnostics, effective } = validateProfiler(profiler!, { currentStep: 4 });
  expect(diagnostics).toEqual([]);
  expect(Object.fromEntries(effective as any)).toMatchObject({ localPath: '/Out' });
  expect((effective as any).get('python').get('canStart')).toBe(true);
  expect((await settingsOf(withTest('profiler: { enabled: false }'))).profiler).toBe('{"DisableProfiler":true}');
});

test.each([
  ['YAML', 'tests:\r\n  t:\r\n    command: |\r\n      a\r\n      b\r\n'],
  ['JSON', JSON.stringify({ tests: { t: { command: 'a\r\nb\r\n' } } })],
])('a script from Windows loses its CRs in %s', async (_, text) => {
  expect((await settingsOf(text)).command).toBe('a\nb\n');
});
