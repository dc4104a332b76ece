import { errors, findings, read, settingsOf, warnings } from './support';

const m = (key: string) => `\${{ matrix.${key} }}`;

/** A pipeline with the wheel job `w` and the test `t`. */
const pipeline = (wheel: object, test: object = {}, rest: object = {}) =>
  JSON.stringify({
    sources: { s: { path: '.' }, other: { path: '..' } },
    wheels: { w: { source: 's', ...wheel } },
    tests: { t: { command: 'pytest', ...test } },
    ...rest,
  });
const codes = (text: string) => [...findings(text, 'error'), ...findings(text, 'warning')].map(({ code }) => code);

async function settingsOfCells(text: string, name = 'w') {
  const whole = read(read(text).text);
  const cells = whole.jobs.filter((job) => job.name === name);
  return Promise.all(cells.map((job) => settingsOf({ ...whole, jobs: [job] })));
}

describe('a list as a matrix value', () => {
  const matrixInclude = [
    { cuda: 'cpu', archs: [] },
    { cuda: 'cu126', archs: ['7.0', '8.6'] },
    { cuda: 'cu130', archs: '8.6 12.0+PTX' },
    { cuda: 'none', archs: '' },
  ];

  test.each([[m('archs')], [[m('archs')]]])('gives each cell its architectures, or none, as %j', async (cudaArchs) => {
    const cells = { matrix: { cuda: matrixInclude.map(({ cuda }) => cuda) }, matrixInclude };
    const text = pipeline({ ...cells, cudaArchs, label: m('cuda') }, cells);
    expect(codes(text)).toEqual([]);
    const archs = (await settingsOfCells(text)).map(({ cudaArchs }) => cudaArchs);
    expect(archs).toEqual([undefined, ['7.0', '8.6'], ['8.6', '12.0+PTX'], undefined]);
  });

  test('is spread among the items of a list, is JSON in text, and keeps its type in a hyperparameter', async () => {
    const matrix = { more: [['numpy', "${{ 'a@${{b' }}"]], sizes: [[1, 2.5]] };
    const keys = { install: ['pytest', m('more')], env: { SIZES: m('sizes') }, hyperparameters: { n: m('sizes') } };
    expect(await settingsOfCells(pipeline({}, { matrix, ...keys }), 't')).toMatchObject([
      { install: ['pytest', 'numpy', 'a@${{b'], env: { SIZES: '[1,2.5]' }, hyperparameters: { n: '[1,2.5]' } },
    ]);
  });

  test.each([
    [{ matrix: { a: [['8.0', 'sm_86']] }, cudaArchs: m('a') }, 'Did you mean "8.6"?'],
    [{ matrix: { a: [[['8.0']]] } }, 'but found a list'],
    [{ cudaArchs: m('a') }, 'has no matrix key "a"'],
    [{ install: 'numpy' }, 'Expected a list'],
  ])('is checked: %j', (wheel, message) => {
    expect(errors(pipeline(wheel))).toEqual([expect.stringContaining(message)]);
  });
});

const matrix = { python: ['3.11', '3.12'], torch: ['2.8.0', '2.9.1'] };
const BY_TORCH = { matrix, python: m('python'), install: [`torch==${m('torch')}`], isolation: false };
const BY_CUDA = { matrix: { cuda: ['12.6.3', '13.0.1'] }, image: `nvidia/cuda:${m('cuda')}-devel-ubuntu22.04` };

describe('cells whose wheels would share a name', () => {
  test.each([
    BY_TORCH,
    BY_CUDA,
    { ...BY_TORCH, label: 'gpu', index: 'gpu' },
    { ...BY_TORCH, env: { FORCE_BUILD: '1', PIP_EXTRA_INDEX_URL: `https://example.com/${m('torch')}` } },
    { ...BY_TORCH, command: 'python setup.py bdist_wheel -d "$OUTPUT_DIR"' },
    { ...BY_TORCH, install: [], setup: 'pip install "torch==$MATRIX_TORCH"' },
    { ...BY_TORCH, install: [], env: { TORCH: m('torch') }, setup: 'pip install "torch==$TORCH"' },
    { matrix: { arch: ['8.0', '8.6'] }, cudaArchs: [m('arch')] },
  ])('are refused: %j', (wheel) => {
    expect(codes(pipeline(wheel, { matrix: wheel.matrix }))).toEqual(['same-wheel']);
  });

  test('are named, with a remedy', () => {
    expect(errors(pipeline(BY_TORCH, { matrix }))[0]).toMatch(
      /w\[python=3.11,torch=2.8.0\] and w\[python=3.11,torch=2.9.1\] would .* "torch\$\{\{ matrix.torch \}\}"/,
    );
  });

  test.each([
    { ...BY_TORCH, label: `torch${m('torch')}` },
    { ...BY_TORCH, index: `torch-${m('torch')}+cu126` },
    { ...BY_TORCH, project: `demo-${m('torch')}` },
    { matrix: { py: ['3.11', '3.12'] }, env: { UV_PYTHON: m('py') }, command: 'uv build --wheel' },
    { ...BY_TORCH, env: { DEMO_LOCAL_VERSION: m('torch') } },
    { ...BY_TORCH, command: 'LOCAL=$MATRIX_TORCH pip wheel -w "$OUTPUT_DIR" .' },
    { matrix: { py: ['3.11', '3.12'] }, image: `python:${m('py')}` },
    { matrix: { py: ['311', '312'] }, command: './build.sh' },
    { matrix: { from: ['s', 'other'] }, source: m('from') },
    { matrix: { again: [1, 2] } },
  ])('are not supposed where something may tell them apart: %j', (wheel) => {
    expect(codes(pipeline(wheel, { matrix: wheel.matrix }))).toEqual([]);
  });
});

