// One edit and one run of the tests of a pure project, by `run --only unit` and by `uv run pytest`. uv tests the checkout,
// and we build a wheel and test that. Both sides have run twice before, and each time is the median of seven turns.
// The target is for the whole suite. The times for one test show our fixed cost, of a build and two new environments.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { judge, median, timed } from './support/figures';

const TOOLS = join(__dirname, '..', '.venv', 'bin');
// Some machines set the first, and uv's side would then compile its packages at every turn, as no user's does.
delete process.env.PYTHONDONTWRITEBYTECODE;
delete process.env.NODE_EXTRA_CA_CERTS;
// Both sides get a Python that no version manager's shim stands in front of.
process.env.PATH = TOOLS + delimiter + process.env.PATH;

interface Project {
  readonly name: string;
  readonly version: string;
  readonly install: readonly string[];
  /** A test to pick, and its file. */
  readonly one?: { readonly test: string; readonly file: string };
}

const PROJECTS: readonly Project[] = [
  {
    name: 'jinja2',
    version: '3.1.6',
    install: ['pytest<9', 'trio'],
    one: { test: 'test_escape_urlize_target', file: 'tests/test_utils.py' },
  },
  { name: 'cachetools', version: '8.0.5', install: ['pytest'] },
  { name: 'itsdangerous', version: '2.2.0', install: ['pytest', 'freezegun'] },
];

function measure({ name, version, install, one }: Project, folder: string): void {
  const run = (cwd: string, program: string, ...args: string[]): Buffer =>
    execFileSync(program, args, { cwd: join(folder, cwd), stdio: 'pipe' });
  const sides = {
    ours: (args: string[]) =>
      run('.', process.execPath, join(__dirname, '../dist/bin/gpu-wheels.js'), 'run', '--only', 'unit', '--', ...args),
    uv: (args: string[]) => run('uv', 'uv', 'run', 'pytest', ...args),
  };
  const pipeline = {
    sources: { code: { path: 'ours' } },
    wheels: { wheel: { source: 'code' } },
    tests: { unit: { source: 'code', compute: 'cpu-small', install, command: 'python -m pytest' } },
  };
  mkdirSync(folder);
  run('.', 'pip', 'download', '--no-deps', `--no-binary=${name}`, `${name}==${version}`);
  const [sdist = ''] = readdirSync(folder);
  for (const side of Object.keys(sides))
    run('.', 'tar', '-xf', sdist, `--one-top-level=${side}`, '--strip-components=1');
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify(pipeline));
  run('uv', 'uv', 'add', '--dev', ...install);

  function compare(what: string, file: string, ...args: string[]): [line: string, ratio: number] {
    const turns = Array.from({ length: 2 + 7 }, () =>
      Object.entries(sides).map(([side, test]) => {
        appendFileSync(join(folder, side, file), '# edited\n');
        return timed(() => test(args));
      }),
    ).slice(2);
    const [ours = 0, uv = 0] = [0, 1].map((side) => median(turns.map((turn) => turn[side] ?? Number.NaN)));
    return [`${name}, ${what}: ${ours.toFixed(2)} s against ${uv.toFixed(2)} s`, ours / uv];
  }

  const code = `src/${name}/__init__.py`;
  judge(...compare('an edit to the code and the suite', code, '-q'), 'at most', 3);
  if (!one) return;
  for (const [line, ratio] of [
    compare('an edit to the code and one test', code, '-k', one.test),
    compare('an edit to a test and that test', one.file, '-k', one.test),
  ]) {
    console.log(`${line}: ${ratio.toFixed(2)} times`);
  }
}

const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
try {
  for (const project of PROJECTS) measure(project, join(scratch, project.name));
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
