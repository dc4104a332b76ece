import { existsSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { type Reading, readFigures } from '../../../lib/runner/guards/speed';
import { tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { mustPass } from '../jobs';
import { script } from './support';

const read = (files: Record<string, string>) =>
  readFigures(tempFolder(files), (name) => name.replace('hunter2', '***'));
const pytest = (...rows: [string, number][]) =>
  JSON.stringify({ benchmarks: rows.map(([name, median]) => ({ name, stats: { median } })) }, undefined, 2);

const PROGRAM = `
#include <benchmark/benchmark.h>
static void Fill(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(state.range(0) * 1e-3);
  state.SetComplexityN(state.range(0));
}
static void Uneven(benchmark::State& state) {
  static int turn = 0;
  for (auto _ : state) state.SetIterationTime(turn++ == 1 ? 9e-6 : 2e-6);
}
static void Broken(benchmark::State& state) { state.SkipWithError("no GPU"); }
BENCHMARK(Fill)->Arg(2)->Arg(10)->UseManualTime()->Iterations(1)->Unit(benchmark::kMillisecond)->Complexity();
BENCHMARK(Uneven)->UseManualTime()->Iterations(1)->Repetitions(3);
BENCHMARK(Uneven)->Name("Summed")->UseManualTime()->Iterations(1)->Repetitions(3)->ReportAggregatesOnly();
BENCHMARK(Broken);
BENCHMARK_MAIN();
`;

const hasLibrary = existsSync('/usr/include/benchmark/benchmark.h');
if (!hasLibrary) console.warn('Google Benchmark is not installed, so its real output is not read.');

(hasLibrary ? test : test.skip)(
  "reads Google Benchmark's units and repetitions, and neither errors nor fits",
  async () => {
    const cwd = tempFolder({ 'speed.cc': PROGRAM });
    await mustRun('g++', ['speed.cc', '-lbenchmark', '-pthread', '-o', 'speed'], { cwd });
    await mustRun(join(cwd, 'speed'), [`--benchmark_out=${cwd}/speed.json`]);
    const { figures, untimed } = await readFigures(cwd, String);
    expect(untimed).toEqual(['Broken']);
    expect(figures.map(({ name, seconds }) => `${name.split('/iterations')[0]} ${seconds}`)).toEqual([
      'Fill/2 0.002',
      'Fill/10 0.01',
      'Summed 0.000002',
      'Uneven 0.000002',
    ]);
  },
);

test('a byte order mark, CRLF, other letter case, an empty file and other files change nothing', async () => {
  const text = `\uFEFF${pytest(['a', 1]).replaceAll('\n', '\r\n')}\r\n`;
  expect(await read({ 'deep/A.JSON': text, 'none.json': '\n', 'plot.svg': '<svg>' })).toEqual({
    figures: [{ name: 'a', file: 'deep/A.JSON', seconds: 1 }],
    untimed: [],
  });
});

const times = ({ figures }: Reading) => figures.map(({ name, seconds }) => `${name} ${seconds}`);
const google = (...rows: [string, string][]) =>
  `{"benchmarks": [${rows.map(([name, time]) => `{"name": "${name}", "real_time": ${time}, "time_unit": "s"}`)}]}`;

test('a name that two files share is two benchmarks, and one that a file repeats gets its median', async () => {
  const files = {
    'fp16.json': google(['gemm', '1'], ['conv', '1'], ['conv', '2']),
    'fp64.json': google(['gemm', '1']),
  };
  expect(times(await read(files))).toEqual(['conv 1.5', 'gemm (fp16.json) 1', 'gemm (fp64.json) 1']);
});

test('so is a test that two calls of pytest measure, but not one that --benchmark-json writes again', async () => {
  const [first, second] = ['f', '0'].map((digit) => `${digit.repeat(32)}.json`);
  const folder = tempFolder({
    [first!]: pytest(['gemm', 1], ['conv', 3]),
    [second!]: pytest(['gemm', 2]),
    'own.json': pytest(['conv', 3]),
  });
  utimesSync(join(folder, first!), 1, 1);
  expect(times(await readFigures(folder, String))).toEqual([
    'conv 3',
    'gemm (pytest call 1) 1',
    'gemm (pytest call 2) 2',
  ]);
});

test('a benchmark with no time is named, and a secret is masked', async () => {
  const rows = ['NaN', 'Infinity', '0', 'null', '-1'].map((time): [string, string] => [`is ${time}`, time]);
  const reading = await read({ 'a.json': google(...rows, ['x[hunter2]', '1'], ['x[hunter2]', 'NaN']) });
  expect([times(reading), reading.untimed.sort()]).toEqual([['x[***] 1'], rows.map(([name]) => name).sort()]);
});

test.each([
  ['{"benchmarks": [', /Cannot read \$BENCHMARK_DIR\/a\.json/],
  ['{"times": []}', /not the JSON of pytest-benchmark or of Google Benchmark/],
  [pytest(...Array.from({ length: 1001 }, (_, n): [string, number] => [`b${n}`, 1])), /1001 benchmarks.*Split the job/],
])('bad file %# is refused', async (text, message) => {
  await expect(read({ 'a.json': text })).rejects.toThrow(message);
});

const measuring = (time: string) =>
  script(`echo '{"benchmarks": [{"name": "gemm", "real_time": ${time}}]}' > "$BENCHMARK_DIR/a.json"`);

test('a benchmark whose time is NaN gets a warning, and one with a time gets none', async () => {
  expect((await mustPass({ ...measuring('NaN'), task: { kind: 'test' } })).warnings).toEqual([
    { code: 'benchmarks-unread', message: expect.stringContaining('No figure was recorded for gemm') },
  ]);
  const { warnings, speed } = await mustPass({ ...measuring('5'), task: { kind: 'test' } });
  expect([warnings, speed?.benchmarks]).toEqual([undefined, [{ name: 'gemm', file: 'a.json', seconds: 5e-9 }]]);
});
