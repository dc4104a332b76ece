import fc from 'fast-check';
import { toPlain } from '../../lib/base/values';
import { ProfilerConfigParser, type ProfilerSpec, renderProfilerConfig, validateProfiler } from '../../lib/sagemaker';
import { askPython } from './support';

const file = (parameters: unknown) => JSON.stringify({ ProfilingParameters: parameters });
const detailed = (text: unknown) => file({ DetailedProfilingConfig: text });
const dataloader = (text: string) => file({ DataloaderProfilingConfig: `{"StartStep": 1, ${text}}` });
const python = (text: string) => file({ PythonProfilingConfig: `{"StartStep": 1, ${text}}` });

function check(text: string, context: object = {}) {
  const { valid, diagnostics, effective } = validateProfiler(text, context);
  const findings = diagnostics.map(
    ({ severity, code, path }) =>
      `${severity} ${code} ${path.replace(/\$\.ProfilingParameters\.|ProfilingConfig/g, '')}`,
  );
  return { valid, findings, ...Object(toPlain(effective)) };
}

describe('the effective configuration', () => {
  test('of a file as the SageMaker SDK writes it', () => {
    const text = file({
      RotateMaxFileSizeInBytes: '1_024',
      PythonProfilingConfig: '{"StartStep": 9, "NumSteps": 3, }',
    });
    const off = {
      enabled: false,
      range: { startStep: null, numSteps: null, startTime: null, duration: null },
      canStart: false,
    };
    expect(check(text, { currentStep: 11, now: 0 })).toEqual({
      valid: true,
      findings: [],
      enabled: true,
      status: 'PROFILER_ENABLED',
      flags: [],
      localPath: '/opt/ml/output/profiler',
      rotation: { maxFileSizeBytes: 1024, closeIntervalSeconds: 60 },
      thresholds: { fileOpenFail: 50 },
      detailed: off,
      dataloader: { ...off, metricsRegex: '.*' },
      python: {
        enabled: true,
        range: { ...off.range, startStep: 9, numSteps: 3 },
        profilerName: 'cprofile',
        cprofileTimer: 'total_time',
        canStart: true,
      },
      smdataparallel: off,
    });
  });

  test.each<[string, string[], object]>([
    ['{"DISABLEPROFILER": TRUE}', [], { status: 'PROFILER_DISABLED' }],
    [file({}), [], { status: 'PROFILER_DISABLED' }],
    [file({ LocalPath: '/Out' }), ['warning P1 LocalPath'], { localPath: '/out' }],
    ['{"ProfilingParameters": {"LocalPath": "/\\u004Fut"}}', [], { localPath: '/Out' }],
    [
      dataloader('"MetricsRegex": "A\\D"'),
      ['warning P1 Dataloader.MetricsRegex'],
      { dataloader: { metricsRegex: 'a\\d' } },
    ],
    [file({ localPATH: '/a', LocalPath: '/b' }), ['warning P2 localPATH'], { localPath: '/b' }],
    [file({ İ: 1, Locl: 1 }), ['warning P3 $.ProfilingParameters["İ"]', 'warning P3 Locl'], { enabled: true }],
    [
      detailed('{"Duration": 5}'),
      ['warning P4 Detailed.Duration', 'warning P9 Detailed'],
      { detailed: { enabled: true } },
    ],
    ['{"DisableProfiler": "false"}', ['warning P5 $.DisableProfiler'], { status: 'PROFILER_DISABLED' }],
    [
      file({ LocalPath: '/a', RotateMaxFileSizeInBytes: 'nan', FileOpenFailThreshold: null }),
      ['error P6 RotateMaxFileSizeInBytes', 'warning P6 LocalPath', 'warning P6 FileOpenFailThreshold'],
      { flags: ['DEFAULT_VALUES'], localPath: '/opt/ml/output/profiler' },
    ],
    [file({ FileOpenFailThreshold: 2.9 }), ['warning P7 FileOpenFailThreshold'], { thresholds: { fileOpenFail: 2 } }],
    [
      detailed('{"DurationInSeconds": "INF"}'),
      ['warning P7 Detailed.DurationInSeconds'],
      { detailed: { range: { duration: 'inf' } } },
    ],
    [detailed('(1,)'), ['error P8 Detailed'], { flags: ['INVALID_DETAILED_PROFILING_CONFIG'] }],
    [detailed('{"StartStep": 0}'), ['warning P9 Detailed'], { detailed: { enabled: true, canStart: false } }],
    [
      detailed('{"NumSteps": 1, "DurationInSeconds": 2}'),
      ['error P10 Detailed'],
      { detailed: { enabled: false, range: { numSteps: 1 } } },
    ],
    [
      python('"NumSteps": "2.0"'),
      ['error P10 Python.NumSteps'],
      { flags: ['INVALID_PYTHON_CONFIG_FIELDS'], python: { range: { startStep: null }, profilerName: null } },
    ],
    [
      dataloader('"MetricsRegex": "(?<n>a)"'),
      ['error P10 Dataloader.MetricsRegex'],
      { dataloader: { metricsRegex: null } },
    ],
    [
      python('"ProfilerName": "PyInstrument", "cProfileTimer": 1'),
      ['warning P11 Python.cProfileTimer'],
      { python: { cprofileTimer: null } },
    ],
  ])('of %s', (text, findings, effective) => {
    expect(check(text)).toMatchObject({
      findings,
      ...effective,
      valid: !findings.some((finding) => finding.startsWith('error')),
    });
  });

  test.each([
    ['\ufeff{}', 'JSON $'],
    ['{"a": NaN}', 'JSON $'],
    ['['.repeat(5000), 'JSON $'],
    ['null', 'P16 $'],
    [file(0), 'P13 $.ProfilingParameters'],
    [detailed({}), 'P13 Detailed'],
    [detailed('{"StartStep": 1e999}'), 'P13 Detailed.StartStep'],
    [detailed(''), 'P14 Detailed'],
    [detailed('{"StartStep": True}'), 'P14 Detailed'],
    [detailed('{"StartStep": 05}'), 'P14 Detailed'],
    [detailed('{"StartStep": 5 "NumSteps": 1}'), 'P14 Detailed'],
    [detailed('('.repeat(5000)), 'P14 Detailed'],
    [detailed('{"StartStep": 2 + 3}'), 'P15 Detailed'],
    [detailed('{"StartStep": 0x10}'), 'P15 Detailed'],
    [detailed('__import__("os")'), 'P15 Detailed'],
    [' '.repeat(2 ** 20 + 1), 'LIMIT $'],
  ])('rejection %#', (text, finding) => {
    expect(check(text)).toEqual({
      valid: false,
      findings: [`error ${finding}`],
      enabled: false,
      status: 'INVALID_CONFIG',
    });
  });

  test('of a model-parallel job', () => {
    const under = (SM_HPS: string) => check(detailed('{"StartStep": 5}'), { currentStep: 5, env: { SM_HPS } });
    expect(under('{"mp_parameters": {"partitions": 2}}')).toMatchObject({
      findings: ['warning P12 Detailed'],
      detailed: { enabled: false, range: { startStep: 5 }, canStart: false },
    });
    for (const other of ['{"mp_parameters": {"Partitions": 2}}', '{'])
      expect(under(other).detailed.canStart).toBe(true);
  });

  test('diagnostics give the line, with any line ending', () => {
    const lines = [
      '{',
      '"ProfilingParameters": {',
      '"Typo": 1,',
      '',
      '"DetailedProfilingConfig": "{\\"StartStep\\": \\"x\\"}"',
      '}}',
    ];
    for (const ending of ['\n', '\r\n']) {
      expect(validateProfiler(lines.join(ending)).diagnostics.map(({ line }) => line)).toEqual([3, 5]);
    }
  });
});

