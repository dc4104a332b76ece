import { mapConcurrently } from '../../base/collections';
import { codeOf, messageOf } from '../../base/errors';
import { digestStream, sha256 } from '../../base/hash';
import type { Store, StoredFile } from '../../store/store';
import { migrate, needsMigration } from '../earlier/migrate';
import {
  channelKeys,
  type IndexedWheel,
  type IndexName,
  locateFixtures,
  locateLocks,
  locateWheel,
  type ProjectRef,
  REQUESTS,
} from '../layout';
import { renderOverview } from '../pages/overview/page';
import { isForeignPage, readOverview, rebuildOverview } from '../pages/overview/update';
import { addToRootPages, HTML_FORM, PAGE_FORMS, type PageForm, rewriteProjectPages } from '../pages/write';
import { allReleaseIds, readRelease, settledReleaseIds, unlessDamaged } from '../records/history';
import { claimNames, ownerOfName } from '../records/names';
import { allIndexes, allProjects, isListed, type KnownProject, readProject } from '../records/project';
import type { Release } from '../records/release';
import { commitFilesOf, locateCopy } from './dated-folder';
import { remainsOf } from './prune';
import { complete } from './publish';
import { type PublishOptions, progressOf } from './transfers';

export interface VerifyOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly repair?: boolean;
}

export interface VerifyReport {
  readonly checked: { releases: number; projects: number; files: number };
  /** What is wrong now. */
  readonly problems: { key: string; message: string; repairable: boolean }[];
  /** What a repair would renew, although it misleads no installer: a channel of format 1, or the page for people. */
  readonly outdated?: { key: string; message: string }[];
  /** What was wrong before the repair. */
  readonly repaired: { key: string; message: string }[];
}

const FILES_AT_ONCE = 8;

/** Checks the records and pages against each other, then reads every file that they name. */
export async function verify(store: Store, { repair, onProgress }: VerifyOptions): Promise<VerifyReport> {
  const before = await takeInventory(store);
  const after = repair ? await repaired(store, before) : before;
  const damage = await mapConcurrently(after.files, FILES_AT_ONCE, (file) => checkFile(file, onProgress));
  const remaining = new Set(after.problems.map(({ key }) => key));
  const outdated = after.problems.filter(({ isHarmless }) => isHarmless);
  const problems = [...after.problems.filter(({ isHarmless }) => !isHarmless), ...damage.flat()];
  return {
    checked: { releases: after.releases, projects: after.projects, files: after.files.length },
    problems: problems.map(({ key, message, repair }) => ({ key, message, repairable: repair !== undefined })),
    ...(outdated.length > 0 && { outdated: outdated.map(({ key, message }) => ({ key, message })) }),
    repaired: before.problems.filter(({ key }) => !remaining.has(key)).map(({ key, message }) => ({ key, message })),
  };
}

/** The migration, and then the inventory's order: pages, then unfinished releases, and only then deletions. */
async function repaired(store: Store, found: Inventory): Promise<Inventory> {
  if (found.problems.length === 0) return found;
  await unlessDamaged(migrate(store));
  for (const { repair } of found.problems) await repair?.();
  return takeInventory(store);
}

async function checkFile(file: StoredFile, onProgress: VerifyOptions['onProgress']): Promise<Problem[]> {
  const stream = await file.store.read(file.key);
  if (!stream) return [{ key: file.key, message: 'The file is missing.' }];
  const { sha256 } = await digestStream(counted(stream, progressOf(file, onProgress)));
  return sha256 === file.sha256 ? [] : [{ key: file.key, message: `Its SHA-256 is ${sha256}, not ${file.sha256}.` }];
}

async function* counted(chunks: AsyncIterable<Uint8Array>, report: (bytes: number) => void): AsyncIterable<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    report(bytes);
    yield chunk;
  }
}

/** What the records and pages show. Each problem knows how it is put right. */
interface Inventory {
  readonly releases: number;
  readonly projects: number;
  readonly problems: Problem[];
  /** Every file that should be there. */
  readonly files: StoredFile[];
}

