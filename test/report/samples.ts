import { sha256 } from '../../lib/base/hash';
import type { JobResult } from '../../lib/records/result';
import type { JobSummary, RunSummary } from '../../lib/records/summary';

const START = Date.parse('2026-03-22T03:00:00Z');
const at = (seconds: number) => new Date(START + seconds * 1000).toISOString();

export const WHEEL = {
  filename: 'kernels-1.4.0-py3-none-any.whl',
  sha256: sha256('wheel'),
  size: 48_200_000,
  project: 'kernels',
  version: '1.4.0',
  metadata: { sha256: sha256('metadata'), size: 100 },
};

export function sampleJob(
  name: string,
  matrix: Record<string, string>,
  [start, seconds]: [number, number],
  overrides: Partial<JobSummary> = {},
  extras: Partial<JobResult> = {},
): JobSummary {
  const cell = Object.entries(matrix).map(([key, value]) => `${key}=${value}`);
  const result = { startedAt: at(start), seconds, phases: {}, outputs: { wheels: [], installed: [] }, ...extras };
  return {
    id: cell.length > 0 ? `${name}[${cell.join(',')}]` : name,
    name,
    kind: 'test',
    matrix,
    compute: 'gpu-small',
    gpu: true,
    optional: false,
    status: result.failure ? 'failed' : 'passed',
    failure: result.failure,
    flaky: false,
    seconds,
    attempts: [{ attempt: 1, ordinal: 1, result }],
    result,
    ...overrides,
  };
}

export const FAILED: Partial<JobResult> = {
  failure: { code: 'tests-failed', message: '1 of 42 tests failed.' },
  tests: {
    passed: 41,
    failed: 1,
    skipped: 0,
    failures: [{ name: 'tests.test_attention.test_half', message: 'AssertionError: 0.031 is not below 0.001' }],
  },
  logTail: '\u001b[31mFAILED\u001b[0m tests/test_attention.py::test_half\n1 failed, 41 passed',
  gpu: { model: 'NVIDIA A10G', count: 1, driver: '580.65', cuda: '13.0' },
  build: { id: 'gpu:1234', url: 'https://console.example/builds/gpu:1234' },
};

/** A run that passed and published, with a prepare job, a wheel job and these tests. */
export function sampleRun(tests: JobSummary[], overrides: Partial<RunSummary> = {}): RunSummary {
  return {
    id: '20260322-030000-ab12',
    pipeline: 'kernels',
    host: 'aws',
    status: 'passed',
    startedAt: at(0),
    endedAt: at(Math.max(300, ...tests.map(({ result }) => (Date.parse(result!.startedAt) - START) / 1000 + 400))),
    channel: 'nightly',
    cpuOnly: false,
    parameters: { Epochs: '2' },
    sources: { core: { archive: WHEEL.metadata, identity: sha256('core'), commit: 'c0ffee'.padEnd(40, '1') } },
    jobs: [
      sampleJob('prepare', {}, [0, 20], { kind: 'prepare', gpu: false }),
      sampleJob('kernels', {}, [25, 150], { kind: 'wheel' }, { outputs: { wheels: [WHEEL], installed: [] } }),
      ...tests,
    ],
    published: [WHEEL],
    withheld: [],
    indexUrl: 'https://wheels.example/simple/',
    install: ['pip install --index-url https://wheels.example/simple/ kernels==1.4.0'],
    warnings: [],
    usage: { gpuMinutes: 37, savedGpuMinutes: 12, cacheHits: 2, dollars: 1.885, unpriced: [] },
    ...overrides,
  };
}

/** `rows` by `columns` cells of `torch`, of which every `nth` failed. */
export function matrixRun(rows: number, columns: number, nth: number): RunSummary {
  const cells = Array.from({ length: rows * columns }, (_, index) =>
    sampleJob(
      'torch',
      { tag: `25.${Math.floor(index / columns)}`, python: `3.${10 + (index % columns)}` },
      [180 + Math.floor(index / 20) * 400, 200 + ((index * 37) % 190)],
      { image: `nvcr.io/nvidia/pytorch@sha256:${sha256(String(Math.floor(index / columns)))}` },
      index % nth === nth - 1 ? FAILED : {},
    ),
  );
  return sampleRun(cells, { status: 'failed', reason: 'A required job failed.', published: [], install: [] });
}