describe('over the life of a process', () => {
  test.each<[string, [number | '*', number, boolean][]]>([
    [
      '"NumSteps": 2',
      [
        ['*', 0, true],
        [7, 0, true],
        [8, 0, true],
        [9, 0, false],
        ['*', 0, true],
      ],
    ],
    [
      '"DurationInSeconds": 10',
      [
        [1, 50, true],
        [9, 59, true],
        [9, 60, false],
      ],
    ],
    [
      '"DurationInSeconds": 10, "StartTimeInSecSinceEpoch": 0',
      [
        [1, 50, false],
        [1, 5, true],
      ],
    ],
    [
      '"StartTimeInSecSinceEpoch": 100',
      [
        [1, 99, false],
        [2, 100, true],
        [2, 500, true],
        [3, 501, false],
      ],
    ],
  ])('the window %s latches', (members, calls) => {
    const parser = new ProfilerConfigParser();
    parser.load(detailed(`{${members}}`));
    expect(calls.map(([step, now]) => [step, now, parser.canStart('detailed', step, now)])).toEqual(calls);
  });

  test('an equal document keeps the latches, and a changed one drops them', () => {
    const parser = new ProfilerConfigParser();
    const section = '{"NumSteps": 1}';
    expect(parser.load(file({ FileOpenFailThreshold: 1, DetailedProfilingConfig: section }))).toEqual([
      'PROFILER_ENABLED',
    ]);
    expect(parser.canStart('detailed', 1, 0)).toBe(true);
    expect(parser.load(file({ DetailedProfilingConfig: section, FileOpenFailThreshold: true }).toUpperCase())).toEqual(
      [],
    );
    expect(parser.canStart('detailed', 2, 0)).toBe(false);
    expect(parser.load(file({ FileOpenFailThreshold: 'x', DetailedProfilingConfig: section }))).toEqual([
      'DEFAULT_VALUES',
    ]);
    expect(parser.canStart('detailed', 2, 0)).toBe(true);
  });

  test.each([
    [undefined, 'CONFIG_NOT_FOUND'],
    ['{', 'INVALID_CONFIG'],
  ])('after a failed load (%s), the earlier content turns it on again', (broken, status) => {
    const parser = new ProfilerConfigParser();
    const text = detailed('{"StartStep": 1}');
    expect([text, broken, broken, text].map((content) => parser.load(content))).toEqual([
      ['PROFILER_ENABLED'],
      [status],
      [],
      ['PROFILER_ENABLED'],
    ]);
    expect(parser.canStart('detailed', 1, 0)).toBe(true);
  });
});

