// How long a test job takes to install torch, beside pip on the same machine. pip's time is that of a job on a new
// machine, with an empty cache, and without compiling to bytecode, which we leave out too. Ours is the job's whole
// install phase: first with an empty cache folder, so that uv itself is fetched, and then the median of three more.
// TMPDIR chooses the disk. It downloads 3 GB twice.
// The disk is flushed before each turn, so that none waits for what the one before has written.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RunSummary } from '../lib/records/summary';
import { judge, median, timed } from './support/figures';

const TORCH = 'torch==2.11.0';
const cwd = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, {
    cwd,
    env: { ...process.env, XDG_CACHE_HOME: join(cwd, 'cache') },
    encoding: 'utf8',
    stdio: 'pipe',
  });

function ours(): number {
  run('sync');
  const { id } = JSON.parse(run(process.execPath, join(__dirname, '../dist/bin/gpu-wheels.js'), 'run', '--json'));
  const summary = RunSummary.parse(JSON.parse(readFileSync(join(cwd, '.gpu-wheels/runs', id, 'summary.json'), 'utf8')));
  return summary.jobs.at(-1)?.result?.phases.install ?? Number.NaN;
}

try {
  const command = 'python -c "import torch"';
  const unit = { compute: 'cpu-small', cache: false, install: [TORCH], results: 'exit-code', command };
  writeFileSync(join(cwd, 'pipeline.yaml'), JSON.stringify({ tests: { unit } }));
  run('python3', '-m', 'venv', 'plain');
  run('sync');
  const pip = timed(() => run('plain/bin/pip', 'install', '--quiet', '--no-compile', TORCH));
  rmSync(join(cwd, 'plain'), { recursive: true });
  rmSync(join(cwd, 'cache'), { recursive: true, force: true });
  const [cold, warm] = [ours(), median([ours(), ours(), ours()])];
  console.log(`pip takes ${pip.toFixed(1)} s. We take ${cold.toFixed(1)} s, and then ${warm.toFixed(1)} s.`);
  judge("On a new machine, our time over pip's", cold / pip, 'at most', 0.5);
  judge("On a warm machine, our time over pip's", warm / pip, 'at most', 0.1);
} finally {
  rmSync(cwd, { recursive: true, force: true });
}
