import { InputError } from '../base/errors';
import { timeOfDigits } from '../base/text';

/** A version as PEP 440 defines it. Numbers are `bigint`, since timestamps and all-digit commit hashes get long. */
interface Version {
  readonly epoch: bigint;
  readonly release: readonly bigint[];
  readonly pre?: { readonly phase: Phase; readonly number: bigint };
  readonly post?: bigint;
  readonly dev?: bigint;
  readonly local: readonly (bigint | string)[];
}

type Phase = 'a' | 'b' | 'rc';

const PATTERN = new RegExp(
  [
    String.raw`^v?(?:(?<epoch>\d+)!)?(?<release>\d+(?:\.\d+)*)`,
    String.raw`(?:[-_.]?(?<phase>alpha|a|beta|b|preview|pre|c|rc)[-_.]?(?<pre>\d*))?`,
    String.raw`(?:-(?<barePost>\d+)|[-_.]?(?:post|rev|r)[-_.]?(?<post>\d*))?`,
    String.raw`(?:[-_.]?dev[-_.]?(?<dev>\d*))?`,
    String.raw`(?:\+(?<local>[a-z\d]+(?:[-_.][a-z\d]+)*))?$`,
  ].join(''),
);

export function tryParseVersion(text: string): Version | undefined {
  const groups = PATTERN.exec(text.trim().toLowerCase())?.groups;
  if (!groups) return undefined;
  const { epoch = '', release = '', phase, pre = '', barePost, post = barePost, dev, local } = groups;
  return {
    epoch: BigInt(epoch),
    release: release.split('.').map(BigInt),
    pre: phase === undefined ? undefined : { phase: phaseOf(phase), number: BigInt(pre) },
    post: post === undefined ? undefined : BigInt(post),
    dev: dev === undefined ? undefined : BigInt(dev),
    local: local?.split(/[-_.]/).map((part) => (/^\d+$/.test(part) ? BigInt(part) : part)) ?? [],
  };
}

export function parseVersion(text: string): Version {
  const version = tryParseVersion(text);
  if (!version) throw new InputError(`"${text}" is not a Python version such as 1.2, 1.2rc1 or 1.2.dev3 (PEP 440).`);
  return version;
}

/** The normal form. */
export function formatVersion({ epoch, release, pre, post, dev, local }: Version): string {
  return [
    epoch === 0n ? '' : `${epoch}!`,
    release.join('.'),
    pre === undefined ? '' : `${pre.phase}${pre.number}`,
    post === undefined ? '' : `.post${post}`,
    dev === undefined ? '' : `.dev${dev}`,
    local.length === 0 ? '' : `+${local.join('.')}`,
  ].join('');
}

/** Whether installers pass the version over unless given `--pre`. */
export function isPrerelease(version: string): boolean {
  const { pre, dev } = parseVersion(version);
  return pre !== undefined || dev !== undefined;
}

/** Whether the local part of `version` holds `label`, in any spelling of it. */
export function hasLabel(version: string, label: string): boolean {
  const dotted = (text: string): string => `.${parseVersion(text).local.join('.')}.`;
  return dotted(version).includes(dotted(`0+${label}`));
}

/** The version that a project with this one is working towards. */
export function upcoming(version: Version): Version {
  const { release, pre, post, dev } = version;
  if (dev !== undefined && post === undefined) return version;
  if (pre) return { ...version, pre: { ...pre, number: pre.number + 1n } };
  return { ...version, release: release.with(-1, (release.at(-1) ?? 0n) + 1n) };
}

/** Negative if `a` is older than `b`, zero if installers take them for the same, else positive. */
export function compareVersions(a: string, b: string): number {
  const [left, right] = [parseVersion(a), parseVersion(b)];
  const width = Math.max(left.release.length, right.release.length);
  return compareLists(publicRanks(left, width), publicRanks(right, width)) || compareLists(left.local, right.local);
}

type Rank = bigint | number | string;

