import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { InputError, messageOf } from '../../base/errors';
import { listPathFiles } from '../../system/path-files';
import { normalizeProject, splitRequirement } from '../../wheels/names';

// It has a CommonJS build, but types only for its ES module.
const toml: typeof import('smol-toml', { with: { 'resolution-mode': 'import' }}) = require('smol-toml');

const INI_ENTRY = /^([\w.-]+)[ \t]*[=:](.*(?:\n+[ \t].*)*)/gm;

/** The files in which a Python project describes itself. */
export class ProjectFiles {
  private readonly pyproject: unknown;
  private listed?: string[];

  constructor(readonly folder: string) {
    this.pyproject = this.toml('pyproject.toml');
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

  /** A TOML file, which is empty if there is no such file. */
  toml(path: string): Record<string, unknown> {
    try {
      return toml.parse(this.read(path));
    } catch (error) {
      throw new InputError(`${join(this.folder, path)} cannot be read. ${messageOf(error).trimEnd()}`);
    }
  }

  /** A section of an INI file as Python reads it, where a value goes on in the indented lines that follow. */
  section(path: string, name: string): Record<string, string> | undefined {
    const sections = this.read(path)
      .replace(/\r/g, '')
      .replace(/^[ \t]*[#;].*/gm, '')
      .split(/^(?=\[)/m);
    const entries = sections.find((text) => text.startsWith(`[${name}]`))?.matchAll(INI_ENTRY);
    return entries && Object.fromEntries(Array.from(entries, ([, key, value = '']) => [key, value.trim()]));
  }

  /** A list that is given to setuptools, in `setup.cfg` or literally in `setup.py`. */
  setupList(name: string): string[] {
    const code = this.read('setup.py').replace(/^\s*#.*/gm, '');
    const list = new RegExp(`\\b${name}\\s*=\\s*\\[((?:\\s*(?:"[^"]*"|'[^']*')\\s*,?)*)`, 'i').exec(code)?.[1] ?? '';
    const literal = Array.from(list.matchAll(/(["'])(.*?)\1/g), ([, , text = '']) => text);
    return [...linesOf(this.section('setup.cfg', 'options')?.[name] ?? ''), ...literal];
  }

  /** The value at a dotted path of `pyproject.toml`. */
  at(dotted: string): unknown {
    return dotted.split('.').reduce((table, key) => Object(table)[key], this.pyproject);
  }

  /** What the project requires to run, wherever its tools have it say so. */
  requirements(): string[] {
    const listed = this.texts('project.dependencies', 'tool.hatch.metadata.hooks.uv-dynamic-versioning.dependencies');
    const lists = [
      ...this.texts('tool.setuptools.dynamic.dependencies.file'),
      ...(/["']requirements\.txt["']/.test(this.read('setup.py')) ? ['requirements.txt'] : []),
    ];
    return [
      ...listed,
      ...this.setupList('install_requires'),
      ...lists.flatMap((path) => linesOf(this.read(path))).filter((line) => /^\w/.test(line)),
      ...Object.keys(Object(this.at('tool.poetry.dependencies'))),
    ];
  }

  /** The strings at these paths, whether each has one or a list. */
  texts(...paths: string[]): string[] {
    return paths.flatMap((path) => this.at(path)).filter((value) => typeof value === 'string');
  }
}

/** The lines of a list such as a requirements file, without its comments. */
export function linesOf(text: string): string[] {
  return text
    .split('\n')
    .map((line) => line.replace(/(?:^|\s)#.*/, '').trim())
    .filter(Boolean);
}

/** The words of a command line, without their quotes. */
export function shellWords(text: string): string[] {
  return (text.match(/(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? []).map((word) => word.replace(/(["'])(.*?)\1/gs, '$2'));
}

export function requires(requirements: readonly string[], project: string): boolean {
  return requirements.some((requirement) => {
    const name = splitRequirement(requirement).project;
    return [name, name.replace(/-(gpu|cuda\d+x)$/, '')].includes(normalizeProject(project));
  });
}
