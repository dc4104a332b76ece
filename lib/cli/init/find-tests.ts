// Finds how a project runs its tests.
import { isOfTests } from '../../runner/guards/shadows';
import type { Cibuildwheel } from './cibuildwheel';
import { changesMachine, withoutMachineChanges } from './machine-changes';
import { type ProjectFiles, requires } from './project-files';
import {
  DEFINES_TESTS,
  findPytestSuite,
  nameInPackage,
  type PytestConfig,
  type PytestSuite,
  readPytestConfig,
} from './pytest-suite';
import { findNeeds, groupRequirements, merged, type Needs, withoutProject, withPytest } from './test-requirements';
import { word } from './yaml-lines';

export interface Tests extends Needs {
  /** Lines of shell. */
  readonly command: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  /** Whether the tests put a framework that can also work without a GPU on one. */
  readonly askForGpu: boolean;
  /** Folders with tests that are not the project's suite. */
  readonly ignored: readonly string[];
  /** The commands of cibuildwheel that were not taken, since they may change the machine. */
  readonly withheld: readonly string[];
}

type Found = Needs & Pick<Tests, 'command'> & Partial<Pick<Tests, 'ignored'>>;

export interface Subject {
  readonly project: string;
  readonly module?: string;
  /** The top of the source. */
  readonly top: string;
  readonly cibuildwheel?: Cibuildwheel;
}

/** Files that projects keep their tests in, although pytest does not look for them. */
const OTHER_TEST_FILE = /(?:^|\/)(?:test\w*|\w+_tests)\.py$/;
const TEST_SCRIPTS = ['test.py', 'tests.py', 'runtests.py', 'run_tests.py'];
const ONLY_IMPORTS = /^(?!.*(?:test|assert))python[\d.]* +-\w*c +(?:"[^"]*"|'[^']*')$/;
const OPTIONAL_GPU_USERS = ['torch', 'tensorflow', 'jax', 'numba', 'onnxruntime'];
/** What `torch.testing._internal` imports, although torch does not require it. */
const TORCH_KIT_NEEDS = ['expecttest', 'numpy'];
const UNSET_CI = ["# These tests read pytest's own output, which is different where this variable is set.", 'unset CI'];

/** Undefined if the project has no tests. */
export function findTests(files: ProjectFiles, { project, module, top, cibuildwheel }: Subject): Tests | undefined {
  const config = readPytestConfig(files, top);
  const suite = findPytestSuite(files, config, module);
  const { command = [], setup = [], env, requirements = [], groups = [], extras = [] } = cibuildwheel?.test ?? {};
  // A test job has no image, so its commands run on the machine itself.
  const before = withoutMachineChanges(files, setup);
  const unsafe = command.filter((line) => changesMachine(files, line));
  const inGroups = groups.flatMap((name) => groupRequirements(files, name));
  const given = { setup: before.kept, requirements: [...requirements, ...inGroups], extras };
  // Many a project gives cibuildwheel only an import to try, and runs its suite elsewhere.
  const isSuite = unsafe.length === 0 && !command.every((line) => ONLY_IMPORTS.test(line));
  const found: Found | undefined = isSuite
    ? { ...given, command: withTestsInWheel(command, suite) }
    : discover(files, merged([given, findNeeds(files)]), config, suite, module);
  if (!found) return undefined;
  const texts = textsOfTests(files);
  const testsMention = (pattern: RegExp): boolean => texts.some((text) => pattern.test(text));
  const usesTorchKit = testsMention(/\btorch\.testing\._internal\b/);
  const forTorchKit = TORCH_KIT_NEEDS.filter((name) => usesTorchKit && !requires(found.requirements, name));
  const needs = withoutProject(merged([found, { requirements: forTorchKit }]), project);
  const all = [
    ...files.requirements(),
    ...needs.requirements,
    ...files.texts(...needs.extras.map((name) => `project.optional-dependencies.${name}`)),
  ];
  return {
    ...needs,
    env,
    ignored: found.ignored ?? [],
    command: [...(testsMention(/\bpytester\b|\.runpytest/) ? UNSET_CI : []), ...found.command],
    askForGpu: OPTIONAL_GPU_USERS.some((name) => requires(all, name)) && testsMention(/cuda|gpu/i),
    withheld: [...before.withheld, ...unsafe],
  };
}

function withTestsInWheel(command: readonly string[], { inWheel }: PytestSuite): string[] {
  const missesThem = /\bpytest\b/.test(command.join()) && !command.join().includes('--pyargs');
  return [...command, ...(missesThem ? inWheel : [])];
}

function discover(
  files: ProjectFiles,
  needs: Needs,
  config: PytestConfig,
  suite: PytestSuite,
  module?: string,
): Found | undefined {
  const { inCheckout, inWheel, ignored } = suite;
  const command = [...inCheckout, ...inWheel];
  if (command.length > 0) return { ...withPytest(needs, config), command, ignored };

  const isOwn = (path: string): boolean =>
    /^(?:(?:tests?|testing)\/.*|[^/]*)$/.test(path) ||
    (nameInPackage(path, module) !== undefined && isOfTests(path.split('/')));
  const others = files
    .list()
    .filter((path) => OTHER_TEST_FILE.test(path) && isOwn(path) && DEFINES_TESTS.test(files.read(path)));
  if (others.length > 0)
    return { ...withPytest(needs, config), command: [['python -m pytest', ...others.map(word)].join(' ')] };
  const script = TEST_SCRIPTS.find((name) => files.has(name));
  return script ? { ...needs, command: [`python ${script}`] } : undefined;
}

function textsOfTests(files: ProjectFiles): string[] {
  const tests = files.list().filter((path) => path.endsWith('.py') && isOfTests(path.split('/')));
  return tests.map((path) => files.read(path));
}