describe('a test that lacks a matrix key of its wheels', () => {
  test.each([
    { ...BY_TORCH, label: `torch${m('torch')}` },
    { ...BY_TORCH, index: m('torch'), env: { DEMO_TORCH: m('torch') } },
  ])('is refused: %j', (wheel) => {
    expect(errors(pipeline(wheel, { matrix: { python: matrix.python } }))).toEqual([
      expect.stringContaining('can install only one of them. Give this job the matrix key "torch" too.'),
    ]);
  });

  test('is refused for two jobs that build variants of one project', () => {
    const wheels = { a: { source: 's', label: 'cpu' }, b: { source: 's', label: 'cu126' } };
    expect(errors(pipeline({}, {}, { wheels }))).toEqual([expect.stringContaining('List only one of those jobs')]);
    expect(codes(pipeline({}, {}, { wheels: { ...wheels, b: { source: 'other' } } }))).toEqual([]);
  });

  test('may choose by its Python, and is told which wheels that leaves untested', () => {
    const wheel = { matrix: { python: matrix.python }, python: m('python') };
    expect(warnings(pipeline(wheel, { python: '3.12' }))).toEqual([expect.stringContaining('of w[python=3.11]')]);
  });
});

describe('processors', () => {
  const both = { matrix: { cpu: ['cpu', 'arm'] }, compute: `${m('cpu')}-large` };
  test.each([
    [{ compute: 'arm-large' }, {}, ['wrong-processor']],
    [both, { matrix: both.matrix }, ['wrong-processor']],
    [{ cudaArchs: ['8.6'] }, { compute: 'arm-small' }, ['wrong-processor']],
    [{ compute: 'arm-large', allow: ['wrong-processor'] }, {}, []],
    [both, {}, ['untested']],
    [both, both, []],
    [{}, { compute: 'arm-small' }, []],
    [{ repair: true, env: { CC: 'aarch64-linux-gnu-gcc' } }, { compute: 'arm-small' }, []],
    [{ compute: 'arm-large' }, { compute: 'my-fleet' }, []],
  ])('a wheel job with %j and a test with %j give %j', (wheel, test, expected) => {
    expect(codes(pipeline(wheel, test))).toEqual(expected);
  });
});

test('a test that the GPU budget could never pay for is refused', () => {
  expect(codes(pipeline({}, {}, { maxGpuMinutes: 59 }))).toEqual(['budget']);
  expect(codes(pipeline({}, { timeout: '59m' }, { maxGpuMinutes: 59 }))).toEqual([]);
  expect(codes(pipeline({}, { compute: 'cpu-small' }, { maxGpuMinutes: 59 }))).toEqual([]);
});

describe('single cells', () => {
  const cells = {
    matrix: { torch: ['stable', 'nightly'] },
    matrixInclude: [{ risky: false }, { torch: 'nightly', risky: true }],
    optional: m('risky'),
  };

  test('may be optional', () => {
    const text = pipeline({ ...cells, index: m('torch') }, { ...cells, needs: ['w'] });
    expect(codes(text)).toEqual([]);
    expect(read(read(text).text).jobs.map(({ optional }) => optional)).toEqual([false, true, false, true]);
    expect(warnings(pipeline(cells, { matrix: cells.matrix, needs: ['w'] }))).toEqual([
      expect.stringContaining('"w[torch=nightly]" is optional, but this job is not'),
    ]);
    expect(errors(pipeline({ ...cells, optional: m('torch') }))).toEqual([
      expect.stringContaining('not true or false'),
    ]);
    expect(errors(pipeline({ optional: 'true' }))).toEqual([expect.stringContaining('Remove the quotes')]);
  });

  test.each([
    [['rocm'], []],
    ['rocm', ''],
  ])('may need a job that the others do not, named as %j', (some, none) => {
    const job = { command: 'make', compute: 'cpu-large' };
    const matrix = { cpu: ['cpu', 'arm'] };
    const fixtures = { cuda: { ...job, matrix }, rocm: { ...job, matrix: { cpu: ['cpu'], rocm: [6, 7] } } };
    const matrixInclude = [{ more: none }, { cpu: 'cpu', more: some }];
    const text = (needs: string[]) => pipeline({ matrix, matrixInclude, needs }, { matrix }, { fixtures });
    const wheels = read(text(['cuda', m('more')])).jobs.filter(({ kind }) => kind === 'wheel');
    expect(wheels.map(({ needs }) => needs)).toEqual([
      ['cuda[cpu=cpu]', 'rocm[cpu=cpu,rocm=6]', 'rocm[cpu=cpu,rocm=7]'],
      ['cuda[cpu=arm]'],
    ]);
    expect(errors(text(['cuda', 'rocm']))).toEqual([expect.stringContaining('If only some cells need it')]);
    expect(errors(text(['${{ Execution.Channel }}']))).toEqual([expect.stringContaining('known before a run starts')]);
  });
});
