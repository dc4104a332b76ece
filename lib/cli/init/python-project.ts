import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, dirname, join, posix, relative, resolve } from 'node:path';
import { withNeeds } from '../../base/collections';
import { InputError } from '../../base/errors';
import { globMatcher } from '../../base/globs';
import { gitEnvironment } from '../../system/git-environment';
import { type Cibuildwheel, readCibuildwheel } from './cibuildwheel';
import { findModule, guessModule } from './find-module';
import { findTests, type Tests } from './find-tests';
import { findNativeBuild, type NativeBuild } from './native-build';
import { ProjectFiles, requires } from './project-files';

/** What a first pipeline needs to know of the folder at hand. */
export interface PythonProject {
  readonly name: string;
  /**
   * The path from the project's folder up to the top of the source. It is `.` unless a build reads files further up.
   */
  readonly top: string;
  /** The path from the top of the source down to the project's folder. */
  readonly place: string;
  /** A build asks git for the version, so the source must be the repository and not a folder. */
  readonly needsGit: boolean;
  /** There is one package, except in a uv workspace. */
  readonly packages: readonly Package[];
  /** The tests at the top of a workspace, which may use any of its packages. */
  readonly sharedTests?: Tests;
}

/** A project that gives a wheel. */
export interface Package {
  readonly name: string;
  /** The import name. A package that only requires others, or holds only a library, has none. */
  readonly module?: string;
  /** Its folder in the source, unless it is at the top. */
  readonly subdirectory?: string;
  /** The names of the other packages that it depends on. */
  readonly siblings: readonly string[];
  /** The import name of the GPU framework that it depends on. */
  readonly framework?: string;
  readonly requirements: readonly string[];
  readonly buildRequirements: readonly string[];
  readonly requiresPython?: string;
  /** The first version of Python for which it builds against the stable ABI, if it does at all. */
  readonly stableAbiFrom?: string;
  readonly native?: NativeBuild;
  readonly cibuildwheel?: Cibuildwheel;
  readonly tests?: Tests;
}

