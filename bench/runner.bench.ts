// The runner's own time per job, by phase. Every command does nothing, and no index is used, so all of it is overhead.
// Jobs run one at a time through the bundled CLI, and each figure is the median of five cells. The test job installs
// and guards a wheel of 200 modules; it is compared with the least that a script would do for the same wheel:
// `python3 -m venv`, `pip install`, and removing the folder. GPU_WHEELS_BENCH_IMAGE names an image with Python and
// pip, and adds the same jobs in a container. On Linux, one more job prints 1 GB, to compare the runner's peak memory.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type JobSummary, RunSummary } from '../lib/run/summary';
import { judge, median } from './support/figures';

const CELLS = [1, 2, 3, 4, 5];
const PHASES = ['fetch', 'environment', 'install', 'guards', 'command', 'cleanup', 'upload'];
const WHEEL = 'demo-1.0-py3-none-any.whl';
const MAKE_WHEEL = `
import base64, hashlib, zipfile
files = {f"demo/m{n}.py": f"VALUE = {n}\\n" * 400 for n in range(199)}
files["demo/__init__.py"] = ""
files["demo-1.0.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n"
files["demo-1.0.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
rows = [f"{path},sha256={digest(text)},{len(text)}\\n" for path, text in files.items()]
files["demo-1.0.dist-info/RECORD"] = "".join(rows) + "demo-1.0.dist-info/RECORD,,\\n"
with zipfile.ZipFile("src/${WHEEL}", "w") as wheel:
    for path, text in files.items():
        wheel.writestr(path, text)
`;

const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, {
    cwd: folder,
    env: { ...process.env, PIP_NO_INDEX: '1' },
    encoding: 'utf8',
    stdio: 'pipe',
  });

function runPipeline(pipeline: object): JobSummary[] {
  writeFileSync(join(folder, 'pipeline.json'), JSON.stringify(pipeline));
  const cli = join(__dirname, '../dist/bin/gpu-wheels.js');
  const { id } = JSON.parse(
    run(process.execPath, cli, 'run', 'pipeline.json', '--jobs=1', '--no-cache', '--no-publish', '--json'),
  );
  return RunSummary.parse(JSON.parse(readFileSync(join(folder, '.gpu-wheels/runs', id, 'summary.json'), 'utf8'))).jobs;
}

/** Prints the phases of a fixture job and of a test job, and gives the test job's seconds. */
function measure(place: string, image?: string): number {
  const idle = { matrix: { n: CELLS }, compute: 'cpu-small', image, command: 'true' };
  const jobs = runPipeline({
    sources: { src: { path: 'src' } },
    wheels: { demo: { source: 'src', module: 'demo', command: `cp ${WHEEL} "$OUTPUT_DIR"` } },
    fixtures: { fixture: idle },
    tests: { test: { ...idle, results: 'exit-code' } },
  });
  const totals = ['fixture', 'test'].map((name) => {
    const results = jobs.flatMap((job) => (job.name === name && job.result) || []);
    const total = median(results.map(({ seconds }) => seconds));
    const phases = PHASES.map((phase) => median(results.map(({ phases }) => phases[phase] ?? 0)));
    printRow(
      `${name}, ${place}`,
      [...phases, total].map((seconds) => (seconds * 1000).toFixed(0)),
    );
    return total;
  });
  return totals[1] ?? Number.NaN;
}

function printRow(title: string, cells: string[]): void {
  console.log(title.padEnd(22) + cells.map((cell) => cell.padStart(12)).join(''));
}

function secondsByHand(): number {
  const started = performance.now();
  run('sh', '-ec', `python3 -m venv venv; venv/bin/pip install --no-compile src/${WHEEL}; rm -r venv`);
  return (performance.now() - started) / 1000;
}

/** The peak memory, in MB, of a run whose one job prints `bytes`. The job's shell is a child of the CLI. */
function peakAfterPrinting(bytes: number): number {
  const status = '/proc/$(cut -d" " -f4 /proc/$PPID/stat)/status';
  const command = `head -c ${bytes} < <(yes "a line of output"); grep VmHWM ${status} > "$PEAK"`;
  runPipeline({ fixtures: { talk: { compute: 'cpu-small', command, env: { PEAK: join(folder, 'peak') } } } });
  return Number(/\d+/.exec(readFileSync(join(folder, 'peak'), 'utf8'))) / 1024;
}

try {
  mkdirSync(join(folder, 'src'));
  run('python3', '-c', MAKE_WHEEL);
  printRow('milliseconds', [...PHASES, 'total']);
  const ours = measure('no image');
  if (process.env.GPU_WHEELS_BENCH_IMAGE) measure('container', process.env.GPU_WHEELS_BENCH_IMAGE);
  const byHand = median([1, 2, 3].map(secondsByHand));
  console.log(`\nBy hand, with no guards: ${(byHand * 1000).toFixed(0)} ms`);
  judge('A guarded test job against that', ours / byHand, 'at most', 0.6);
  if (process.platform === 'linux') {
    const [small, large] = [peakAfterPrinting(1e8), peakAfterPrinting(1e9)];
    console.log(`Peak memory: ${small.toFixed(0)} MB after 100 MB of output, ${large.toFixed(0)} MB after 1 GB`);
    judge('Ten times the output against one', large / small, 'at most', 1.5);
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
