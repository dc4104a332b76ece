// One edit and one run of the tests of a pure project, Jinja2, by `run --only unit` and by `uv run pytest`. Both sides
// have run before, and each time is the median of five turns. uv tests the checkout, and we build a wheel and test that.
// The target is for the whole suite. The times for one test show our fixed cost, of a build and a new environment.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { judge, median, timed } from './support/figures';

// Some machines set this, and uv's side would then compile its packages at every turn, as no user's does.
delete process.env.PYTHONDONTWRITEBYTECODE;

const tool = (name: string): string => join(__dirname, '..', '.venv', 'bin', name);
const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const run = (cwd: string, program: string, ...args: string[]): Buffer =>
  execFileSync(program, args, { cwd: join(scratch, cwd), stdio: 'pipe' });

const TOOLS = ['pytest<9', 'trio'];
const PIPELINE = {
  sources: { code: { path: 'ours' } },
  wheels: { wheel: { source: 'code' } },
  tests: { unit: { source: 'code', compute: 'cpu-small', install: TOOLS, command: 'python -m pytest' } },
};
const sides = {
  ours: (args: string[]) =>
    run('.', process.execPath, join(__dirname, '../dist/bin/gpu-wheels.js'), 'run', '--only', 'unit', '--', ...args),
  uv: (args: string[]) => run('uv', tool('uv'), 'run', 'pytest', ...args),
};

try {
  run('.', tool('pip'), 'download', '--no-deps', '--no-binary=jinja2', 'jinja2==3.1.6');
  const [sdist = ''] = readdirSync(scratch);
  for (const side of Object.keys(sides))
    run('.', 'tar', '-xf', sdist, `--one-top-level=${side}`, '--strip-components=1');
  writeFileSync(join(scratch, 'pipeline.yaml'), JSON.stringify(PIPELINE));
  run('uv', tool('uv'), 'add', '--dev', ...TOOLS);
  for (const test of Object.values(sides)) test(['-q']);

  for (const [what, file, args] of [
    ['An edit to the code, and the suite', 'src/jinja2/utils.py', ['-q']],
    ['An edit to the code, and one test', 'src/jinja2/utils.py', ['-k', 'test_escape_urlize_target']],
    ['An edit to a test, and that test', 'tests/test_utils.py', ['-k', 'test_escape_urlize_target']],
  ] as const) {
    const turns = Array.from({ length: 5 }, () =>
      Object.entries(sides).map(([side, test]) => {
        appendFileSync(join(scratch, side, file), '# edited\n');
        return timed(() => test([...args]));
      }),
    );
    const [ours = 0, uv = 0] = [0, 1].map((side) => median(turns.map((turn) => turn[side] ?? Number.NaN)));
    const times = `${what}: ${ours.toFixed(2)} s against ${uv.toFixed(2)} s`;
    if (args[0] === '-k') console.log(`${times}: ${(ours / uv).toFixed(2)} times`);
    else judge(times, ours / uv, 'at most', 3);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
