// What a project's tests need installed, from any of the places where projects list that.

import { posix } from 'node:path';
import { normalizeProject, splitRequirement } from '../../wheels/names';
import { linesOf, type ProjectFiles, requires } from './project-files';
import type { PytestConfig } from './pytest-suite';
import { word } from './yaml-lines';

export interface Needs {
  /** Lines of shell. */
  readonly setup: readonly string[];
  readonly requirements: readonly string[];
  readonly extras: readonly string[];
}

const TEST_NAMES = ['tests', 'test', 'testing'];
const REQUIREMENTS_FILES = [
  'requirements-*.txt',
  'requirements_*.txt',
  'requirements.*.txt',
  'requirements/*.txt',
  'requirements/requirements-*.txt',
  '*-requirements.txt',
  '*_requirements.txt',
  '*/requirements.txt',
];
/** A line of a requirements file that installs the checkout, with the extras that it asks for. */
const CHECKOUT = /^(?:(?:-e|--editable)[ =]*)?\.{1,2}\/?(?:\[(.*)\])?$/;
const INCLUDE = /^(?:-r|--requirement)[ =]*(\S+)/;
/** The plugins without which pytest refuses an option in `addopts`, or ignores a setting. */
const PLUGINS = [
  { name: 'pytest-cov', option: /^--cov/ },
  { name: 'pytest-xdist', option: /^(?:-n|--numprocesses$|--dist$)/ },
  { name: 'pytest-benchmark', option: /^--benchmark-/ },
  { name: 'pytest-rerunfailures', option: /^--reruns/ },
  { name: 'pytest-timeout', option: /^--timeout/, setting: 'timeout' },
  { name: 'pytest-asyncio', option: /^--asyncio-mode$/, setting: 'asyncio_mode' },
];

export function findNeeds(files: ProjectFiles): Needs {
  // tox's list and a `dev` list also hold tools that tests do not need, so a list for the tests comes first.
  const lists = [listedUnder(files, TEST_NAMES), listedForTox(files), listedUnder(files, ['dev', 'develop'])];
  return lists.find((needs) => !isEmpty(needs)) ?? merged([]);
}

/** Adds pytest, and the plugins that its configuration calls for. */
export function withPytest(needs: Needs, config: PytestConfig): Needs {
  const plugins = PLUGINS.filter(
    ({ option, setting }) => config.hasOption(option) || (setting && config.words(setting)),
  );
  const tools = ['pytest', ...plugins.map(({ name }) => name)].filter((tool) => !requires(needs.requirements, tool));
  return merged([{ requirements: [...tools, ...(config.words('required_plugins') ?? [])] }, needs]);
}

/** A requirement on the project itself stands for its extras. pip would take the project from the index. */
export function withoutProject(needs: Needs, project: string): Needs {
  const isOwn = (each: string): boolean => splitRequirement(each).project === normalizeProject(project);
  const extras = needs.requirements.filter(isOwn).flatMap((each) => namesIn(/\[(.*?)\]/.exec(each)?.[1]));
  return merged([{ ...needs, requirements: needs.requirements.filter((each) => !isOwn(each)) }, { extras }]);
}

/** A PEP 735 dependency group, with the groups that it includes. */
export function groupRequirements(files: ProjectFiles, name: string, seen = new Set<string>()): string[] {
  const groups = Object.entries(Object(files.at('dependency-groups')));
  const [key, entries] = groups.find(([each]) => normalizeProject(each) === normalizeProject(name)) ?? [];
  if (key === undefined || seen.has(key)) return [];
  seen.add(key);
  return [entries]
    .flat()
    .flatMap((entry) =>
      typeof entry === 'string' ? entry : groupRequirements(files, String(Object(entry)['include-group']), seen),
    );
}

