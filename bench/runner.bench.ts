// The runner's own time per job, by phase. Every command does nothing, and no index is used, so all of it is overhead.
// Jobs run one at a time through the bundled CLI, and each figure is the median of five cells. The test job installs
// and guards a wheel of 200 modules; it is compared with the least that a script would do for the same wheel:
// `python3 -m venv`, `pip install`, and removing the folder. GPU_WHEELS_BENCH_IMAGE names an image with Python and
// pip, and adds the same jobs in a container. On Linux, further jobs print up to 1 GB, to compare the runner's time and
// peak memory with and without a secret to mask. Last, our gzip is compared with zlib's on data like model weights.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { createGzip } from 'node:zlib';
import { type JobSummary, RunSummary } from '../lib/records/summary';
import { gzip } from '../lib/system/pack';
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

const SECRETS = { TOKEN: randomBytes(30).toString('base64'), LARGE: randomBytes(49_152).toString('base64') };

const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, {
    cwd: folder,
    env: { ...process.env, PIP_NO_INDEX: '1', ...SECRETS },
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
    tests: { test: { ...idle, results: 'exit-code', allow: ['never-imported'] } },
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

/** The time and peak memory of a run whose one job prints `bytes` of Python source. The job's shell is a child of the CLI. */
function printing(bytes: number, secret?: keyof typeof SECRETS): { seconds: number; megabytes: number } {
  const status = '/proc/$(cut -d" " -f4 /proc/$PPID/stat)/status';
  const text = `python3 -c 'import argparse; print(open(argparse.__file__).read())'`;
  const command = `head -c ${bytes} < <(yes "$(${text})"); grep VmHWM ${status} > "$PEAK"`;
  const talk = {
    compute: 'cpu-small',
    command,
    env: { PEAK: join(folder, 'peak') },
    secrets: secret && { [secret]: secret },
  };
  const seconds = runPipeline({ fixtures: { talk } }).at(-1)?.result?.phases.command ?? Number.NaN;
  const megabytes = Number(/\d+/.exec(readFileSync(join(folder, 'peak'), 'utf8'))) / 1024;
  rmSync(join(folder, '.gpu-wheels'), { recursive: true });
  const masking = secret ? `a secret of ${SECRETS[secret].length} bytes` : 'no secret';
  console.log(`${bytes / 1e6} MB of output, ${masking}: ${seconds.toFixed(1)} s, ${megabytes.toFixed(0)} MB of memory`);
  return { seconds, megabytes };
}

async function compareGzip(): Promise<void> {
  const weights: Buffer[] = Array(64).fill(randomBytes(1 << 20));
  const secondsFor = async (stream: Readable): Promise<number> => {
    const started = performance.now();
    await stream.forEach(() => {});
    return (performance.now() - started) / 1000;
  };
  const ours = await secondsFor(Readable.from(gzip(weights)));
  const zlib = await secondsFor(Readable.from(weights).pipe(createGzip({ level: 1, chunkSize: 1 << 20 })));
  judge("zlib's time for data that does not compress, against ours", zlib / ours, 'at least', 3);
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
    printing(1e9);
    const [small, large] = [printing(1e8, 'TOKEN'), printing(1e9, 'TOKEN')];
    judge('Memory for ten times the output against one', large.megabytes / small.megabytes, 'at most', 1.5);
    judge(
      'Time to mask the largest secret against a token',
      printing(1e9, 'LARGE').seconds / large.seconds,
      'at most',
      3,
    );
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
void compareGzip();
