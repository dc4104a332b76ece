// Version specifiers such as `>=1.0,<2`, by PEP 440. npm's pep440 package differs from pip on `<`, `>`, `===` and `.*`.
import { compareVersions, formatVersion, parseVersion, tryParseVersion, type Version } from './version';

interface Clause {
  readonly operator: string;
  /** As written, with any `.*`. */
  readonly text: string;
}

export class Specifiers {
  private constructor(private readonly clauses: readonly Clause[]) {}

  /** Undefined if pip would not take the text. */
  static parse(text: string): Specifiers | undefined {
    const written = text.replace(/\s/g, '').split(',').filter(Boolean);
    const clauses = written.map((clause) => {
      const [, operator = '', text = ''] = /^(===|[~=!<>]=|[<>])(.+)$/.exec(clause) ?? [];
      return { operator, text };
    });
    return clauses.every(isValid) ? new Specifiers(clauses) : undefined;
  }

  /** Whether they name one version. */
  get isExact(): boolean {
    return this.clauses.some(({ operator, text }) => operator.startsWith('==') && !text.endsWith('.*'));
  }

  /** Naming a pre-release, other than to exclude it, is how a user asks for pre-releases. */
  get namePrerelease(): boolean {
    return this.clauses.some(({ operator, text }) => {
      const version = tryParseVersion(text);
      return operator !== '!=' && version !== undefined && isPrerelease(version);
    });
  }

  /** Pre-releases count as any other version here. */
  allow(version: string): boolean {
    return this.clauses.every((clause) => meets(parseVersion(version), clause));
  }
}

/** Whether a version meets specifiers such as those of Requires-Python. Like pip, it ignores ones that it cannot read. */
export function admits(specifiers: string, version: string): boolean {
  return Specifiers.parse(specifiers)?.allow(version) ?? true;
}

function isValid({ operator, text }: Clause): boolean {
  if (operator === '===') return true;
  const isEquality = operator === '==' || operator === '!=';
  if (text.endsWith('.*')) return isEquality && /^v?(\d+!)?\d+(\.\d+)*\.\*$/i.test(text);
  const version = tryParseVersion(text);
  if (!version) return false;
  return isEquality || (version.local.length === 0 && (operator !== '~=' || version.release.length > 1));
}

function meets(candidate: Version, { operator, text }: Clause): boolean {
  if (operator === '===') return formatVersion(candidate) === text.toLowerCase();
  if (operator === '!=') return !meets(candidate, { operator: '==', text });
  const named = parseVersion(text.replace(/\.\*$/, ''));
  if (text.endsWith('.*')) return startsWith(candidate, named.epoch, named.release);

  // A local label, such as +cu124, counts only where the specifier has one.
  const version = named.local.length > 0 ? candidate : { ...candidate, local: [] };
  const order = compare(version, named);
  if (operator === '==') return order === 0;
  if (operator === '<=') return order <= 0;
  if (operator === '>=') return order >= 0;
  if (operator === '~=') return order >= 0 && startsWith(version, named.epoch, named.release.slice(0, -1));
  // `<2.0` leaves out the pre-releases of 2.0, and `>1.0` the post-releases of 1.0.
  if (operator === '<') return isPrerelease(named) ? order < 0 : compare(version, { ...named, dev: 0n }) < 0;
  const isItsPostRelease =
    version.post !== undefined && compare({ ...version, post: undefined, dev: undefined }, named) === 0;
  return order > 0 && !isItsPostRelease;
}

function startsWith(version: Version, epoch: bigint, release: readonly bigint[]): boolean {
  return version.epoch === epoch && release.every((number, at) => number === (version.release[at] ?? 0n));
}

function isPrerelease({ pre, dev }: Version): boolean {
  return pre !== undefined || dev !== undefined;
}

function compare(a: Version, b: Version): number {
  return compareVersions(formatVersion(a), formatVersion(b));
}