function listedUnder(files: ProjectFiles, names: readonly string[]): Needs {
  const isDev = names.includes('dev');
  const declared = merged([
    ...names.map((name) => ({
      requirements: [
        ...groupRequirements(files, name),
        ...files.texts(`tool.pdm.dev-dependencies.${name}`, `tool.hatch.envs.${name}.dependencies`),
        // Only the names are taken, since Poetry writes versions in a syntax that pip cannot read.
        ...Object.keys(Object(files.at(`tool.poetry.group.${name}.dependencies`))),
      ],
    })),
    {
      requirements: isDev
        ? [...files.texts('tool.uv.dev-dependencies'), ...Object.keys(Object(files.at('tool.poetry.dev-dependencies')))]
        : [...files.texts('tool.hatch.envs.hatch-test.extra-dependencies'), ...files.setupList('tests_require')],
      extras: names.filter((name) => hasExtra(files, name)).slice(0, 1),
    },
  ]);
  const file = names
    .flatMap((name) => REQUIREMENTS_FILES.map((pattern) => pattern.replace('*', name)))
    .find((path) => files.has(path));
  return isEmpty(declared) && file ? fromFile(files, file) : declared;
}

function hasExtra(files: ProjectFiles, name: string): boolean {
  const tables = [
    'project.optional-dependencies',
    'tool.setuptools.dynamic.optional-dependencies',
    'tool.poetry.extras',
  ];
  const inSetup = new RegExp(`extras?(?:_require)?\\b[^]*?(?:["']${name}["']\\s*(?::|\\]\\s*=)|\\b${name}=\\[)`, 'i');
  return (
    tables.some((table) => files.at(`${table}.${name}`)) ||
    files.section('setup.cfg', 'options.extras_require')?.[name] !== undefined ||
    inSetup.test(files.read('setup.py'))
  );
}

/** What tox installs in every environment. A line that is only for some, or that needs tox to expand it, is skipped. */
function listedForTox(files: ProjectFiles): Needs {
  const base =
    files.section('tox.ini', 'testenv') ?? files.toml('tox.toml').env_run_base ?? files.at('tool.tox.env_run_base');
  const list = (key: string): string[] =>
    [Object(base)[key]]
      .flat()
      .flatMap((value) => (typeof value === 'string' ? linesOf(value) : []))
      .map((line) => line.replace(/\{tox_?(?:inidir|root)\}\/?/g, ''))
      .filter((line) => !/^[\w!,.{} -]+:\s|[{}]/.test(line));
  return merged([
    ...list('deps').map((line) => {
      const included = INCLUDE.exec(line)?.[1];
      return included ? fromFile(files, included) : fromLine(line);
    }),
    { extras: list('extras').flatMap(namesIn) },
    {
      requirements: list('dependency_groups')
        .flatMap(namesIn)
        .flatMap((name) => groupRequirements(files, name)),
    },
  ]);
}

/** pip reads the file itself, unless that would install the checkout in place of the wheel. */
function fromFile(files: ProjectFiles, path: string): Needs {
  if (!files.has(path)) return merged([]);
  const lines = linesWithIncluded(files, path);
  return merged(
    lines.some((line) => CHECKOUT.test(line)) ? lines.map(fromLine) : [{ setup: [`pip install -r ${word(path)}`] }],
  );
}

function linesWithIncluded(files: ProjectFiles, path: string, seen = new Set<string>()): string[] {
  if (seen.has(path)) return [];
  seen.add(path);
  return linesOf(files.read(path)).flatMap((line) => {
    const included = INCLUDE.exec(line)?.[1];
    return included ? linesWithIncluded(files, posix.join(posix.dirname(path), included), seen) : line;
  });
}

function fromLine(line: string): Partial<Needs> {
  if (/^\w/.test(line)) return { requirements: [line.replace(/\s*(?:--hash.*|\\)$/, '')] };
  return { extras: namesIn(CHECKOUT.exec(line)?.[1]) };
}

function namesIn(list = ''): string[] {
  return list.split(/[\s,]+/).filter(Boolean);
}

export function merged(all: readonly Partial<Needs>[]): Needs {
  const union = (key: keyof Needs): string[] => [...new Set(all.flatMap((needs) => needs[key] ?? []))];
  return { setup: union('setup'), requirements: union('requirements'), extras: union('extras') };
}

function isEmpty({ setup, requirements, extras }: Needs): boolean {
  return setup.length + requirements.length + extras.length === 0;
}
