// Which of a channel's builds are installed together. An installer cannot be left to choose, since it would take a
// stranger's project of the same name from PyPI wherever that has a higher version.

import { groupBy, mapConcurrently } from '../../base/collections';
import type { Store } from '../../store/store';
import { readHeaders } from '../../wheels/headers';
import { normalizeProject } from '../../wheels/names';
import { parseRequirement } from '../../wheels/requirements';
import { compareVersions, isPrerelease, Specifiers } from '../../wheels/version';
import { channelKeys, type IndexedWheel, type IndexName, type ProjectRef, REQUESTS } from '../layout';
import { type Entry, lastRelease, publicVersion } from '../records/project';

/** The files of one version of a project in one index. */
export interface Offer extends ProjectRef {
  readonly version: string;
  /** Whether the index also holds this version with a local label, which `==` would prefer. */
  readonly hasLabelledTwin: boolean;
  /** The `Requires-Dist` lines of its files. */
  readonly requires: readonly string[];
  /** The ids of releases that hold it. */
  readonly releases: readonly string[];
}

/** A project in one index, with some or all of its versions that are not yanked. */
export interface Shelf extends ProjectRef {
  readonly offers: readonly Offer[];
}

/** A project to take from the channel. Without an `offer`, the installer chooses among the channel's `versions`. */
export interface Choice extends ProjectRef, Pick<Dependency, 'versions' | 'extras' | 'markers'> {
  readonly offer?: Offer;
}

export interface Selection {
  readonly choices: readonly Choice[];
  /** Whether anything may have to come from the user's own indexes. */
  readonly needsOthers: boolean;
}

/** A need, and the choice that has it. */
interface Demand extends Dependency {
  readonly by: Choice;
}

/**
 * Yields `wanted` together with each of the channel's projects that they need, directly or through each other. There
 * are several selections where the user has to choose, as when a pure wheel needs a project with a build for each CUDA.
 */
export function* selections(wanted: readonly Offer[], channel: readonly Shelf[]): Generator<Selection> {
  const shelves = groupBy(channel, ({ project }) => project);
  const roots = wanted.map(pinned);
  const needsOfChoice = (choice: Choice): Dependency[] => {
    if (choice.offer) return needsOf(choice.offer.requires, choice.extras);
    // Its version is not known, but the projects that it needs are probably those that another version does.
    const other = shelves.get(choice.project)?.find(({ index }) => index === choice.index)?.offers[0];
    return needsOf(other?.requires ?? [], choice.extras).map((need) => ({ ...need, versions: '' }));
  };
  const isOurs = ({ project, isDirect }: Dependency): boolean => shelves.has(project) && !isDirect;
  const demandsOf = (by: Choice): Demand[] =>
    needsOfChoice(by)
      .filter(isOurs)
      .map((need) => ({ ...need, by, markers: [...new Set([...by.markers, ...need.markers])] }));

  /** `limits` are needs that an earlier try met too late, when it had chosen a version that they rule out. */
  function* complete(choices: Choice[], [demand, ...rest]: Demand[], limits: Demand[]): Generator<Selection> {
    if (!demand) {
      const needsOthers = choices.some((choice) => !choice.offer || !needsOfChoice(choice).every(isOurs));
      yield { choices, needsOthers };
      return;
    }
    const { project, extras, markers } = demand;
    const earlier = choices.filter((choice) => choice.project === project);
    const suitable = earlier.filter(({ offer, versions }) =>
      offer ? accepts(demand, offer.version) : [versions, ''].includes(demand.versions),
    );
    if (suitable.some((choice) => includes(markers, choice.markers) && includes(choice.extras, extras))) {
      return yield* complete(choices, rest, limits);
    }
    const known = limits.filter((limit) => limit.project === project).map(({ versions }) => versions);
    if (earlier.length > 0 && suitable.length === 0 && markers.length === 0 && !known.includes(demand.versions)) {
      return yield* complete(roots, roots.flatMap(demandsOf), [...limits, demand]);
    }
    const versions = [...new Set([demand.versions, ...known])].filter(Boolean).join(',');
    const indexes = choices.map(({ index }) => index);
    const options = suitable[0] ? [suitable[0]] : optionsFor({ ...demand, versions }, shelves.get(project), indexes);
    for (const option of options) {
      const choice = { ...option, extras, markers };
      yield* complete([...choices, choice], [...rest, ...demandsOf(choice)], limits);
    }
  }
  yield* complete(roots, roots.flatMap(demandsOf), []);
}

function pinned(offer: Offer): Choice {
  const { index, project, version, hasLabelledTwin } = offer;
  return { index, project, offer, versions: `${hasLabelledTwin ? '===' : '=='}${version}`, extras: [], markers: [] };
}

/** `used` are the indexes of the choices so far. Once one is a variant, only it and the main index are looked in. */
function optionsFor(demand: Demand, all: readonly Shelf[] = [], used: readonly IndexName[]): Choice[] {
  const isUsedVariant = ({ index }: ProjectRef): boolean => index !== undefined && used.includes(index);
  const hasVariant = used.some((index) => index !== undefined);
  const shelves = hasVariant ? best(all, (shelf) => isUsedVariant(shelf) || shelf.index === undefined) : all;
  const offers = shelves.flatMap((shelf) => shelf.offers).filter(({ version }) => accepts(demand, version));
  if (offers.length === 0) {
    const { project, versions } = demand;
    return best(shelves, isUsedVariant).map(({ index }) => ({ index, project, versions, extras: [], markers: [] }));
  }
  const by = demand.by.offer;
  const wasReleasedWith = ({ releases }: Offer): boolean => releases.some((id) => by?.releases.includes(id));
  const near = hasVariant ? best(best(offers, wasReleasedWith), isUsedVariant) : offers;
  return [...groupBy(near, ({ index }) => index).values()].flatMap((inIndex) => {
    const alike = best(best(inIndex, wasReleasedWith), ({ version }) => sharedLabel(version, by?.version ?? ''));
    const mature = by && isPrerelease(by.version) ? alike : best(alike, ({ version }) => !isPrerelease(version));
    return newestOffers(mature).map(pinned);
  });
}

