// The test jobs of a first pipeline.
import type { Tests } from './find-tests';
import { requires } from './project-files';
import type { Package, PythonProject } from './python-project';
import type { Build } from './toolchain';
import { block, entry, flatten, jobName, type Lines, pythonLines, script, variables } from './yaml-lines';

/** Projects that are of no use without a GPU. */
const GPU_ONLY = ['cupy', 'triton', 'pycuda', 'cuda-python', 'cuda-bindings', 'cuda-core', 'numba-cuda', 'tensorrt'];

export function testJobs({ sharedTests, place }: PythonProject, packages: readonly Build[]): Lines {
  const [only] = packages;
  if (only && packages.length === 1 && !sharedTests) {
    return block(usesGpu(packages, only.tests) ? 'gpu' : 'cpu', testLines(packages, only.tests, only.subdirectory));
  }
  const closureOf = (own: Build): Build[] => [own, ...packages.filter(({ name }) => own.siblings.includes(name))];
  const needs = (tested: readonly Package[]): Lines =>
    packages.length > 1
      ? entry(
          'needs',
          tested.map(({ name }) => jobName(name)),
        )
      : [];
  return [
    sharedTests && block('all-tests', testLines(packages, sharedTests, place === '.' ? undefined : place)),
    packages
      .filter(({ tests }) => tests || !sharedTests)
      .map((own) =>
        block(`${jobName(own.name)}-tests`, [
          needs(closureOf(own)),
          testLines(closureOf(own), own.tests, own.subdirectory),
        ]),
      ),
  ];
}

/** A job that has a GPU fails if it leaves it idle, so only tests that look set to use one get one. */
function usesGpu(tested: readonly Package[], tests: Tests | undefined): boolean {
  const isForGpu = ({ native, requirements }: Package): boolean =>
    native?.cuda !== undefined || GPU_ONLY.some((name) => requires(requirements, name));
  return tests !== undefined && (tests.askForGpu || tested.some(isForGpu));
}

/** The first of `tested` is the package whose tests these are. */
function testLines(tested: readonly Build[], tests: Tests | undefined, subdirectory: string | undefined): Lines {
  const toolchains = tested.map(({ toolchain }) => toolchain);
  const onGpu = usesGpu(tested, tests);
  const jax = onGpu && toolchains.find((each) => each.jax)?.jax;
  // The job installs the run's own wheels of these, and not the ones on PyPI.
  const isTested = (each: string): boolean => !each.includes('[') && tested.some(({ name }) => requires([each], name));
  const requirements = tests?.requirements.filter((each) => !isTested(each));
  const reportsTests = /\b(?:pytest|unittest)\b/.test(tests?.command.join() ?? '');
  return [
    'source: code',
    entry('subdirectory', subdirectory),
    !onGpu && entry('compute', 'cpu-medium', 'remove this line once the tests use a GPU'),
    pythonLines(toolchains.find((each) => each.pythons.length > 0)?.pythons ?? []),
    entry('framework', tested.find((own) => own.framework)?.framework, 'the job fails if its version changes'),
    variables(tests?.env),
    script('setup', tests?.setup ?? []),
    entry('extras', tests?.extras),
    entry('install', flatten([jax, requirements])),
    !tests &&
      '# No tests were found, so this only loads the wheel. For pytest, add "install: [pytest]" and drop "results".',
    !reportsTests && 'results: exit-code',
    script('command', tests?.command ?? tested.slice(0, 1).flatMap(loadWheel)),
  ];
}

/** The least that can stand in for tests. Only the built wheel can tell which compiled files it has. */
function loadWheel({ name, module, native }: Package): string[] {
  if (!native) return [module ? `python -c "import ${module}"` : 'python -m pip check'];
  return flatten([
    "python - <<'END'",
    `import ${flatten([!module && 'ctypes', 'importlib.metadata', native.linksTorch && 'torch', module]).join(', ')}`,
    `for file in importlib.metadata.files("${name}"):`,
    '    stem = file.name.split(".")[0]',
    '    if file.suffix == ".so" and f"PyInit_{stem}".encode() in file.read_binary():',
    '        importlib.import_module(".".join([*file.parent.parts, stem]))',
    !module && ['    elif ".so" in file.suffixes:', '        ctypes.CDLL(str(file.locate()))'],
    'END',
  ]);
}
