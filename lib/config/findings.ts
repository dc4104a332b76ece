import { type Diagnostic, suggest } from '../base/errors';
import { quote } from '../base/text';
import { MAX_DIAGNOSTICS } from './limits';
import { lineOf, type Path, pathText, type Tree } from './tree';

/** Thrown once a finding makes it pointless, or too slow, to look for more. */
export class StopChecking extends Error {}

/** Collects what is wrong with one description. */
export class Findings {
  /** Where lines are looked up, once the description has been read. */
  root?: Tree;
  private readonly found = new Map<string, Omit<Diagnostic, 'path'> & { path: Path }>();
  private readonly unusable = new Set<string>();
  private readonly aroundUnusable = new Set<string>();
  private warnings = 0;

  get diagnostics(): Diagnostic[] {
    return Array.from(this.found.values(), ({ line: given, ...finding }) => {
      const line = given ?? (this.root && lineOf(this.root, finding.path));
      return { ...finding, path: pathText(finding.path), ...(line && { line }) };
    }).sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
  }

  get hasErrors(): boolean {
    return this.found.size > this.warnings;
  }

  error(path: Path, code: string, message: string, line?: number): void {
    if (this.found.size - this.warnings >= MAX_DIAGNOSTICS) {
      this.stop([], 'limit', `Checking stopped after ${MAX_DIAGNOSTICS} errors. Fix those, and check again.`);
    }
    this.add('error', path, code, message, line);
  }

  warn(path: Path, code: string, message: string): void {
    if (this.warnings < MAX_DIAGNOSTICS && this.add('warning', path, code, message)) this.warnings++;
  }

  stop(path: Path, code: string, message: string, line?: number): never {
    this.add('error', path, code, message, line);
    throw new StopChecking();
  }

  /** Reports the problem that a check of a value gave, if it gave one. */
  check(path: Path, problem: string | undefined): void {
    if (problem !== undefined) this.error(path, 'bad-value', problem);
  }

  /**
   * Reports that `section` has no such name, unless the name was there and had to be dropped for a mistake of its own.
   */
  unknown(path: Path, what: string, name: string, section: Path, choices: Iterable<string>): void {
    if (this.isUnusable([...section, name])) return;
    this.error(
      path,
      `unknown-${what.replaceAll(' ', '-')}`,
      `There is no ${what} ${quote(name)}. ${hint(name, choices)}`,
    );
  }

  /** Notes that what was written at `path` had to be dropped, so that its absence is not a second mistake. */
  markUnusable(path: Path): void {
    this.unusable.add(JSON.stringify(path));
    for (const at of path.keys()) this.aroundUnusable.add(JSON.stringify(path.slice(0, at)));
  }

  /** Whether `path`, or any part of it, was dropped. */
  holdsUnusable(path: Path): boolean {
    return this.aroundUnusable.has(JSON.stringify(path)) || this.isUnusable(path);
  }

  isUnusable(path: Path): boolean {
    return this.unusable.size > 0 && path.some((_, at) => this.unusable.has(JSON.stringify(path.slice(0, at + 1))));
  }

  /** Every cell of a matrix repeats its job's mistakes, so a finding is kept only the first time. */
  private add(severity: Diagnostic['severity'], path: Path, code: string, message: string, line?: number): boolean {
    const identity = JSON.stringify([path, code, line]);
    if (this.found.has(identity)) return false;
    this.found.set(identity, { severity, code, path, message, line });
    return true;
  }
}

/** Calls `suggest` with at most 1,000 names of 100 characters, so that a huge description cannot make it slow. */
export function hint(given: string, choices: Iterable<string>): string {
  const names: string[] = [];
  for (const name of choices) if (names.push(name.slice(0, 100)) >= 1000) break;
  return suggest(given.slice(0, 100), names);
}
