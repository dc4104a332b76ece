// The commands that run, on an installed wheel, the tests that plain `pytest` would find in the checkout, and
// the configuration that decides which those are.

import { dirname, join, posix, relative } from 'node:path';
import { globMatcher, matchesWildcard, treeMatcher } from '../../base/globs';
import { isOfTests } from '../../runner/guards/shadows';
import { ProjectFiles, shellWords } from './project-files';
import { word } from './yaml-lines';

export interface PytestSuite {
  /** The call of pytest for the tests that stay in a job's copy of the source. Empty if there are none. */
  readonly inCheckout: readonly string[];
  /** Lines of shell for the tests that are part of the package's modules, which a job removes from that copy. */
  readonly inWheel: readonly string[];
  /** Folders with tests that are not the project's suite, and that the call leaves out. */
  readonly ignored: readonly string[];
}

const DEFAULTS = {
  python_files: ['test_*.py', '*_test.py'],
  norecursedirs: ['*.egg', '.*', '_darcs', 'build', 'CVS', 'dist', 'node_modules', 'venv', '{arch}'],
};
/** Folders of other people's code, and of programs that need more than the project's tests do. */
const NOT_THE_SUITE =
  /^(?:.*\/)?(?:third[-_]?party|3rd[-_]?party|_?vendor(?:ed)?|extern(?:als?)?|deps|subprojects|submodules)(?=\/)|^(?:examples?|samples?|bench(?:marks?)?|scripts|tools)(?=\/)/i;
