import { readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { normalizeProject } from '../../wheels';

/** Where each kind of file gives the name of its project. In TOML and INI, other tables have a `name` too. */
const DECLARATIONS = new Map([
  ['pyproject.toml', /^\[(?:project|tool\.poetry)\].*(?:\r?\n(?!\[).*)*?\r?\n\s*name\s*=\s*["']([\w.-]+)/m],
  ['setup.cfg', /^\[metadata\].*(?:\r?\n(?!\[).*)*?\r?\nname\s*[=:]\s*([\w.-]+)/m],
  ['setup.py', /\bsetup\(\s*name\s*=\s*["']([\w.-]+)/],
  // setuptools leaves this file behind, and it has the name even if setup.py computes it.
  ['PKG-INFO', /^Name:\s*([\w.-]+)/m],
]);
const NOT_SOURCE = /^(?:\.|node_modules$|site-packages$)/;

/** The normalised names of the Python projects that lie in these folders. */
export async function projectsIn(folders: readonly string[]): Promise<Set<string>> {
  const projects = new Set<string>();
  const pending = [...new Set(folders)];
  for (const folder of pending) {
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      const path = join(folder, entry.name);
      if (entry.isDirectory() && !NOT_SOURCE.test(entry.name)) pending.push(path);
      const declaration = entry.isFile() && DECLARATIONS.get(entry.name);
      if (!declaration) continue;
      const text = new TextDecoder().decode(await readFile(path));
      projects.add(normalizeProject(declaration.exec(text)?.[1] ?? basename(folder)));
    }
  }
  return projects;
}
