import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parse as parseIni } from 'ini';
import { InputError, messageOf } from '../../base/errors';
import { normalizeProject } from '../../wheels';
import { findModule } from './find-module';

// It has a CommonJS build, but types only for its ES module.
const toml: typeof import('smol-toml', { with: { 'resolution-mode': 'import' }}) = require('smol-toml');

/** What a first pipeline needs to know of the project at hand. */
export interface PythonProject {
  readonly name: string;
  readonly module: string;
  /** The import name of the GPU framework that it depends on. */
  readonly framework?: string;
  /** Its build imports that framework, as a CUDA extension's does. */
  readonly buildsWithFramework: boolean;
  /** What to give pytest; absent if the project has no tests. */
  readonly testPaths?: readonly string[];
  readonly testExtra?: string;
  readonly testRequirements: readonly string[];
}

const FRAMEWORKS = ['torch', 'tensorflow', 'jax', 'cupy'];
const TEST_NAMES = ['tests', 'test', 'testing'];

export function readPythonProject(folder: string, module?: string): PythonProject {
  if (!['pyproject.toml', 'setup.py', 'setup.cfg'].some((file) => existsSync(join(folder, file)))) {
    throw new InputError(`${folder} has no pyproject.toml or setup.py. Run init in the folder of a Python project.`);
  }
  const at = readPyproject(join(folder, 'pyproject.toml'));
  const texts = (path: string): string[] => [at(path)].flat().filter((item) => typeof item === 'string');
  const name = texts('project.name')[0] ?? texts('tool.poetry.name')[0] ?? setuptoolsName(folder);
  if (name !== undefined && !/^[A-Za-z0-9][\w.-]*$/.test(name)) {
    throw new InputError(`"${name}" cannot name a wheel. Give the project a name of ASCII letters, digits and "-_.".`);
  }
  const dependencies = [...texts('project.dependencies'), ...Object.keys(Object(at('tool.poetry.dependencies')))];
  const framework = FRAMEWORKS.find((candidate) => requires(dependencies, candidate));
  const configured = [...texts('tool.pytest.ini_options.testpaths'), ...texts('tool.pytest.testpaths')];
  const testFolder = TEST_NAMES.find((candidate) => existsSync(join(folder, candidate)));
  const group = TEST_NAMES.find((candidate) => at(`dependency-groups.${candidate}`));
  const requirements = group ? groupRequirements(Object(at('dependency-groups')), group) : [];
  const found = module ?? findModule(folder, name ?? basename(folder), at);
  return {
    name: name ?? found,
    module: found,
    framework,
    buildsWithFramework: framework !== undefined && requires(texts('build-system.requires'), framework),
    // pytest finds its own `testpaths`.
    testPaths: configured.length > 0 ? [] : testFolder === undefined ? undefined : [testFolder],
    testExtra: TEST_NAMES.find((candidate) => at(`project.optional-dependencies.${candidate}`)),
    testRequirements: requires(requirements, 'pytest') ? requirements : ['pytest', ...requirements],
  };
}

/** The text of a file without its byte order mark; nothing if there is no such file. */
function readText(path: string): string {
  return existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : '';
}

/** Gives a function that looks up a dotted path. */
function readPyproject(path: string): (dotted: string) => unknown {
  try {
    const document: unknown = toml.parse(readText(path));
    return (dotted) => dotted.split('.').reduce((table, key) => Object(table)[key], document);
  } catch (error) {
    throw new InputError(`${path} cannot be read. ${messageOf(error).trimEnd()}`);
  }
}

function setuptoolsName(folder: string): string | undefined {
  const configured: unknown = parseIni(readText(join(folder, 'setup.cfg'))).metadata?.name;
  if (typeof configured === 'string') return configured;
  return /\bsetup\(\s*name\s*=\s*["']([\w.-]+)["']/.exec(readText(join(folder, 'setup.py')))?.[1];
}

function requires(requirements: readonly string[], project: string): boolean {
  return requirements.some((requirement) => {
    const name = normalizeProject(/[\w.-]+/.exec(requirement)?.[0] ?? '');
    return name.replace(/-(gpu|cuda\d+x)$/, '') === project;
  });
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