const EARLIER_FORMAT: Problem = {
  key: channelKeys.latest,
  message: 'The channel has format 1, which an earlier version wrote.',
  isHarmless: true,
};

async function takeInventory(store: Store): Promise<Inventory> {
  const damaged: Problem[] = [];
  const [isEarlier] = await readEach([channelKeys.latest], String, damaged, () => needsMigration(store));
  const settled = new Set(await settledReleaseIds(store));
  const releases = await readEach(await allReleaseIds(store), channelKeys.release, damaged, (id) =>
    readRelease(store, id),
  );
  const refs = await allProjects(store);
  const projects = await readEach(refs, channelKeys.project, damaged, async (ref) => {
    const record = await readProject(store, ref);
    return record && { ref, record };
  });
  const wheels = projects.flatMap(({ ref, record }) => record.entries.map((entry) => ({ ...entry, ...ref })));
  const recorded = new Set(wheels.map(channelKeys.wheel));
  const isDamaged = (ref: ProjectRef) => damaged.some(({ key }) => key === channelKeys.project(ref));
  const prunedReleases = releases.filter(({ prunedAt }) => prunedAt);

  const problems = [
    damaged,
    // Format 1 promises only the HTML pages, and the migration writes the others.
    await checkPages(store, isEarlier ? [HTML_FORM] : PAGE_FORMS, refs, projects),
    isEarlier ? [EARLIER_FORMAT] : await checkOverview(store, projects),
    await check(wheels, (wheel) => checkName(store, wheel)),
    // A release cannot be finished over a record that cannot be read.
    releases.flatMap((release) =>
      release.wheels.some(isDamaged) ? [] : checkRelease(store, release, settled, recorded),
    ),
    (await remainsOf(store, projects, prunedReleases)).map((key) => ({
      key,
      message: 'It was pruned, and is still stored.',
      repair: () => store.delete(key),
    })),
  ].flat();
  const files = [
    ...wheels.filter(isListed).flatMap((wheel) => Object.values(locateWheel(store, wheel))),
    ...releases.flatMap((release) => ownFilesOf(store, release)),
  ];
  return { releases: releases.length, projects: projects.length, problems, files };
}

/** One damaged record does not stop the others from being checked. */
async function readEach<Item, Found>(
  items: Item[],
  keyOf: (item: Item) => string,
  damaged: Problem[],
  read: (item: Item) => Promise<Found | undefined>,
): Promise<Found[]> {
  const found = await mapConcurrently(items, REQUESTS, (item) =>
    read(item).catch((error) => {
      if (codeOf(error) !== 'bad-record') throw error;
      damaged.push({ key: keyOf(item), message: messageOf(error) });
      return undefined;
    }),
  );
  return found.filter((item) => item !== undefined);
}

async function checkName(store: Store, wheel: IndexedWheel): Promise<Problem[]> {
  const key = channelKeys.name(wheel);
  const owner = await ownerOfName(store, wheel);
  if (owner === wheel.sha256) return [];
  const repair = () => claimNames(store, [wheel]);
  if (owner === undefined) return [{ key, message: 'The record that reserves this file name is missing.', repair }];
  const message = `This file name is reserved for the SHA-256 ${owner}, but the project's record has ${wheel.sha256}.`;
  return [{ key, message }];
}

function checkRelease(store: Store, release: Release, settled: Set<string>, recorded: Set<string>): Problem[] {
  const key = channelKeys.release(release.id);
  if (release.state === 'refused') return [];
  if (release.state === 'pending' || !settled.has(release.id)) {
    return [{ key, message: 'The release is unfinished.', repair: () => complete(store, release, {}) }];
  }
  // This has no repair, since a project's record that was rebuilt from its releases would forget what was yanked or
  // pruned.
  const lost = release.wheels.find((wheel) => !recorded.has(channelKeys.wheel(wheel)));
  return lost ? [{ key, message: `${channelKeys.project(lost)} lacks ${lost.filename}. Restore that record.` }] : [];
}

