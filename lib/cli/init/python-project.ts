import { spawnSync } from 'node:child_process';
import { basename, posix } from 'node:path';
import { parse as parseIni } from 'ini';
import { InputError } from '../../base/errors';
import { gitEnvironment } from '../../runner/sources/git-environment';
import { findModule } from './find-module';
import { findTests, type Tests } from './find-tests';
import { ProjectFiles, requires } from './project-files';

/** What a first pipeline needs to know of the project at hand. */
export interface PythonProject {
  readonly name: string;
  readonly module: string;
  /** The import name of the GPU framework that it depends on. */
  readonly framework?: string;
  /** Its build imports that framework, as a CUDA extension's does. */
  readonly buildsWithFramework: boolean;
  /** Where it lies in its repository (`.` at the top), if its build asks git for the version. */
  readonly placeInRepository?: string;
  readonly tests?: Tests;
}

const BUILD_FILES = ['pyproject.toml', 'setup.py', 'setup.cfg'];
const FRAMEWORKS = ['torch', 'tensorflow', 'jax', 'cupy'];
const VERSION_FROM_GIT =
  /(?:setuptools|flit)[-_]scm|use_scm_version|hatch-vcs|versioneer|versioningit|(?:git|dynamic)[-_]versioning|source *= *["']scm|\bpbr\b/;

export function readPythonProject(folder: string, module?: string): PythonProject {
  const files = new ProjectFiles(folder);
  if (!BUILD_FILES.some((file) => files.has(file))) {
    throw new InputError(`${folder} has no pyproject.toml or setup.py. Run init in the folder of a Python project.`);
  }
  const name = files.texts('project.name', 'tool.poetry.name')[0] ?? setuptoolsName(files);
  if (name !== undefined && !/^[A-Za-z0-9][\w.-]*$/.test(name)) {
    throw new InputError(`"${name}" cannot name a wheel. Give the project a name of ASCII letters, digits and "-_.".`);
  }
  const poetry = Object.keys(Object(files.at('tool.poetry.dependencies')));
  const dependencies = [...files.texts('project.dependencies'), ...poetry];
  const framework = FRAMEWORKS.find((candidate) => requires(dependencies, candidate));
  const found = module ?? findModule(files, name ?? basename(folder));
  const asksGit = BUILD_FILES.some((file) => VERSION_FROM_GIT.test(files.read(file)));
  return {
    name: name ?? found,
    module: found,
    framework,
    buildsWithFramework: framework !== undefined && requires(files.texts('build-system.requires'), framework),
    placeInRepository: asksGit ? committedPlace(folder) : undefined,
    tests: findTests(files, found),
  };
}

function setuptoolsName(files: ProjectFiles): string | undefined {
  const configured: unknown = parseIni(files.read('setup.cfg')).metadata?.name;
  if (typeof configured === 'string') return configured;
  return /\bsetup\(\s*name\s*=\s*["']([\w.-]+)["']/.exec(files.read('setup.py'))?.[1];
}

/** Undefined for a folder that no commit holds, such as an unpacked sdist, which carries its version with it. */
function committedPlace(folder: string): string | undefined {
  const args = ['ls-tree', '-z', '--name-only', '--full-name', 'HEAD', ...BUILD_FILES];
  const { stdout } = spawnSync('git', args, { cwd: folder, env: gitEnvironment(process.env), encoding: 'utf8' });
  return stdout ? posix.dirname(stdout.slice(0, stdout.indexOf('\0'))) : undefined;
}