describe('rendering', () => {
  test('every key means what it says, with no diagnostic', () => {
    const spec: ProfilerSpec = {
      localPath: '/Out/É',
      maxFileSizeBytes: 1000,
      closeIntervalSeconds: 0.5,
      fileOpenFailThreshold: 3,
      detailed: { startStep: 0 },
      dataloader: { startTime: 100, durationSeconds: 1.5, metricsRegex: '(?P<a>Data)\\D"\\b' },
      python: { profilerName: 'cprofile', cprofileTimer: 'cpu_time' },
      smdataparallel: { numSteps: 2 },
    };
    expect(check(renderProfilerConfig(spec), { currentStep: 0, now: 101 })).toMatchObject({
      findings: [],
      localPath: '/Out/É',
      rotation: { maxFileSizeBytes: 1000, closeIntervalSeconds: 0.5 },
      thresholds: { fileOpenFail: 3 },
      detailed: { canStart: true },
      dataloader: { canStart: true, range: { duration: 1.5 }, metricsRegex: '(?P<a>data)\\D"\\b' },
      python: { range: { startStep: 9, numSteps: 3 }, cprofileTimer: 'cpu_time' },
      smdataparallel: { canStart: true },
    });
    expect(check(renderProfilerConfig({})).status).toBe('PROFILER_ENABLED');
  });

  test('any text survives being lower-cased, parsed and evaluated by Python, as smdebug does', async () => {
    const texts = fc.sample(fc.string({ unit: fc.constantFrom(...'aZ"\'\\/\n\tÉİΣ \u2028🚀\u{10400}') }), 200);
    const patterns = texts.map((text) => `${text.replaceAll('\\', '\\\\').toLowerCase()}\\D`);
    const code = `def answer(text):
    parameters = json.loads(text.lower())["profilingparameters"]
    return parameters["localpath"], eval(parameters["dataloaderprofilingconfig"])["metricsregex"]`;
    const files = texts.map((localPath, at) =>
      renderProfilerConfig({ localPath, dataloader: { metricsRegex: patterns[at] } }),
    );
    expect(await askPython(code, files)).toEqual(texts.map((text, at) => [text, patterns[at]]));
  });
});
