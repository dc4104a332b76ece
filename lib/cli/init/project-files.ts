import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { InputError, messageOf } from '../../base/errors';
import { listPathFiles } from '../../runner/sources/path-files';
import { normalizeProject } from '../../wheels';

// It has a CommonJS build, but types only for its ES module.
const toml: typeof import('smol-toml', { with: { 'resolution-mode': 'import' }}) = require('smol-toml');

/** The files in which a Python project describes itself. */
export class ProjectFiles {
  private readonly pyproject: unknown;
  private listed?: string[];

  constructor(readonly folder: string) {
    try {
      this.pyproject = toml.parse(this.read('pyproject.toml'));
    } catch (error) {
      throw new InputError(`${join(folder, 'pyproject.toml')} cannot be read. ${messageOf(error).trimEnd()}`);
    }
  }

  has(path: string): boolean {
    return existsSync(join(this.folder, path));
  }

  /** Every file in the folder that git does not ignore. */
  list(): string[] {
    this.listed ??= listPathFiles(this.folder);
    return this.listed;
  }

  /** The text of a file without its byte order mark; nothing if there is no such file. */
  read(path: string): string {
    return this.has(path) ? new TextDecoder().decode(readFileSync(join(this.folder, path))) : '';
  }

  /** The value at a dotted path of `pyproject.toml`. */
  at(dotted: string): unknown {
    return dotted.split('.').reduce((table, key) => Object(table)[key], this.pyproject);
  }

  /** What the project requires to run, wherever its tools have it say so. */
  requirements(): string[] {
    const listed = this.texts('project.dependencies', 'tool.hatch.metadata.hooks.uv-dynamic-versioning.dependencies');
    return [...listed, ...Object.keys(Object(this.at('tool.poetry.dependencies')))];
  }

  /** The strings at these paths, whether each has one or a list. */
  texts(...paths: string[]): string[] {
    return paths.flatMap((path) => this.at(path)).filter((value) => typeof value === 'string');
  }
}

export function requires(requirements: readonly string[], project: string): boolean {
  return requirements.some((requirement) => {
    const name = normalizeProject(/[\w.-]+/.exec(requirement)?.[0] ?? '');
    return [name, name.replace(/-(gpu|cuda\d+x)$/, '')].includes(normalizeProject(project));
  });
}