export const DEFINES_TESTS = /^[ \t]*(?:async )?def test|^class .*Test/m;
const DOCTEST = /^[ \t]*(?:r?"""|r?''')?>>> /m;

export function findPytestSuite(files: ProjectFiles, config: PytestConfig, module?: string): PytestSuite {
  const starts = startsOf(files, config);
  const reached = files.list().filter((path) => isReached(path, starts, config));
  const isTestFile = (path: string): boolean =>
    path.endsWith('.py') && matches(path, config.words('python_files') ?? DEFAULTS.python_files);
  const doctestGlobs = config.optionValues('--doctest-glob');
  const wantsDoctests = (path: string): boolean =>
    path.endsWith('.py')
      ? config.hasOption(/^--doctest-modules$/)
      : matches(path, doctestGlobs.length > 0 ? doctestGlobs : ['test*.txt']);
  const hasDoctests = (path: string): boolean => wantsDoctests(path) && DOCTEST.test(files.read(path));
  const goesWithPackage = (path: string): boolean =>
    nameInPackage(path, module) !== undefined && !isOfTests(path.split('/'));

  const found = reached.filter((path) => !goesWithPackage(path) && (isTestFile(path) || hasDoctests(path)));
  // A project that names its tests has said which are its own.
  const foreign = (path: string): string | undefined =>
    starts.includes('.') && nameInPackage(path, module) === undefined ? foreignFolder(files, path) : undefined;
  const ignored = [...new Set(found.flatMap((path) => foreign(path) ?? []))];
  // The checkout's copy of the package is gone, so a demand for its coverage could not be met.
  const pytest = `python -m pytest${config.hasOption(/^--cov$/) ? ' --no-cov' : ''}`;

  const removed = reached.filter((path) => path.endsWith('.py') && goesWithPackage(path));
  const modules = removed
    .filter((path) => hasDoctests(path) || (isTestFile(path) && DEFINES_TESTS.test(files.read(path))))
    .flatMap((path) => nameInPackage(path, module) ?? []);
  return {
    inCheckout: found.some((path) => !foreign(path))
      ? [[pytest, ...ignored.map((folder) => word(`--ignore=${folder}`))].join(' ')]
      : [],
    inWheel: modules.length > 0 ? onWheel(files, config, pytest, commonPackage(modules)) : [],
    ignored,
  };
}

/** Runs pytest on the installed `target`, from a folder where nothing of the checkout can be imported in its place. */
function onWheel(files: ProjectFiles, config: PytestConfig, pytest: string, target: string): string[] {
  // pytest applies a conftest.py only to the files beneath it, and a plugin to all.
  const needsConftest = /\bfixture\b|pytest_addoption|pytest_plugins/.test(files.read('conftest.py'));
  const own = files
    .list()
    .filter((path) => nameInPackage(path, target)?.startsWith(`${target}.`) && path.endsWith('.py'));
  // Files that are named like tests stay in the checkout, and have run there.
  const kept = own.flatMap((path) => prefixesOf(path).find((prefix) => isOfTests(prefix.split('/'))) ?? []);
  const ignored = [
    ...config.optionValues('--ignore'),
    ...config.optionValues('--ignore-glob'),
    ...collectIgnored(files),
    ...kept,
  ]
    .map((path) => posix.join(path, '.').replace(/^(?:src|lib|python)\//, ''))
    .filter((path) => path.startsWith(`${target.split('.')[0]}/`) || path.startsWith('*'));
  const call = [
    // A conftest.py in the package is imported from the checkout, which pytest would take for a mistake.
    ...(own.some((path) => path.endsWith('/conftest.py')) ? ['PY_IGNORE_IMPORTMISMATCH=1'] : []),
    pytest,
    ...(config.file ? [`-c "$OLDPWD"/${word(config.file)}`] : []),
    ...(config.words('pythonpath') ? ['-o pythonpath='] : []),
    ...(needsConftest ? ['-p project_conftest'] : []),
    ...new Set(ignored.map((path) => word(`--ignore-glob=/*/${path}`))),
    `--pyargs ${word(target)}`,
  ];
  return [
    "# The job removes the checkout's copy of the package, so the tests in its modules run on the installed wheel.",
    ...(needsConftest ? ['cp conftest.py ~/project_conftest.py'] : []),
    `(cd ~ && ${call.join(' ')})`,
  ];
}

/** The paths that the project's conftest.py always hides from pytest. */
function collectIgnored(files: ProjectFiles): string[] {
  const lists = files.read('conftest.py').match(/^collect_ignore(?:_glob)?\s*=\s*\[[^\]]*/gm) ?? [];
  return Array.from(lists.join().matchAll(/["']([^"']+)["']/g), ([, path = '']) => path);
}

/** Where pytest starts to look, as globs: those of `testpaths` that exist, or else the whole folder. */
function startsOf(files: ProjectFiles, config: PytestConfig): string[] {
  const starts = (config.words('testpaths') ?? [])
    .map((path) => posix.join(path, '.'))
    .filter((start) => start === '.' || files.list().some(treeMatcher(start)));
  return starts.length > 0 ? starts : ['.'];
}

function isReached(path: string, starts: readonly string[], config: PytestConfig): boolean {
  const prefixes = prefixesOf(path);
  const start = ['.', ...prefixes].findLastIndex((prefix) => starts.includes(prefix) || globMatcher(starts)(prefix));
  if (start < 0) return false;
  const below = prefixes.slice(start);
  const closed = config.words('norecursedirs') ?? DEFAULTS.norecursedirs;
  const ignored = config.optionValues('--ignore').map((each) => posix.join(each, '.'));
  return (
    !below.slice(0, -1).some((folder) => matches(folder, closed)) &&
    !below.some((prefix) => ignored.includes(prefix) || matches(prefix, config.optionValues('--ignore-glob')))
  );
}

/** The folders on the way to a file, and then the file. */
function prefixesOf(path: string): string[] {
  return path.split('/').map((_, index, parts) => parts.slice(0, index + 1).join('/'));
}

/** As in pytest, a pattern with no slash is for the last part of the path, and any other for its end. */
function matches(path: string, patterns: readonly string[]): boolean {
  return patterns.some((pattern) =>
    pattern.includes('/')
      ? matchesWildcard(`*/${pattern.replace(/^\*\//, '')}`, `top/${path}`)
      : globMatcher([pattern])(posix.basename(path)),
  );
}

/** The folder around a test that shows it to be none of the project's suite, such as that of another project. */
function foreignFolder(files: ProjectFiles, path: string): string | undefined {
  const isProject = (folder: string): boolean =>
    ['pyproject.toml', '.git'].some((name) => files.has(`${folder}/${name}`));
  const folder = NOT_THE_SUITE.exec(path)?.[0] ?? prefixesOf(path).slice(0, -1).find(isProject);
  return folder && !isOfTests(folder.split('/')) ? folder : undefined;
}

/** The name under which a file of the checkout is imported, if it is part of the package that holds `module`. */
export function nameInPackage(path: string, module: string | undefined): string | undefined {
  const parts = path.replace(/(?:\/__init__)?\.py$/, '').split('/');
  const start = parts.slice(0, 2).lastIndexOf(module?.split('.')[0] ?? '');
  if (start < 0 || (start === 1 && parts[0] !== parts[1] && !/^(?:src|lib|python|pkg)$/i.test(parts[0] ?? '')))
    return undefined;
  return parts.slice(parts[0] === parts[1] ? 0 : start).join('.');
}

function commonPackage([first = '', ...others]: readonly string[]): string {
  const isCommon = others.every((name) => `${name}.`.startsWith(`${first}.`));
  return isCommon ? first : commonPackage([first.replace(/\.[^.]*$/, ''), ...others]);
}

export interface PytestConfig {
  /** The path of the file, from the project's folder. Undefined if the project has no configuration. */
  readonly file?: string;
  /** The value of a setting that is a list of words, such as `testpaths`. Undefined if it is not set. */
  words(setting: string): string[] | undefined;
  /** Whether `addopts` has this option. */
  hasOption(option: RegExp): boolean;
  /** The values that `addopts` gives to this option. */
  optionValues(option: string): string[];
}

type Settings = Readonly<Record<string, unknown>>;
type Loader = (files: ProjectFiles, name: string) => unknown;

// A file that is named after pytest is its configuration even if it is empty.
const ownToml: Loader = (files, name) => files.toml(name).pytest ?? {};
const ownIni: Loader = (files, name) => files.section(name, 'pytest') ?? {};

/** In the order in which pytest tries them. Each gives undefined if its file does not configure pytest. */
const LOADERS: Readonly<Record<string, Loader>> = {
  'pytest.toml': ownToml,
  '.pytest.toml': ownToml,
  'pytest.ini': ownIni,
  '.pytest.ini': ownIni,
  'pyproject.toml': (files) => files.at('tool.pytest.ini_options') ?? files.at('tool.pytest'),
  'tox.ini': (files, name) => files.section(name, 'pytest'),
  'setup.cfg': (files, name) => files.section(name, 'tool:pytest'),
};

/** Finds it by pytest's own rules. `top` is the top of the source, since a job has nothing from further up. */
export function readPytestConfig(files: ProjectFiles, top: string): PytestConfig {
  const found = locate(files, top);
  const file = found && relative(files.folder, found.path);
  const words = (setting: string): string[] | undefined => {
    // pytest heeds `testpaths` only when it is started in the folder of its configuration.
    const value = setting === 'testpaths' && file?.startsWith('../') ? undefined : found?.settings[setting];
    if (value === undefined) return undefined;
    return Array.isArray(value) ? value.map(String) : shellWords(String(value));
  };
  const options = (words('addopts') ?? []).flatMap((each) => /^(--[\w-]+)=(.*)/s.exec(each)?.slice(1) ?? each);
  return {
    file,
    words,
    hasOption: (option) => options.some((each) => option.test(each)),
    optionValues: (option) => options.filter((_, index) => options[index - 1] === option),
  };
}

function locate(files: ProjectFiles, top: string): { path: string; settings: Settings } | undefined {
  for (const [name, load] of Object.entries(LOADERS)) {
    const settings = files.has(name) ? load(files, name) : undefined;
    if (settings) return { path: join(files.folder, name), settings: Object(settings) };
  }
  return relative(top, files.folder) === '' ? undefined : locate(new ProjectFiles(dirname(files.folder)), top);
}
