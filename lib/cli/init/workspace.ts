// Which projects a pipeline builds, and how much of the repository around them their builds need.
import { existsSync } from 'node:fs';
import { dirname, join, posix, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { ProjectFiles, requires } from './project-files';

export interface Workspace {
  /** The folder that holds all that the builds read. */
  readonly top: string;
  readonly members: readonly ProjectFiles[];
}

/**
 * Finds the packages to build. At the top of a uv workspace, those are all its members. In a member's folder, they are
 * that member and those that it depends on. Anywhere else, there is only the project itself.
 */
export function findWorkspace(files: ProjectFiles): Workspace {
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
export function withSiblings(member: ProjectFiles, members: readonly ProjectFiles[]): ProjectFiles[] {
  const found = new Set([member]);
  for (const each of found) {
    const requirements = [...each.requirements(), ...each.texts('build-system.requires')];
    for (const other of members) if (requires(requirements, other.texts('project.name')[0] ?? '')) found.add(other);
  }
  return [...found];
}

function uvMembers(root: ProjectFiles | undefined): ProjectFiles[] {
  if (!root?.at('tool.uv.workspace')) return [];
  const matches = (key: string, folder: string): boolean =>
    root.texts(`tool.uv.workspace.${key}`).some((glob) => picomatch.isMatch(folder, posix.join(glob, '.')));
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
