// A week of commits to a CUDA project, by CPU time, beside what cibuildwheel does: one plain build and test for each
// Python. That is the same work at every commit, so it is measured once. Both sides use one toolkit from PyPI, compile
// for one architecture, and test without a GPU. The kernels grow until one takes long enough to compile.
//
// GPU_WHEELS_BENCH_SIZE is "Pythons,kernels,seconds for a kernel", and 4,6,15 by default. The targets hold only from
// that size up. It needs Linux, a package index, and Pythons that uv can find or fetch.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { sum } from '../lib/base/collections';
import { RunSummary } from '../lib/records/summary';
import { judge } from './support/figures';

const FULL_SIZE = [4, 6, 15];
const size = process.env.GPU_WHEELS_BENCH_SIZE?.split(',').map(Number) ?? FULL_SIZE;
const [pythonCount = 0, kernelCount = 0, kernelSeconds = 0] = size;
if (!(pythonCount >= 1 && pythonCount <= 4 && kernelCount >= 1 && kernelSeconds > 0)) {
  console.error('Give GPU_WHEELS_BENCH_SIZE as 1 to 4 Pythons, kernels and seconds for a kernel, such as 2,2,3.');
  process.exit(2);
}
const PYTHONS = ['3.11', '3.12', '3.13', '3.10'].slice(0, pythonCount);
const TOOLKIT = ['cuda-nvcc==13.0.88', 'cuda-crt==13.0.88', 'nvvm==13.0.88', 'cuda-runtime==13.0.96'];
const ROOT = join(__dirname, '..');
const tool = (name: string): string => join(ROOT, '.venv', 'bin', name);

const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
const project = join(scratch, 'project');
const cudaHome = join(scratch, 'toolkit', 'nvidia', 'cu13');

function run(argv: readonly string[], cwd = project): { output: string; seconds: number } {
  const file = join(scratch, 'seconds');
  const env = { ...process.env, CUDA_HOME: cudaHome };
  const args = [join(__dirname, 'support', 'cpu_time.py'), file, ...argv];
  const output = execFileSync(tool('python'), args, { cwd, env, encoding: 'utf8', stdio: 'pipe', maxBuffer: 1 << 28 });
  return { output, seconds: Number(readFileSync(file, 'utf8')) };
}

function write(path: string, text: string): void {
  mkdirSync(dirname(join(project, path)), { recursive: true });
  writeFileSync(join(project, path), text);
}

function kernel(number: number, steps: number, seed = 1): string {
  const lines = Array.from({ length: steps }, (_, at) => `  v = sinf(v * ${at + seed}.5f) + powf(v, x[${at % 64}]);`);
  return `__global__ void k${number}(float *x) {\n  float v = x[threadIdx.x];\n${lines.join('\n')}\n  x[threadIdx.x] = v;\n}\n`;
}

function calibrate(): { steps: number; seconds: number } {
  for (let steps = 20; ; ) {
    write('kernels/k0.cu', kernel(0, steps));
    const { seconds } = run([join(cudaHome, 'bin', 'nvcc'), '-arch=sm_80', '-c', 'kernels/k0.cu', '-o', '../k0.o']);
    if (seconds >= kernelSeconds) return { steps, seconds };
    steps = Math.ceil(steps * Math.min(4, (1.1 * kernelSeconds) / seconds));
  }
}

const FILES = {
  'pyproject.toml': '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "week-demo"\nversion = "1.0"\n',
  'setup.py': `import glob, os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = os.environ["CUDA_HOME"]

class Build(build_ext):
    def build_extension(self, extension):
        for source in sorted(glob.glob("kernels/*.cu")):
            flags = ["-arch=sm_80", "-Xcompiler", "-fPIC", "-c", source, "-o", source + ".o"]
            subprocess.check_call([CUDA + "/bin/nvcc", *flags])
            extension.extra_objects.append(source + ".o")
        extension.extra_objects.append(CUDA + "/lib/libcudart_static.a")
        super().build_extension(extension)

native = Extension("week._native", ["module.c"], libraries=["stdc++"])
setup(packages=["week"], package_dir={"": "src"}, ext_modules=[native], cmdclass={"build_ext": Build})
`,
  'module.c': `#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native"};
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
`,
  'src/week/__init__.py': 'from . import _native\n',
  'tests/test_week.py': 'import week\n\ndef test_loads():\n    assert week._native\n',
  'docs/index.md': '# Week\n',
};

const cells = { source: 'code', matrix: { python: PYTHONS }, python: '${{ matrix.python }}' };
const PIPELINE = {
  name: 'week',
  sources: { code: { url: project } },
  wheels: { wheel: cells },
  tests: { unit: { ...cells, compute: 'cpu-small', install: ['pytest'], command: 'python -m pytest tests' } },
  channels: { nightly: { stamp: 'dev' }, stable: {} },
  publish: { channel: 'nightly' },
};