/** A release's fixtures, locks and dated folder. */
function ownFilesOf(store: Store, release: Release): StoredFile[] {
  const { state, prunedAt, folder, wheels } = release;
  if (state !== 'done' || prunedAt) return [];
  const files = [...Object.values(locateFixtures(store, release) ?? {}), ...locateLocks(store, release).values()];
  if (folder === undefined) return files;
  return [
    ...files,
    ...wheels.map((wheel) => locateCopy(store, folder, wheel)),
    ...commitFilesOf(folder, release).map(({ key, text }) => ({ store, key, sha256: sha256(text), size: text.length })),
  ];
}

/** Compares the pages with the records. `refs` are all the projects, and `projects` those whose record can be read. */
async function checkPages(
  store: Store,
  forms: PageForm[],
  refs: ProjectRef[],
  projects: KnownProject[],
): Promise<Problem[]> {
  return [
    ...(await check(projects, (project) => checkProjectPages(store, forms, project))),
    ...(await check(await allIndexes(store), (index) => checkRootPages(store, forms, index, refs))),
  ];
}

const textAt = async (store: Store, key: string) => (await store.get(key))?.body.toString();

function checkProjectPages(store: Store, forms: PageForm[], { ref, record }: KnownProject): Promise<Problem[]> {
  const folder = channelKeys.projectPage(ref);
  return check(forms, (form) => {
    const expected = form.renderProject(ref.project, record);
    return check(form.keys(store, folder), async (key) => {
      const page = await textAt(store, key);
      if (page === expected) return [];
      const message = page === undefined ? 'The page is missing.' : "The page differs from the project's record.";
      return [{ key, message, repair: () => rewriteProjectPages(store, ref) }];
    });
  });
}

function checkRootPages(store: Store, forms: PageForm[], index: IndexName, refs: ProjectRef[]): Promise<Problem[]> {
  const projects = refs.filter((ref) => ref.index === index).map(({ project }) => project);
  return check(forms, (form) =>
    check(form.keys(store, channelKeys.rootPage(index)), async (key) => {
      const shown = form.projectsOf((await textAt(store, key)) ?? '');
      const absent = projects.filter((project) => !shown.includes(project));
      const unknown = shown.filter((project) => !projects.includes(project));
      const repair = () => addToRootPages(store, index, absent);
      return [
        absent.length > 0 ? { key, message: `The page does not list ${absent.join(', ')}.`, repair } : [],
        unknown.length > 0
          ? { key, message: `The page lists ${unknown.join(', ')}, of which there is no record.` }
          : [],
      ].flat();
    }),
  );
}

async function checkOverview(store: Store, projects: KnownProject[]): Promise<Problem[]> {
  const key = channelKeys.overview;
  const page = (await textAt(store, key)) ?? '';
  if (projects.length === 0 || isForeignPage(page)) return [];
  const overview = readOverview(page);
  const shown = new Map(overview?.projects.map((summary) => [channelKeys.project(summary), summary.rev]));
  const stale = projects.filter(({ ref, record }) => shown.get(channelKeys.project(ref)) !== record.rev);
  const repair = () => rebuildOverview(store);
  if (stale.length > 0) {
    const message = page ? "The page differs from the projects' records." : 'The page is missing.';
    return [{ key, message, repair }];
  }
  if (overview && renderOverview(overview) === page) return [];
  return [
    { key, message: 'The page was edited, or another version of cdk-gpu-wheels wrote it.', repair, isHarmless: true },
  ];
}

/** Something that `verify` has found wrong with one key. */
interface Problem {
  readonly key: string;
  readonly message: string;
  readonly repair?: () => Promise<unknown>;
  /** True for what is out of date but misleads no installer. */
  readonly isHarmless?: boolean;
}

/** The problems of all the items, in their order. */
async function check<Item>(items: Item[], inspect: (item: Item) => Promise<Problem[]>): Promise<Problem[]> {
  return (await mapConcurrently(items, REQUESTS, inspect)).flat();
}
