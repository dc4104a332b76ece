import { script } from '../guards/support';
import { mustPass } from '../jobs';

const measuring = (time: string) =>
  script(`echo '{"benchmarks": [{"name": "gemm", "real_time": ${time}}]}' > "$BENCHMARK_DIR/a.json"`);

test('a benchmark whose time is NaN gets a warning, and one with a time gets none', async () => {
  expect((await mustPass({ ...measuring('NaN'), task: { kind: 'test' } })).warnings).toEqual([
    { code: 'benchmarks-unread', message: expect.stringContaining('No figure was recorded for gemm') },
  ]);
  const { warnings, speed } = await mustPass({ ...measuring('5'), task: { kind: 'test' } });
  expect([warnings, speed?.benchmarks]).toEqual([undefined, [{ name: 'gemm', file: 'a.json', seconds: 5e-9 }]]);
});
