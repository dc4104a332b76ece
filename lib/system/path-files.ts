// The constructs import this file to stage a `path` source, so it may use no development dependency.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import { CodedError, InputError } from '../base/errors';
import { selectPaths } from '../base/globs';
import { gitEnvironment } from './git-environment';
import { refuseMisnamed, UNREADABLE } from './walk';

export interface PathFilesOptions {
  /** The source's `paths`. */
  readonly paths?: readonly string[];
  /** Folders to leave out, such as the store, by their absolute paths. */
  readonly exclude?: readonly string[];
}

const LEFT_OUT = ['.git', 'cdk.out', '.gpu-wheels'];

/**
 * The files of a `path` source, sorted and relative to its folder. Links are followed, as they are when the CDK zips an
 * asset: read or copy each of these as a plain file. A dangling link is left out.
 */
export function listPathFiles(folder: string, { paths, exclude = [] }: PathFilesOptions = {}): string[] {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`${folder} is not a folder. A source's path is relative to the pipeline file.`);
  }
  const root = realpathSync(folder);
  const excluded = exclude
    .filter((path) => existsSync(path))
    .map((path) => realpathSync(path))
    .filter((path) => !holds(path, root));
  const files = selectPaths(filesOf(root, excluded, []).sort(), paths, (path) => path);
  refuseMisnamed(files.filter((file) => isMisnamed(root, file)));
  return files;
}

function isMisnamed(folder: string, name: string): boolean {
  return name.includes(UNREADABLE) && !existsSync(join(folder, name));
}

/**
 * Git does not list the files inside a submodule, a nested repository or a link, so each of those is listed in turn.
 */
function filesOf(folder: string, excluded: string[], above: string[]): string[] {
  const open = [...above, folder];
  return unignored(folder).flatMap((name) => {
    const path = join(folder, name);
    const leftOut = name.split('/').some((part) => LEFT_OUT.includes(part));
    if (leftOut || excluded.some((other) => holds(other, path))) return [];
    if (!existsSync(path)) return isMisnamed(folder, name) && isThere(folder, name) ? [name] : [];
    const stats = statSync(path);
    if (!stats.isDirectory()) return stats.isFile() ? [name] : [];
    const target = realpathSync(path);
    const loops = open.some((other) => holds(target, other));
    return loops ? [] : filesOf(target, excluded, open).map((inner) => `${name}/${inner}`);
  });
}

/** Git also lists a tracked file that has been deleted or renamed. */
function isThere(folder: string, name: string): boolean {
  const parts = name.split('/');
  const first = parts.findIndex((part) => part.includes(UNREADABLE));
  const parent = join(folder, ...parts.slice(0, first));
  return existsSync(parent) && readdirSync(parent).some((other) => other === parts[first]);
}

function unignored(folder: string): string[] {
  // Status 1 means that the folder is in a repository that does not ignore it. An ignored folder is treated as if it
  // were in no repository.
  const inRepository = existsSync(join(folder, '.git')) || git(folder, ['check-ignore', '--quiet', '.']).status === 1;
  if (inRepository) return listFiles(folder, []);
  const empty = mkdtempSync(join(tmpdir(), 'gpu-wheels-'));
  try {
    git(empty, ['init', '--quiet', '--bare', '--template=']);
    return listFiles(folder, [`--git-dir=${empty}`, '--work-tree=.']);
  } finally {
    rmSync(empty, { recursive: true, force: true });
  }
}

function listFiles(folder: string, repository: string[]): string[] {
  const skips = LEFT_OUT.map((name) => `--exclude=${name}`);
  const list = ['ls-files', '-z', '--cached', '--others', '--exclude-standard', ...skips];
  const { status, stdout, stderr } = git(folder, [...repository, ...list]);
  if (status !== 0) throw new CodedError('git', `git could not list the files of ${folder}: ${stderr.trim()}`);
  const names = stdout.split('\0').filter(Boolean);
  // A file with a merge conflict is listed once for each side.
  return [...new Set(names.map((name) => name.replace(/\/$/, '')))];
}

function git(cwd: string, args: string[]): { status: number | null; stdout: string; stderr: string } {
  const result = spawnSync('git', args, {
    cwd,
    env: gitEnvironment(process.env),
    encoding: 'utf8',
    maxBuffer: 1 << 30,
  });
  if (result.error) throw new CodedError('git', `A path source needs git, which did not run: ${result.error.message}`);
  return result;
}

function holds(folder: string, path: string): boolean {
  return `${path}${sep}`.startsWith(join(folder, sep));
}