/** A run with `text` wherever a user or a job can put text. */
export function runSaying(text: string): RunSummary {
  const result: Partial<JobResult> = {
    failure: { code: 'command', message: text },
    tests: {
      passed: 0,
      failed: 1,
      skipped: 0,
      failures: [{ name: text, message: text }],
      skipReasons: [{ reason: text, count: 1 }],
    },
    logTail: text,
    warnings: [{ code: text, message: text }],
    phases: { [text]: 1 },
    gpu: { model: text, count: 1, driver: text, cuda: text },
    build: { id: text, url: text },
  };
  const job = sampleJob(text, { one: text, other: text }, [0, 1], { image: text, compute: text }, result);
  const run = sampleRun([job], { id: text, pipeline: text, reason: text, channel: text, releaseId: text });
  return {
    ...run,
    status: 'failed',
    parameters: { [text]: text },
    sources: { [text]: { ...run.sources.core!, commit: text } },
    published: [{ ...WHEEL, filename: text, indexUrl: text }],
    withheld: [{ filename: text, reason: text }],
    install: [text],
    warnings: [text],
    usage: { ...run.usage, unpriced: [text] },
  };
}

/** `cells` cells with ten results each and benchmarks. Every third has failed, after commits and packages moved. */
export function nightlyRun(cells: number): RunSummary {
  const run = matrixRun(cells / 3, 3, 3);
  const releases = Array.from({ length: 12 }, (_, day) => `2026-03-${10 + day}`);
  const moved = Array.from({ length: 9 }, (_, n) => ({
    kind: 'package' as const,
    name: `lib${n}`,
    from: '1.0',
    to: '2.0',
  }));
  const commits = ['Mend a typo in the docs', 'Fuse the softmax'].map((subject) => ({
    hash: sha256(subject),
    subject,
  }));
  run.jobs[1]!.result!.outputs.wheels = [{ ...WHEEL, audit: { kernels: [['sm_80 sm_90 compute_90']] } }];
  for (const [index, job] of run.jobs.slice(2).entries()) {
    const statuses = [
      ...Array(9)
        .fill('passed')
        .with(index % 9, index % 2 ? 'flaky' : 'passed'),
      job.status,
    ];
    job.history = statuses.map((status, day) => ({ runId: `run-${day}`, startedAt: at((day - 9) * 86_400), status }));
    const gpu = [
      { model: 'NVIDIA H100', capability: '9.0' },
      { model: 'Orin', capability: '8.7' },
      { capability: '8.6' },
    ][index % 3];
    const slow = job.status === 'failed' || undefined;
    const benchmarks = [{ name: 'test_attention', seconds: slow ? 0.013 : 0.01, baseline: 0.01, slow }];
    Object.assign(job.result!, {
      gpu: { ...FAILED.gpu, ...gpu },
      gpuUse: { used: true },
      outputs: { wheels: [], installed: [WHEEL.sha256] },
      speed: {
        hardware: 'NVIDIA A10G',
        benchmarks,
        maxSlowdown: 10,
        baseline: { release: '2026-03-21', runId: 'run-8' },
      },
    });
    job.speedHistory = {
      releases,
      series: [{ name: 'test_attention', seconds: releases.map((_, n) => (n === 4 ? null : 0.01 + (n % 3) / 5000)) }],
    };
    job.sinceLastPass = slow && {
      runId: 'run-8',
      startedAt: at(-86_400),
      compared: true,
      changes: [
        { kind: 'commit', name: 'core', from: sha256('old'), to: commits[0]!.hash },
        ...moved,
        { kind: 'driver', name: 'NVIDIA', from: '550.90', to: '580.65' },
      ],
      commits: [{ source: 'core', count: 2, newest: commits }],
      newlyFailing: ['tests.test_attention.test_half'],
    };
  }
  return run;
}

/** Two cells have failed after the same changes: one in 60 tests, and one by a crash after a change of its own. */
export function twoFailures(): RunSummary {
  const run = nightlyRun(6);
  for (const [ordinal, job] of run.jobs.entries()) job.result!.log = `runs/${run.id}/logs/1-${ordinal}.log`;
  const [first, second] = run.jobs.filter(({ status }) => status === 'failed');
  const failures = Array.from({ length: 60 }, (_, n) => ({ name: `test_${n}`, message: 'Wrong.\n'.repeat(20) }));
  first!.failure = { code: 'tests-failed', message: '60 of 60 tests failed.' };
  first!.result!.tests = { passed: 0, failed: 60, skipped: 0, failures };
  second!.failure = { code: 'command', message: 'It crashed.' };
  second!.result!.tests = undefined;
  second!.sinceLastPass!.changes.push({ kind: 'setting', name: 'timeout', from: '1h', to: '2h' });
  return run;
}