/** The highest version, with those that were released beside it and differ only in their local label. */
function newestOffers(offers: readonly Offer[]): Offer[] {
  const newest = offers.reduce((a, b) => (compareVersions(b.version, a.version) > 0 ? b : a));
  return offers.filter(
    (offer) =>
      offer === newest ||
      (publicVersion(offer.version) === publicVersion(newest.version) &&
        offer.releases.some((id) => newest.releases.includes(id))),
  );
}

/** How many parts two versions' local labels end with alike. A stamp is at the front of a label, and may differ. */
function sharedLabel(...versions: [string, string]): number {
  const [a = [], b = []] = versions.map((version) => version.split('+')[1]?.split('.').reverse());
  const differsAt = a.findIndex((part, at) => part !== b[at]);
  return differsAt < 0 ? a.length : differsAt;
}

/** The items with the highest score. */
function best<Item>(items: readonly Item[], score: (item: Item) => number | boolean): Item[] {
  const highest = Math.max(...items.map((item) => Number(score(item))));
  return items.filter((item) => Number(score(item)) === highest);
}

const includes = (all: readonly string[], some: readonly string[]): boolean => some.every((one) => all.includes(one));

/** The first and the last release that hold a wheel. */
export const releasesOf = (entry: Entry): string[] => [...new Set([entry.release, lastRelease(entry).release])];

/** Of entries in version order, those of the highest version and those of the highest that is no pre-release. */
export function currentEntries(entries: readonly Entry[]): Entry[] {
  const newest = [entries.at(-1), entries.findLast(({ version }) => !isPrerelease(version))];
  return entries.filter((entry) => newest.some((other) => other && isBeside(entry, other)));
}

/** Whether two wheels have one version, or were released together and differ only in their local label. */
function isBeside(a: Entry, b: Entry): boolean {
  if (a.version === b.version) return true;
  return (
    publicVersion(a.version) === publicVersion(b.version) && releasesOf(a).some((id) => releasesOf(b).includes(id))
  );
}

/** Whether one of `entries` is this version with a local label. */
export const isLabelledAmong = (version: string, entries: readonly Entry[]): boolean =>
  entries.some((entry) => entry.version.startsWith(`${version}+`));

/** The same for files that have the same requirements. */
export const requiresKey = (file: IndexedWheel): string => file.requiresDigest ?? file.metadata.sha256;

/** The `Requires-Dist` lines of some files of one project, each once. */
export async function readRequires(store: Store, { index }: ProjectRef, files: readonly IndexedWheel[]) {
  const distinct = new Map(files.map((file) => [requiresKey(file), file]));
  const lines = await mapConcurrently(distinct.values(), REQUESTS, async (file) => {
    const metadata = await store.get(channelKeys.sidecar({ ...file, index }));
    return metadata ? readHeaders(metadata.body, 'Requires-Dist') : [];
  });
  return [...new Set(lines.flat())];
}

interface Dependency {
  readonly project: string;
  /** Such as `>=2.6,<2.7`. It is empty if any version will do. */
  readonly versions: string;
  readonly extras: readonly string[];
  /** The need applies only where all of these environment markers hold. */
  readonly markers: readonly string[];
  /** The requirement gives an address, so no index is asked for it. */
  readonly isDirect: boolean;
}

const NAMES_EXTRA = /\bextra ?== ?["']([^"']*)["']/g;
const EXTRA_CLAUSE = /(^| and )extra ?== ?["'][^"']*["']$|^extra ?== ?["'][^"']*["'] and /;

/** What these `Requires-Dist` lines ask of someone who installs the wheel with `extras`. */
export function needsOf(requires: readonly string[], extras: readonly string[] | 'all' = []): Dependency[] {
  return requires.flatMap((line) => {
    const requirement = parseRequirement(line);
    if (!requirement) return [];
    const [, head = '', marker = ''] = /^([^;]*);? ?(.*)$/.exec(line) ?? [];
    const isWanted =
      extras === 'all' || [...marker.matchAll(NAMES_EXTRA)].some(([, name = '']) => extras.includes(extraName(name)));
    if (requirement.isOptional && !isWanted) return [];
    // An extra means nothing on a command line. A marker from which it cannot be taken out is dropped whole.
    const rest = marker.replace(EXTRA_CLAUSE, '');
    return {
      project: requirement.project,
      versions: requirement.clauses.join(',').replaceAll(' ', ''),
      extras: /\[(.*)\]/.exec(head)?.[1]?.split(',').map(extraName) ?? [],
      markers: rest === '' || /\bextra\b/.test(rest) ? [] : [rest],
      isDirect: head.includes('@'),
    };
  });
}

const extraName = (text: string): string => normalizeProject(text.trim());

export const accepts = ({ versions }: Pick<Dependency, 'versions'>, version: string): boolean =>
  Specifiers.parse(versions)?.allow(version) ?? false;

/** The versions of torch that a build needs, such as `==2.16.*`, if its files agree on some for every system. */
export function torchNeeded(requires: readonly string[]): string | undefined {
  const [need, another] = needsOf(requires).filter(({ project }) => project === 'torch');
  return need && !another && need.markers.length === 0 ? need.versions || undefined : undefined;
}
