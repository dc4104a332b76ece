// How evenly `shards: 4` divides an uneven suite. Its 200 tests sleep, as tests that wait for a GPU do: most for a
// tenth of a second, and some for seconds. A shard's time is the one that pytest prints, which leaves out the install.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sum } from '../lib/base/collections';
import { seeded } from '../test/support/random';
import { judge } from './support/figures';

const SHARDS = 4;
const random = seeded(1);
const seconds = Array.from({ length: 200 }, () => 0.08 * 400 ** (random() * random() * random()));
const suite = `import time, pytest\n@pytest.mark.parametrize("seconds", ${JSON.stringify(seconds)})\ndef test_it(seconds): time.sleep(seconds)\n`;

const cwd = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const unit = { source: 'code', compute: 'cpu-small', shards: SHARDS, install: ['pytest'], command: 'python -m pytest' };
writeFileSync(join(cwd, 'test_it.py'), suite);
writeFileSync(join(cwd, 'pipeline.yaml'), JSON.stringify({ sources: { code: { path: '.' } }, tests: { unit } }));
const cli = (...args: string[]): string =>
  execFileSync(process.execPath, [join(__dirname, '../dist/bin/gpu-wheels.js'), ...args], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
  });

const total = sum(seconds, (one) => one);
const [first = 0, second = 0] = ['with no times', 'with the times of the first run'].map((name) => {
  cli('run', '--no-cache', '--jobs', `${SHARDS}`);
  const times = [...cli('logs', '--job', 'unit').matchAll(/ passed.* in ([\d.]+)s/g)].map(([, time]) => Number(time));
  console.log(`A suite of ${total.toFixed(1)} s, ${name}: ${times.join(' s, ')} s.`);
  return Math.max(...times) / (total / SHARDS);
});
rmSync(cwd, { recursive: true });
console.log(`The longest shard of the first run against a quarter of the suite: ${first.toFixed(2)} times`);
judge('The longest shard of the second run against a quarter of the suite', second, 'at most', 1.15);