function publicRanks({ epoch, release, pre, post, dev }: Version, width: number): Rank[] {
  // 1.0.dev1 comes before 1.0a1, which comes before 1.0.
  const withoutPre = post === undefined && dev !== undefined ? -1 : Infinity;
  return [
    epoch,
    ...Array.from({ length: width }, (_, index) => release[index] ?? 0n),
    pre ? ['a', 'b', 'rc'].indexOf(pre.phase) : withoutPre,
    pre?.number ?? 0n,
    post ?? -1,
    dev ?? Infinity,
  ];
}

function compareLists(left: readonly Rank[], right: readonly Rank[]): number {
  for (const [index, a] of left.entries()) {
    const b = right[index];
    if (b === undefined) return 1;
    // In a local label any number comes after any word.
    if ((typeof a === 'string') !== (typeof b === 'string')) return typeof a === 'string' ? -1 : 1;
    if (a < b) return -1;
    if (a > b) return 1;
  }
  return left.length < right.length ? -1 : 0;
}

function phaseOf(spelling: string): Phase {
  if (spelling.startsWith('a')) return 'a';
  return spelling.startsWith('b') ? 'b' : 'rc';
}

// Version specifiers such as `>=1.0,<2`, by PEP 440. npm's pep440 package differs from pip on `<`, `>`, `===` and `.*`.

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
      return operator !== '!=' && version !== undefined && isEarly(version);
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
  if (operator === '<') return isEarly(named) ? order < 0 : compare(version, { ...named, dev: 0n }) < 0;
  const isItsPostRelease =
    version.post !== undefined && compare({ ...version, post: undefined, dev: undefined }, named) === 0;
  return order > 0 && !isItsPostRelease;
}

function startsWith(version: Version, epoch: bigint, release: readonly bigint[]): boolean {
  return version.epoch === epoch && release.every((number, at) => number === (version.release[at] ?? 0n));
}

function isEarly({ pre, dev }: Version): boolean {
  return pre !== undefined || dev !== undefined;
}

function compare(a: Version, b: Version): number {
  return compareVersions(formatVersion(a), formatVersion(b));
}

export interface Stamp {
  readonly mode: 'dev' | 'local';
  /** When the source was committed. It counts to the second, in UTC. */
  readonly time: Date;
}

/**
 * A version above `version` that rises with the time. `dev` makes 1.0 into 1.1.dev20260102030405, a preview of the
 * next version. `local` makes it 1.0+20260102030405, which still satisfies `==1.0`.
 */
export function stampVersion(version: string, { mode, time }: Stamp): string {
  const own = parseVersion(version);
  const number = BigInt(digitsOf(time));
  // The time goes first: behind a label such as a commit hash it would never decide the order.
  if (mode === 'local') return formatVersion({ ...own, local: [number, ...own.local] });
  return formatVersion({ ...upcoming(own), post: undefined, dev: number });
}

const STAMP_IN_NAME = { dev: /(?<=\.dev)\d{14}(?=[+-])/, local: /(?<=\+)\d{14}(?=[.-])/ };

/** The time in a wheel's stamp, if it has one of this mode. */
export function stampTimeOf(filename: string, mode: Stamp['mode']): Date | undefined {
  const digits = STAMP_IN_NAME[mode].exec(filename)?.[0];
  return digits === undefined ? undefined : timeOfDigits(digits);
}

export function isStampedBefore(filename: string, now: Stamp): boolean {
  const own = STAMP_IN_NAME[now.mode].exec(filename)?.[0];
  return own !== undefined && own < digitsOf(now.time);
}

/** Whether `other` has a stamp that is later than that of `filename`, and earlier than `now`. */
export function isStampedBetween(filename: string, other: string, now: Stamp): boolean {
  const [own, stamp] = [filename, other].map((name) => STAMP_IN_NAME[now.mode].exec(name)?.[0]);
  return own !== undefined && stamp !== undefined && own < stamp && stamp < digitsOf(now.time);
}

export function withoutStamp(filename: string, mode: Stamp['mode']): string {
  return filename.replace(STAMP_IN_NAME[mode], '');
}

function digitsOf(time: Date): string {
  return time.toISOString().slice(0, 19).replace(/\D/g, '');
}
