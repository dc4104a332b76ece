// What an attempt ran with, how two attempts differ, and how a run is held to what an earlier one had.

import * as z from 'zod';
import { groupBy } from '../base/collections';
import type { Digest } from '../base/digest';
import { CodedError } from '../base/errors';
import { tryJson } from '../base/json';
import { tryParseVersion } from '../wheels/version';
import { type ReadBlob, texts } from './layout';

/** The parts of a job that install packages, in their order. `wheels` installs the wheels that the job needs. */
const INSTALLERS = ['setup', 'install', 'wheels', 'command'] as const;
export type Installer = (typeof INSTALLERS)[number];

/** One Python distribution that an attempt had. */
export const Package = z.object({
  /** In its normal form. */
  name: z.string(),
  version: z.string(),
  /** `image` is whatever was there before the job began. */
  by: z.enum(['image', ...INSTALLERS]),
  /** Where it came from, if not from an index. It has no login and no query, and a repository's ends in `@commit`. */
  url: z.string().optional(),
  /** It is a wheel of the run, or was installed from the job's own files, so it changes with the sources. */
  own: z.boolean().optional(),
  /** It was not in the job's own Python, but in an isolated build's, one of tox's, or a folder of `pip install --target`. */
  isolated: z.boolean().optional(),
  /** A later part of the job removed it, or put another version in its place. */
  replaced: z.boolean().optional(),
});
export type Package = z.infer<typeof Package>;

/** All that an attempt ran with. It is stored as a blob of JSON, which `JobResult.lock` names. */
export const Lock = z.object({
  /** Absent in the locks of earlier releases, which are otherwise the same. */
  format: z.int().optional(),
  packages: z.array(Package),
  /** The attempt ended before its command did, so it may never have installed some of its packages. */
  partial: z.boolean().optional(),
  python: z.string().optional(),
  /** Pinned by digest. */
  image: z.string().optional(),
  driver: z.string().optional(),
  /** Source name to commit. */
  commits: texts,
  /** The job's settings and whatever else can change its result, as text. What may be secret is there as a hash. */
  settings: texts,
});
export type Lock = z.infer<typeof Lock>;

/** One difference between two runs of a job. `from` is null for something new, and `to` for something that is gone. */
export const Change = z.object({
  kind: z.enum(['commit', 'package', 'image', 'driver', 'setting']),
  /** The name of the source, the package, the image's repository or the setting. */
  name: z.string(),
  from: z.string().nullable(),
  to: z.string().nullable(),
  /** The jobs in which it changed: the job itself, or ones that it needs. A commit changes for the whole run. */
  jobs: z.array(z.string()).optional(),
  /** As in `Package`. */
  isolated: z.boolean().optional(),
  /** The package comes with the image, and changes only along with that. */
  inImage: z.boolean().optional(),
  /** The source is not in git, so `from` and `to` are hashes of its files. */
  ofFiles: z.boolean().optional(),
});
export type Change = z.infer<typeof Change>;

/** What a runner holds an attempt to. */
export const Pins = z.object({
  packages: z.array(Package),
  /** Named as in a result's failures. */
  tests: z.array(z.string()).optional(),
  /** As in a probe. */
  rounds: z.int().optional(),
});
export type Pins = z.infer<typeof Pins>;

export const LOCK_FORMAT = 1;

export const readLock = (readBlob: ReadBlob, blob: Digest): Promise<Lock> =>
  readJson(readBlob, blob, Lock, LOCK_FORMAT);

export async function readJson<T>(readBlob: ReadBlob, blob: Digest, schema: z.ZodType<T>, format = 0): Promise<T> {
  const json = tryJson(String(await readBlob(blob)));
  if (Object(json).format > format) {
    throw new CodedError(
      'newer-format',
      `The blob ${blob.sha256} has a newer format. Upgrade cdk-gpu-wheels to read it.`,
    );
  }
  const parsed = schema.safeParse(json);
  if (parsed.success) return parsed.data;
  throw new CodedError('bad-record', `The blob ${blob.sha256} does not hold what its record says.`);
}

