// Whether equal fixture stages overlap. Each stage sleeps, as one that waits for its own GPU does, and writes a file.
// The time is that of the whole `gpu-wheels run` process on a new store; the median of three runs is taken.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { judge, median } from './support/figures';

const STAGE_SECONDS = 10;

function secondsToRun(stages: number, atOnce: number): number {
  const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
  const stage = {
    matrix: { n: Array.from({ length: stages }, (_, n) => n) },
    compute: 'cpu-small',
    command: `sleep ${STAGE_SECONDS}; echo done > "$OUTPUT_DIR/$MATRIX_N"`,
  };
  writeFileSync(join(folder, 'pipeline.json'), JSON.stringify({ fixtures: { stage } }));
  const args = [join(__dirname, '../dist/bin/gpu-wheels.js'), 'run', 'pipeline.json', '--jobs', String(atOnce)];
  const started = performance.now();
  execFileSync(process.execPath, args, { cwd: folder, stdio: 'pipe' });
  const seconds = (performance.now() - started) / 1000;
  rmSync(folder, { recursive: true });
  return seconds;
}

const [one, parallel] = [1, 4].map((stages) => median([1, 2, 3].map(() => secondsToRun(stages, 4)))) as [
  number,
  number,
];
const series = secondsToRun(4, 1);
console.log(
  `One stage: ${one.toFixed(1)} s. Four side by side: ${parallel.toFixed(1)} s. Four in series: ${series.toFixed(1)} s.`,
);
console.log(`Four in series against one: ${(series / one).toFixed(2)} times`);
judge('Four side by side against one', parallel / one, 'at most', 1.15);
