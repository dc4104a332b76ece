import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readFigures } from '../../../lib/runner/speed/read-figures';
import { tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';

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
    const figures = await readFigures(cwd, String);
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
  expect(await read({ 'deep/A.JSON': text, 'none.json': '\n', 'plot.svg': '<svg>' })).toEqual([
    { name: 'a', seconds: 1 },
  ]);
});

test('a name in several files gets its median, a time of 0 is none, and a secret is masked', async () => {
  const files = { 'a.json': pytest(['x[hunter2]', 1], ['y', 0]), 'b.json': pytest(['x[hunter2]', 2]) };
  expect(await read(files)).toEqual([{ name: 'x[***]', seconds: 1.5 }]);
});

test.each([
  ['{"benchmarks": [', /Cannot read \$BENCHMARK_DIR\/a\.json/],
  ['{"times": []}', /not the JSON of pytest-benchmark or of Google Benchmark/],
  [pytest(...Array.from({ length: 1001 }, (_, n): [string, number] => [`b${n}`, 1])), /1001 benchmarks.*Split the job/],
])('bad file %# is refused', async (text, message) => {
  await expect(read({ 'a.json': text })).rejects.toThrow(message);
});