/** Finding or fetching a Python is not counted. */
function plainBuild(version: string): number {
  const own = join(scratch, `plain-${version}`);
  run(['git', 'clone', '--quiet', project, own]);
  const find = `ls -d "\${PYENV_ROOT:-$HOME/.pyenv}"/versions/$0.*/bin/python || { "$1" python install --no-bin $0 && "$1" python find --system $0; }`;
  const [python = ''] = run(['sh', '-c', find, version, tool('uv')]).output.split('\n');
  const script = `"$0" -m venv build-env; build-env/bin/pip wheel --no-deps -w dist .
    "$0" -m venv test-env; test-env/bin/pip install dist/*.whl pytest; test-env/bin/python -m pytest tests`;
  return run(['sh', '-ec', script, python], own).seconds;
}

function ours(...flags: string[]): { seconds: number; compiled: number; reused: number; jobs: number } {
  const cli = [process.execPath, join(ROOT, 'dist', 'bin', 'gpu-wheels.js')];
  const { output, seconds } = run([...cli, 'run', 'pipeline.json', '--json', ...flags], scratch);
  const file = join(scratch, '.gpu-wheels', 'runs', JSON.parse(output).id, 'summary.json');
  const jobs = RunSummary.parse(JSON.parse(readFileSync(file, 'utf8'))).jobs.slice(1);
  const attempts = jobs.flatMap((job) => job.attempts);
  const kernels = (what: 'compiled' | 'reused') =>
    sum(attempts, ({ result }) => result?.compilerUse?.kernels[what] ?? 0);
  return { seconds, compiled: kernels('compiled'), reused: kernels('reused'), jobs: attempts.length };
}

try {
  mkdirSync(project);
  run([
    tool('pip'),
    'install',
    '--quiet',
    '--target',
    join(scratch, 'toolkit'),
    ...TOOLKIT.map((one) => `nvidia-${one}`),
  ]);
  const { steps, seconds } = calibrate();
  for (let number = 0; number < kernelCount; number++) write(`kernels/k${number}.cu`, kernel(number, steps));
  for (const [path, text] of Object.entries(FILES)) write(path, text);
  writeFileSync(join(scratch, 'pipeline.json'), JSON.stringify(PIPELINE));
  run(['git', 'init', '--quiet']);
  const append = (path: string, text: string) => () => appendFileSync(join(project, path), text);
  const week: [string, () => unknown, ...string[]][] = [
    ['First run', () => {}],
    ['One kernel', () => write('kernels/k0.cu', kernel(0, steps, 2))],
    ['Python code', append('src/week/__init__.py', 'ANSWER = 42\n')],
    ['A test', append('tests/test_week.py', '\ndef test_answer():\n    assert week.ANSWER == 42\n')],
    ['The docs', append('docs/index.md', 'More.\n')],
    ['The docs again', append('docs/index.md', 'Still more.\n')],
    ['A tagged release', () => run(['git', 'tag', 'v1.0']), '--channel=stable', '--ref=code=v1.0'],
  ];
  console.log(`${PYTHONS.length} Pythons, and ${kernelCount} kernels of ${seconds.toFixed(1)} s each\n`);
  const rows = week.map(([name, edit, ...flags]) => {
    edit();
    const commit = 'git add . && git -c user.name=Bench -c user.email=bench@example.com commit --quiet -m "$0"';
    if (flags.length === 0) run(['sh', '-c', commit, name]);
    const row = ours(...flags);
    console.log(
      `${name}: ${row.seconds.toFixed(1)} s, ${row.jobs} jobs, ${row.compiled} kernels compiled and ${row.reused} reused`,
    );
    return row;
  });
  const plain = sum(PYTHONS, plainBuild);
  console.log(`A plain build and test for each Python: ${plain.toFixed(1)} s\n`);

  const isFull = FULL_SIZE.every((least, at) => (size[at] ?? 0) >= least);
  const ratios = [
    ['Faster on the first run', plain / (rows[0]?.seconds ?? Number.NaN), 2],
    ['Faster over the week', (plain * rows.length) / sum(rows, (row) => row.seconds), 5],
  ] as const;
  for (const [what, ratio, target] of ratios) {
    if (isFull) judge(what, ratio, 'at least', target);
    else console.log(`${what}: ${ratio.toFixed(2)} times (no target at this size)`);
  }
  judge('Each kernel was compiled', sum(rows, (row) => row.compiled) / (kernelCount + 1), 'at most', 1);
  if (rows[0]?.compiled !== kernelCount) throw new Error('The first run did not count each kernel once.');
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
