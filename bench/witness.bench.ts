// What the witness and the pytest plugin add to the suite of Jinja2 3.1.6, whose tests are many and short, and to the
// start of a Python. Both sides write a JUnit file, as pytest does in every job. The figure is processor time, which
// other work on the machine disturbs least: the two sides take turns, and the median of the pairs' ratios is judged.
// It downloads Jinja2 and pytest from the machine's index.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { nothingRemoved } from '../lib/runner/guards/shadows';
import { hearWitness, writeWitness } from '../lib/runner/guards/witness';
import { readNeededWheel } from '../lib/runner/job/needed-wheels';
import { inspectWheel } from '../lib/wheels/audit';
import { judge, median } from './support/figures';

const PAIRS = 15;
const TIMED = `import resource, subprocess, sys
subprocess.run([sys.executable] + sys.argv[2:], check=True, stdout=subprocess.DEVNULL, env=eval(sys.argv[1]))
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))`;

const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const [python, helpers, wheelFolder] = ['venv/bin/python', 'helpers', 'wheels'].map((path) => join(folder, path)) as [
  string,
  string,
  string,
];
const source = join(folder, 'jinja2-3.1.6');
const run = (program: string, args: string[], cwd = folder): string =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** Gives the median seconds of each side, and the median of the ratios. */
function compare(args: string[]): { plain: number; witnessed: number; ratio: number } {
  const seconds = (env: object): number => Number(run(python, ['-c', TIMED, JSON.stringify(env), ...args], source));
  const pair = (): [number, number] => [
    seconds({}),
    seconds({ PYTHONPATH: helpers, PYTEST_PLUGINS: 'gpu_wheels_pytest' }),
  ];
  // The first pair compiles every module.
  const pairs = Array.from({ length: PAIRS + 1 }, pair).slice(1);
  return {
    plain: median(pairs.map(([plain]) => plain)),
    witnessed: median(pairs.map(([, witnessed]) => witnessed)),
    ratio: median(pairs.map(([plain, witnessed]) => witnessed / plain)),
  };
}

async function main(): Promise<void> {
  run('python3', ['-m', 'venv', 'venv']);
  const pip = (...args: string[]): string => run(python, ['-m', 'pip', ...args]);
  pip('download', '--dest', wheelFolder, 'jinja2==3.1.6', 'markupsafe==3.0.2');
  pip('download', '--no-deps', '--no-binary', 'jinja2', 'jinja2==3.1.6');
  run('tar', ['-xf', 'jinja2-3.1.6.tar.gz', '--exclude', 'jinja2-3.1.6/src']);
  const paths = readdirSync(wheelFolder).map((name) => join(wheelFolder, name));
  pip('install', 'pytest==8.4.2', 'trio', ...paths);
  const wheels = [];
  for (const path of paths)
    wheels.push(await readNeededWheel({ ...(await inspectWheel(path)).info, job: '' }, wheelFolder));
  const site = run(python, ['-c', 'import sysconfig; print(sysconfig.get_path("purelib"))']).trim();
  mkdirSync(helpers);
  await writeWitness(
    helpers,
    { wheels, sites: [site], checkouts: [`${source}/`], removed: nothingRemoved() },
    'test',
    folder,
  );

  const start = compare(['-c', 'pass']);
  const suite = compare(['-m', 'pytest', '-q', 'tests', '--junitxml', join(folder, 'junit.xml')]);
  const { loads, sessions } = await hearWitness(helpers);
  if (loads.length === 0 || !sessions[0]?.summary) throw new Error('The witness saw nothing, so nothing was measured.');
  const milliseconds = (seconds: number): string => `${(seconds * 1000).toFixed(0)} ms`;
  console.log(`Starting Python: ${milliseconds(start.plain)}, and ${milliseconds(start.witnessed)} with the witness.`);
  console.log(
    `Jinja2's ${sessions[0].summary.passed} tests: ${milliseconds(suite.plain)}, and ${milliseconds(suite.witnessed)} with the witness.`,
  );
  judge('With the witness against without', suite.ratio, 'at most', 1.05);
}

void main().finally(() => rmSync(folder, { recursive: true }));
