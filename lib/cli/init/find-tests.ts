import type { Cibuildwheel } from './cibuildwheel';
import { type ProjectFiles, requires } from './project-files';
import { word } from './yaml-lines';

export interface Tests {
  /** Lines of shell, as is `setup`. */
  readonly command: readonly string[];
  readonly setup: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly requirements: readonly string[];
  readonly extras: readonly string[];
}

type Needs = Partial<Pick<Tests, 'setup' | 'requirements' | 'extras'>>;

const TEST_NAMES = ['tests', 'test', 'testing'];
const REQUIREMENTS_FILES = [
  'requirements-*.txt',
  'requirements_*.txt',
  'requirements/*.txt',
  '*-requirements.txt',
  '*/requirements.txt',
];

/** Undefined if the project has no tests. */
export function findTests(files: ProjectFiles, module: string, cibuildwheel?: Cibuildwheel): Tests | undefined {
  if (cibuildwheel?.test.command.length) {
    const { groups, requirements, ...rest } = cibuildwheel.test;
    const inGroups = groups.flatMap((name) => groupRequirements(Object(files.at('dependency-groups')), name));
    return { ...rest, requirements: [...new Set([...requirements, ...inGroups])] };
  }
  const paths = testPaths(files, module);
  if (!paths) return undefined;
  // A `dev` list also holds tools that tests do not need, so it is used only if the project has no list for tests.
  const {
    requirements = [],
    setup = [],
    extras = [],
  } = needsUnder(files, TEST_NAMES) ?? needsUnder(files, ['dev']) ?? {};
  const options = [
    ...files.texts('tool.pytest.ini_options.addopts', 'tool.pytest.addopts'),
    ...['pytest.ini', 'tox.ini', 'setup.cfg'].map((file) => /^addopts.*(\r?\n[ \t].*)*/m.exec(files.read(file))?.[0]),
  ];
  const tools = /--cov\b/.test(options.join(' ')) ? ['pytest', 'pytest-cov'] : ['pytest'];
  return {
    command: [['python -m pytest', ...paths.map(word)].join(' ')],
    requirements: [...tools.filter((tool) => !requires(requirements, tool)), ...requirements],
    setup,
    extras,
  };
}

function testPaths(files: ProjectFiles, module: string): string[] | undefined {
  // pytest finds its own `testpaths`.
  if (files.texts('tool.pytest.ini_options.testpaths', 'tool.pytest.testpaths').length > 0) return [];
  const folder = TEST_NAMES.find((name) => files.has(name));
  if (folder) return [folder];
  const tests = files.list().filter((path) => /(^|\/)(test_\w+|\w+_test)\.py$/.test(path));
  const inPackage = new RegExp(`^(?:(?:src|lib|python)/)?${module.replaceAll('.', '/').replace(/[^\w/]/g, '.')}(?=/)`);
  const paths = new Set(tests.flatMap((path) => (path.includes('/') ? (inPackage.exec(path)?.[0] ?? []) : path)));
  return paths.size > 0 ? [...paths] : undefined;
}

/** What the project lists under one of these names, in any of the places where projects do that. */
function needsUnder(files: ProjectFiles, names: readonly string[]): Needs | undefined {
  const requirements = names.flatMap((name) => [
    ...groupRequirements(Object(files.at('dependency-groups')), name),
    // Only the names are taken, since Poetry writes versions in a syntax that pip cannot read.
    ...Object.keys(Object(files.at(`tool.poetry.group.${name}.dependencies`))),
  ]);
  const extra = names.find((name) => files.at(`project.optional-dependencies.${name}`));
  if (requirements.length > 0 || extra)
    return { requirements: [...new Set(requirements)], extras: extra ? [extra] : [] };
  const requirementsFile = names
    .flatMap((name) => REQUIREMENTS_FILES.map((pattern) => pattern.replace('*', name)))
    .find((path) => files.has(path));
  return requirementsFile ? { setup: [`pip install -r ${requirementsFile}`] } : undefined;
}

/** A PEP 735 dependency group, with the groups that it includes. */
function groupRequirements(groups: Record<string, unknown>, name: string, seen = new Set<string>()): string[] {
  if (seen.has(name) || !Object.hasOwn(groups, name)) return [];
  seen.add(name);
  return [groups[name]]
    .flat()
    .flatMap((entry) =>
      typeof entry === 'string' ? entry : groupRequirements(groups, String(Object(entry)['include-group']), seen),
    );
}
