import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { InputError } from '../../base/errors';
import { normalizeProject } from '../../wheels/names';
import type { ProjectFiles } from './project-files';

/** Where build backends let a project say what it is imported as. */
const DECLARATIONS = [
  'project.import-names',
  'tool.flit.module.name',
  'tool.maturin.module-name',
  'tool.uv.build-backend.module-name',
];
/** How each kind of build file names an extension module. */
const EXTENSIONS = {
  'setup.py': /Extension\(\s*(?:name\s*=\s*)?["']([\w.]+)["']/g,
  'CMakeLists.txt': /(?:(?:pybind11|nanobind)_add_module|python3?_add_library)\s*\(\s*(\w+)/gi,
  'meson.build': /\.extension_module\(\s*'(\w+)'/g,
  'Cargo.toml': /^\[lib\][^[]*(?:=\s*\[[^[]*)*?^name\s*=\s*["'](\w+)/gm,
};
const NOT_SHIPPED = /^(tests?|test_.*|testing|docs?|examples?|scripts|tools|benchmarks?|setup|conftest|noxfile|tasks)$/;

/**
 * The import name of a project, from what it declares or else from its flat or `src` layout. Undefined if it has no
 * module, like a project whose wheel holds only a library.
 */
export function findModule(files: ProjectFiles, project: string): string | undefined {
  const candidates = candidatesOf(files, project);
  if (candidates.length < 2) return candidates[0];
  const found = `it could be ${candidates.join(' or ')}`;
  throw new InputError(`Cannot tell what ${project} is imported as: ${found}. Name it with --module.`);
}

/** As `findModule`, but gives undefined where that would throw. */
export function guessModule(files: ProjectFiles, project: string): string | undefined {
  const [only, ...others] = candidatesOf(files, project);
  return others.length === 0 ? only : undefined;
}

function candidatesOf(files: ProjectFiles, project: string): string[] {
  const { folder } = files;
  const [declared] = files.texts(...DECLARATIONS);
  if (declared) return [declared.replace(/\s*;.*/, '')];

  const configuredRoots = files.texts(
    'tool.setuptools.package-dir.',
    'tool.setuptools.packages.find.where',
    'tool.maturin.python-source',
  );
  const packages = files.texts('tool.scikit-build.wheel.packages', 'tool.hatch.build.targets.wheel.packages');
  const inSetup = /package_dir\s*=\s*\{\s*(?:""|'')\s*:\s*["']([^"']+)/.exec(files.read('setup.py'))?.slice(1) ?? [];
  const roots = [...configuredRoots, ...inSetup, 'src', 'python', '.', 'lib'];
  const layouts = [
    packages.map((path) => basename(path)),
    listedForSetuptools(files),
    ...roots.map((root) => modulesIn(join(folder, root))),
    extensionsOf(files),
  ];
  const namesake = layouts.flat().find((module) => normalizeProject(module) === normalizeProject(project));
  return namesake ? [namesake] : (layouts.find((modules) => modules.length > 0) ?? []);
}

/** The outermost of the packages and modules that setuptools is given by name. */
function listedForSetuptools(files: ProjectFiles): string[] {
  const names = [
    ...files.texts('tool.setuptools.packages', 'tool.setuptools.py-modules'),
    ...['packages', 'py_modules'].flatMap((key) => files.setupList(key)),
  ].filter((name) => /^[\w.]+$/.test(name) && !NOT_SHIPPED.test(name.replace(/\..*/, '')));
  return names.filter((name) => !names.some((outer) => name.startsWith(`${outer}.`)));
}

/** A project that is all C or CUDA has no module to be seen until it is built. */
function extensionsOf(files: ProjectFiles): string[] {
  const declared = [files.at('tool.setuptools.ext-modules')].flat().map((extension) => Object(extension).name);
  const inBuildFiles = Object.entries(EXTENSIONS).flatMap(([file, pattern]) => [...files.read(file).matchAll(pattern)]);
  // maturin names the module after the crate, unless its library has a name of its own.
  const [crate] = files.read('Cargo.toml').match(/(?<=^name\s*=\s*["'])[\w-]+/m) ?? [];
  const names = [...declared, ...inBuildFiles.map(([, name]) => name)].filter((name) => typeof name === 'string');
  return names.length === 0 && crate ? [crate.replaceAll('-', '_')] : names;
}

/** The packages in a folder or, if it has none, its modules. */
function modulesIn(root: string): string[] {
  const names = entriesOf(root)
    .filter((name) => !NOT_SHIPPED.test(name.replace(/\.py$/, '')))
    // A folder with a pyproject.toml is another project.
    .filter((name) => !existsSync(join(root, name, 'pyproject.toml')));
  const isPackage = (...path: string[]): boolean => existsSync(join(root, ...path, '__init__.py'));
  const packages = names.filter((name) => isPackage(name));
  if (packages.length > 0) return packages;
  const modules = names.filter((name) => name.endsWith('.py')).map((name) => name.slice(0, -'.py'.length));
  if (modules.length > 0) return modules;
  // A namespace package has no __init__.py of its own.
  return names.flatMap((outer) =>
    entriesOf(join(root, outer)).flatMap((inner) => (isPackage(outer, inner) ? `${outer}.${inner}` : [])),
  );
}

function entriesOf(folder: string): string[] {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return [];
  return readdirSync(folder).filter((name) => /^\p{ID_Start}\p{ID_Continue}*(\.py)?$/u.test(name));
}