const BUILD_FILES = ['pyproject.toml', 'setup.py', 'setup.cfg'];
const FRAMEWORKS = ['torch', 'tensorflow', 'jax', 'cupy'];
const VERSION_FROM_GIT =
  /(?:setuptools|flit)[-_]scm|use_scm_version|hatch-vcs|versioneer|versioningit|(?:git|dynamic)[-_]versioning|source *= *["']scm|\bpbr\b/;

export function readPythonProject(folder: string, module?: string): PythonProject {
  const files = new ProjectFiles(folder);
  if (!BUILD_FILES.some((file) => files.has(file))) {
    const advice = 'Run init in the folder of a Python project, or name that folder: gpu-wheels init FOLDER';
    throw new InputError(`${folder} has no pyproject.toml or setup.py. ${advice}`);
  }
  const { members, top: needed } = findWorkspace(files);
  const asksGit = members.some((member) => BUILD_FILES.some((file) => VERSION_FROM_GIT.test(member.read(file))));
  const repository = asksGit ? repositoryOf(folder) : undefined;
  const top = repository ?? needed;
  const packages = members.map((member) => ({
    ...readPackage(member, top, member.folder === folder ? module : undefined, members.length > 1),
    subdirectory: relative(top, member.folder) || undefined,
    siblings: withSiblings(member, members)
      .slice(1)
      .flatMap((sibling) => sibling.texts('project.name')),
  }));
  const own = packages[members.findIndex((member) => member.folder === folder)];
  const isTop = files.at('tool.uv.workspace') !== undefined && members.length > 1;
  return {
    name: own?.name ?? nameOf(files) ?? basename(folder),
    top: relative(folder, top) || '.',
    place: relative(top, folder) || '.',
    needsGit: repository !== undefined,
    packages: packages.map((each) => (isTop && each === own ? { ...each, tests: undefined } : each)),
    sharedTests: own ? (isTop ? own.tests : undefined) : findTests(files, { project: basename(folder), top }),
  };
}

function readPackage(
  files: ProjectFiles,
  top: string,
  module: string | undefined,
  inWorkspace: boolean,
): Omit<Package, 'siblings'> {
  const name = nameOf(files);
  if (name !== undefined && !/^[A-Za-z0-9][\w.-]*$/.test(name)) {
    throw new InputError(`"${name}" cannot name a wheel. Give the project a name of ASCII letters, digits and "-_.".`);
  }
  const requirements = files.requirements();
  const project = name ?? basename(files.folder);
  const found = module ?? (inWorkspace ? guessModule(files, project) : findModule(files, project));
  const native = findNativeBuild(files);
  const cibuildwheel = readCibuildwheel(files);
  return {
    name: name ?? found ?? project,
    module: found,
    framework: native?.linksTorch ? 'torch' : FRAMEWORKS.find((candidate) => requires(requirements, candidate)),
    requirements,
    buildRequirements: files.texts('build-system.requires'),
    requiresPython:
      files.texts('project.requires-python')[0] ??
      files.section('setup.cfg', 'options')?.python_requires ??
      /\bpython_requires\s*=\s*["']([^"']+)/.exec(files.read('setup.py'))?.[1],
    stableAbiFrom: stableAbiOf(files),
    native,
    cibuildwheel,
    tests: findTests(files, { project, module: found, top, cibuildwheel }),
  };
}

function stableAbiOf(files: ProjectFiles): string | undefined {
  const settings = ['pyproject.toml', 'setup.py', 'Cargo.toml'].map((file) => files.read(file)).join('\n');
  const lines = settings.match(/^[^#\n]*(?:py-api\s*=|py_limited_api|limited-api\s*=\s*true|["/]abi3(?:-py\d+)?").*/gm);
  return lines ? `3.${/\b(?:cp|py)3(\d+)/.exec(lines.join())?.[1] ?? 0}` : undefined;
}

function nameOf(files: ProjectFiles): string | undefined {
  const [declared] = files.texts('project.name', 'tool.poetry.name');
  const configured = declared ?? files.section('setup.cfg', 'metadata')?.name;
  if (configured !== undefined) return configured;
  const setup = files.read('setup.py');
  const [, literal, constant] = /\bsetup\(\s*name\s*=\s*(?:["']([\w.-]+)["']|(\w+)\s*,)/.exec(setup) ?? [];
  return constant ? new RegExp(`^${constant}\\s*=\\s*["']([\\w.-]+)["']\\s*$`, 'm').exec(setup)?.[1] : literal;
}

/** Undefined for a folder that no commit holds, such as an unpacked sdist, which carries its version with it. */
function repositoryOf(folder: string): string | undefined {
  const args = ['ls-tree', '-z', '--name-only', '--full-name', 'HEAD', ...BUILD_FILES];
  const { stdout } = spawnSync('git', args, { cwd: folder, env: gitEnvironment(process.env), encoding: 'utf8' });
  if (!stdout) return undefined;
  const place = posix.dirname(stdout.slice(0, stdout.indexOf('\0')));
  return resolve(folder, posix.relative(`/${place}`, '/'));
}

/**
 * Finds the packages to build. At the top of a uv workspace, those are all its members. In a member's folder, they are
 * that member and those that it depends on. Anywhere else, there is only the project itself. `top` is the folder
 * that holds all that their builds read.
 */
function findWorkspace(files: ProjectFiles): { top: string; members: readonly ProjectFiles[] } {
  const all = uvMembers(files);
  if (all.length > 0) return { top: files.folder, members: all };
  for (const folder of ancestorsOf(files.folder)) {
    const members = uvMembers(readIfValid(folder));
    const own = members.find((member) => member.folder === files.folder);
    const wanted = own ? withSiblings(own, members) : [];
    if (wanted.length > 1) return { top: folder, members: wanted };
  }
  return { top: topOf(files), members: [files] };
}

/** `member` first, and then the members that it depends on, directly or through others. */
function withSiblings(member: ProjectFiles, members: readonly ProjectFiles[]): ProjectFiles[] {
  const needsOf = (each: ProjectFiles): ProjectFiles[] => {
    const requirements = [...each.requirements(), ...each.texts('build-system.requires')];
    return members.filter((other) => requires(requirements, other.texts('project.name')[0] ?? ''));
  };
  return [...withNeeds([member], needsOf)];
}

function uvMembers(root: ProjectFiles | undefined): ProjectFiles[] {
  if (!root?.at('tool.uv.workspace')) return [];
  const matches = (key: string, folder: string): boolean =>
    root.texts(`tool.uv.workspace.${key}`).some((glob) => globMatcher([posix.join(glob, '.')])(folder));
  const folders = root
    .list()
    .filter((path) => path.endsWith('/pyproject.toml'))
    .map(posix.dirname)
    .filter((folder) => matches('members', folder) && !matches('exclude', folder));
  // uv builds a member only if it has a `build-system`, unless `tool.uv.package` says otherwise.
  return [root, ...folders.map((folder) => new ProjectFiles(join(root.folder, folder)))].filter(
    (member) => member.at('project') && (member.at('tool.uv.package') ?? member.at('build-system')),
  );
}

/** Python bindings often lie in a subfolder, and compile a crate or a CMake project from further up. */
function topOf(files: ProjectFiles): string {
  const cargo = files.read('Cargo.toml');
  const outward = [
    ...Array.from(cargo.matchAll(/\bpath\s*=\s*["'](\.\.[^"']*)/g), ([, path = '']) => path),
    ...(files.read('CMakeLists.txt').match(/(?<=add_subdirectory\s*\(\s*"?(?:\$\{\w+\}\/)?)\.\.[^\s")]*/gi) ?? []),
    ...files.texts('tool.scikit-build.cmake.source-dir', 'tool.maturin.manifest-path'),
  ].map((path) => resolve(files.folder, path));
  const candidates = [files.folder, ...ancestorsOf(files.folder)];
  const crates = /\bworkspace\s*=\s*true/.test(cargo)
    ? candidates.find((folder) =>
        /^\[workspace\b/m.test(files.read(relative(files.folder, join(folder, 'Cargo.toml')))),
      )
    : undefined;
  const holdsAll = (folder: string): boolean =>
    [...outward, crates ?? folder].every((path) => !relative(folder, path).startsWith('..'));
  return candidates.find(holdsAll) ?? files.folder;
}

/** The folders above this one, up to the top of its repository. */
function ancestorsOf(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder || existsSync(join(folder, '.git')) ? [] : [parent, ...ancestorsOf(parent)];
}

/** A broken file further up is no concern of this project's. */
function readIfValid(folder: string): ProjectFiles | undefined {
  try {
    return new ProjectFiles(folder);
  } catch {
    return undefined;
  }
}