/** What tells a package from the others of its lock, but for its version. */
export function placeOf({ name, isolated }: Pick<Package, 'name' | 'isolated'>): string {
  return isolated ? `${name} (isolated)` : name;
}

/** The packages that an installer chose. The image and the sources decide the others. */
export function chosenPackages({ packages }: Pick<Lock, 'packages'>): Package[] {
  return packages.filter(({ by, own }) => by !== 'image' && !own);
}

/** The chosen packages of `lock`, with those that `taken` names as `other` has them. */
export function mixPackages(
  lock: Pick<Lock, 'packages'>,
  other: Pick<Lock, 'packages'>,
  taken: readonly Pick<Change, 'name' | 'isolated'>[],
): Package[] {
  const places = new Set(taken.map(placeOf));
  const mixed = [
    ...lock.packages.filter((one) => !places.has(placeOf(one))),
    ...other.packages.filter((one) => places.has(placeOf(one))),
  ];
  // A pin installs nothing. A package that only one side has comes if something requires it, in that side's version.
  const present = new Set(mixed.map(placeOf));
  const spare = [...lock.packages, ...other.packages].filter((one) => !present.has(placeOf(one)));
  return chosenPackages({ packages: [...mixed, ...spare] });
}

/** The packages that an attempt ended with and that `pins` did not ask for: another version, or one with no pin. */
export function strayPackages({ packages }: Pick<Lock, 'packages'>, pins: readonly Package[]): Package[] {
  const pinned = groupBy(pins, placeOf);
  return packages.filter((one) => {
    if (one.own || one.replaced) return false;
    const wanted = pinned.get(placeOf(one));
    return wanted ? !wanted.some(({ version, url }) => version === one.version && url === one.url) : one.by !== 'image';
  });
}

/**
 * One line for each project. What pip would refuse as a constraint, or as a conflict with the requirement that brought
 * the package, becomes a comment: a URL, a version from before PEP 440, or several versions at once.
 */
export function constraintLines(packages: readonly Package[]): string[] {
  const byName = [...groupBy(packages, ({ name }) => name)].sort(([a], [b]) => (a < b ? -1 : 1));
  return byName.flatMap(([, same]) => {
    const lines = [...new Set(same.map(lineOf))];
    return lines.length === 1 ? lines : lines.map((line) => line.replace(/^(?!#)/, '# '));
  });
}

/** For `pip install -c`: what a job ended with. What pip cannot pin, such as the image, is in comments. */
export function constraintsFile({ packages, python, image, driver, commits }: Lock): string {
  const facts = [
    ['Python', python],
    ['Image', image],
    ['Driver', driver],
    ...Object.entries(commits).map(([name, commit]) => [`Source ${name}`, commit]),
  ];
  const final = packages.filter(({ own, replaced }) => !own && !replaced);
  const lines = [
    ...facts.flatMap(([name, value]) => (value ? `# ${name}: ${value}`.replace(/\s+/g, ' ') : [])),
    ...constraintLines(
      packagesFor(
        'command',
        final.map((one) => (one.isolated ? { ...one, by: 'command' } : one)),
      ),
    ),
  ];
  return `${lines.join('\n')}\n`;
}

function lineOf({ name, version, url }: Package): string {
  const isPinnable = !url && tryParseVersion(version) !== undefined && /^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(name);
  return isPinnable ? `${name}==${version}` : `# ${name} ${version}${url ? ` from ${url}` : ''}`.replace(/\s+/g, ' ');
}

/**
 * The packages that one part of a job is held to, since a job may install one version in `setup` and another later.
 * Those are the versions that the job had when that part ended. A package that came later has its first version.
 */
export function packagesFor(installer: Installer, packages: readonly Package[]): Package[] {
  const at = INSTALLERS.indexOf(installer);
  const distance = ({ by }: Package): number => {
    const from = INSTALLERS.indexOf(by as Installer);
    return from <= at ? at - from : from;
  };
  // What another environment has says nothing of the job's own.
  const relevant = packages.filter(({ isolated, by }) => !isolated || by === installer);
  return [...groupBy(relevant, ({ name }) => name).values()].flatMap((same) => {
    const nearest = Math.min(...same.map(distance));
    return same.filter((one) => distance(one) === nearest);
  });
}
