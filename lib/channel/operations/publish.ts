// Publishes a release. Every step must be safe to repeat, in this process or another, and safe to crash after.
//
// The files are stored before any page links to them. The release is then recorded as pending, from which point any
// process can finish it. It claims its file names, gets its rank, enters each project's record and pages, and is marked
// done. A page is only replaced by a later revision, so a slow writer cannot bring an old one back. A publish that dies
// before it is recorded leaves files that nothing lists. They stay, since they look like those of one under way.

import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { mapConcurrently } from '../../base/collections';
import { Digest } from '../../base/digest';
import { CodedError, InputError } from '../../base/errors';
import { sha256 } from '../../base/hash';
import { createRecord, readVersioned, updateRecord, type Versioned } from '../../store/records';
import type { Store, StoredFile } from '../../store/store';
import { withFolder } from '../../system/scratch';
import { acceptWheels } from '../../wheels/audit';
import { isPrerelease } from '../../wheels/version';
import { migrate } from '../earlier/migrate';
import { channelKeys, HEADERS, indexNameProblem, locateFixtures, locateLocks, locateWheel, REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { addToRootPages, changeProject } from '../pages/write';
import { announce, findRelease, readRelease } from '../records/history';
import {
  claimNames,
  foreseeRefusal,
  orderWarnings,
  prunedName,
  requirementWarnings,
  yankWarnings,
} from '../records/names';
import { foreseeBehind, place } from '../records/order';
import { byProject, findEntry, Project, prunedAmong, withRelease, yankedAmong } from '../records/project';
import { Release, type ReleasedWheel, type ReleaseRequest } from '../records/release';
import { writeDatedFolder } from './dated-folder';
import { type PublishOptions, type Transfer, transfer } from './transfers';

/** Records that have just been read, by key. A large project's is too costly to read twice. */
type SeenProjects = ReadonlyMap<string, Versioned<Project>>;

export async function publish(
  store: Store,
  request: ReleaseRequest,
  options: PublishOptions,
): Promise<Release | undefined> {
  const recorded = await readRelease(store, request.id);
  return recorded ? complete(store, recorded, options) : begin(store, request, options);
}

/** As `publish`, for someone who waits: it never pauses, and throws unless every wheel ends up listed. */
async function publishAll(
  store: Store,
  onProgress: PublishOptions['onProgress'],
  request: ReleaseRequest,
): Promise<Release> {
  const recorded = await readRelease(store, request.id);
  const [pruned] = recorded?.state === 'done' ? await prunedAmong(store, recorded.wheels) : [];
  if (pruned) throw new CodedError('refused', prunedName(pruned));
  const ending = recorded ? complete(store, recorded, { onProgress }) : begin(store, request, { onProgress });
  const release = (await ending) as Release;
  if (release.reason) throw new CodedError('refused', release.reason);
  return release;
}

async function begin(store: Store, request: ReleaseRequest, options: PublishOptions): Promise<Release | undefined> {
  const draft = draftOf(store, request);
  // Read before anything is written, so that a project which cannot be read fails the publish with nothing changed.
  const projects = new Set(draft.wheels.map(channelKeys.project));
  const seen = await mapConcurrently(
    projects,
    REQUESTS,
    async (key) => [key, await readVersioned(store, key, Project)] as const,
  );
  // A file name is never freed, so a refusal that is seen now is final. It needs no record, and nothing is written.
  const reason = await foreseeRefusal(store, draft.wheels);
  if (reason) return { ...draft, state: 'refused', reason };
  const behind = await foreseeBehind(store, draft);
  if (behind) return { ...draft, ...refusedAsBehind(behind) };

  await migrate(store);
  const files = filesOf(store, draft).map((file) => ({ ...file, from: request.locate(Digest.parse(file.to)) }));
  if (!(await transfer(files, options))) return undefined;
  const recorded = await createRecord(store, channelKeys.release(draft.id), Release, draft);
  return advance(store, recorded, options, new Map(seen));
}

/** Takes a recorded release as far as it can go. Undefined if it paused. */
export async function complete(store: Store, recorded: Release, options: PublishOptions): Promise<Release | undefined> {
  await migrate(store);
  return advance(store, recorded, options);
}

async function advance(
  store: Store,
  recorded: Release,
  options: PublishOptions,
  seen?: SeenProjects,
): Promise<Release | undefined> {
  const release = recorded.state === 'pending' ? await admit(store, recorded) : recorded;
  if (release.state === 'refused') return release;

  const { listed, warnings, yanks } = await addToProjects(store, release, seen);
  let folder: string | undefined;
  if (release.state === 'pending' && release.datedFolder && listed.length > 0) {
    folder = await writeDatedFolder(store, release, listed, options);
    if (folder === undefined) return undefined;
  }
  const done = await settle(store, release, { state: 'done', folder, ...(warnings.length > 0 && { warnings }) });
  await announce(store, done);
  // A yank can be undone, so its warning is worked out on each call and is not stored in the record.
  return yanks.length > 0 ? { ...done, warnings: [...(done.warnings ?? []), ...yanks] } : done;
}

/** Gives a pending release its file names and its rank, or refuses it. Once it has a rank, it is never refused. */
async function admit(store: Store, release: Release): Promise<Release> {
  if (release.rank !== undefined) return release;
  const reason = await claimNames(store, release.wheels);
  if (reason) return settle(store, release, { state: 'refused', reason });
  const placement = await place(store, release);
  const outcome = 'behind' in placement ? refusedAsBehind(placement.behind) : placement;
  return updateRecord(store, channelKeys.release(release.id), Release, (current = release) =>
    current.state === 'pending' && current.rank === undefined ? { ...current, ...outcome } : current,
  );
}

const refusedAsBehind = (reason: string) => ({ state: 'refused', reason, behind: true }) as const;

function draftOf(store: Store, request: ReleaseRequest): Release {
  if (request.provenance?.cpuOnly && store.kind === 's3') {
    throw new InputError(
      `Release ${request.id} ran its GPU jobs without a GPU (--cpu), so it cannot go to ${store.location}. Run the pipeline on a GPU.`,
    );
  }
  const wheels = new Map<string, ReleasedWheel>();
  for (const wheel of request.wheels) {
    const problem = wheel.index === undefined ? undefined : indexNameProblem(wheel.index);
    if (problem) throw new InputError(problem);
    const first = wheels.get(channelKeys.name(wheel)) ?? wheel;
    if (first.sha256 !== wheel.sha256) {
      throw new InputError(
        `Two different files are named ${wheel.filename} (SHA-256 ${first.sha256} and ${wheel.sha256}). Give each its own index or version.`,
      );
    }
    wheels.set(channelKeys.name(wheel), first);
  }
  return Release.parse({ ...request, state: 'pending', wheels: [...wheels.values()] });
}

/** Each file of a release, at its place in this channel. */
function filesOf(store: Store, release: Release): Omit<Transfer, 'from'>[] {
  const files = release.wheels.flatMap((released): Omit<Transfer, 'from'>[] => {
    const { wheel, metadata } = locateWheel(store, released);
    return [
      { to: wheel, headers: HEADERS.wheel },
      { to: metadata, headers: HEADERS.text },
    ];
  });
  const { archive, manifest } = locateFixtures(store, release) ?? {};
  if (archive) files.push({ to: archive, headers: HEADERS.archive });
  const locks = new Map([...locateLocks(store, release).values()].map((lock) => [lock.key, lock]));
  for (const to of [manifest, ...locks.values()]) if (to) files.push({ to, headers: HEADERS.manifest });
  return files;
}

/** Puts the wheels in their projects' records and pages. `listed` gives those that have not been pruned. */
async function addToProjects(
  store: Store,
  release: Release,
  seen: SeenProjects | undefined,
): Promise<{ listed: ReleasedWheel[]; warnings: string[]; yanks: string[] }> {
  const groups = byProject(release.wheels);
  // The channel's own index has a root page even while it is empty, because its URL is the one that is given out.
  const indexes = [...new Set([undefined, ...groups.map(({ index }) => index)])];
  const variants = indexes.flatMap((index) => index ?? []);
  await mapConcurrently(variants, REQUESTS, (index) => store.create(channelKeys.index(index), '', HEADERS.text));
  const outcomes = await mapConcurrently(groups, REQUESTS, async (group) => {
    const add = (current?: Project) => withRelease(current, release, group.wheels);
    const project = await changeProject(store, group, add, seen?.get(channelKeys.project(group)));
    return {
      ref: group,
      record: project,
      listed: group.wheels.filter((wheel) => findEntry(project, wheel)?.prunedAt === undefined),
      warnings: [...orderWarnings(project, release.id, group.wheels), ...requirementWarnings(project, group.wheels)],
      yanks: yankWarnings(project, group.wheels),
    };
  });
  await mapConcurrently(indexes, REQUESTS, (index) => {
    const projects = groups.filter((group) => group.index === index).map(({ project }) => project);
    return addToRootPages(store, index, projects);
  });
  await updateOverview(store, outcomes, release);
  return {
    listed: outcomes.flatMap(({ listed }) => listed),
    warnings: [...new Set(outcomes.flatMap(({ warnings }) => warnings))],
    yanks: outcomes.flatMap(({ yanks }) => yanks),
  };
}

function settle(
  store: Store,
  release: Release,
  end: Pick<Release, 'state' | 'reason' | 'folder' | 'warnings'>,
): Promise<Release> {
  return updateRecord(store, channelKeys.release(release.id), Release, (current = release) =>
    current.state === 'pending' ? { ...current, ...end } : current,
  );
}

export interface PublishFilesOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly index?: string;
  /** The codes of the audit's findings that are to be accepted. */
  readonly allow?: readonly string[];
  readonly now?: Date;
}

/** Audits wheel files and publishes them as one untested release. Throws if it is refused. */
export async function publishFiles(
  store: Store,
  paths: readonly string[],
  { index, allow, now = new Date(), onProgress }: PublishFilesOptions,
): Promise<Release> {
  const accepted = await acceptWheels(paths, { index, allow });
  return withFolder(join(tmpdir(), 'gpu-wheels-'), async (sidecars) => {
    const pathOf = new Map<string, string>();
    const wheels = await mapConcurrently(accepted.entries(), 4, async ([nth, { info, metadata }]) => {
      const sidecar = join(sidecars, String(nth));
      await writeFile(sidecar, metadata);
      pathOf.set(info.sha256, paths[nth] as string).set(info.metadata.sha256, sidecar);
      return { ...info, index, testedBy: [] };
    });
    // The release's id is a hash of its wheels, so that running the command again after a crash finishes the same
    // release.
    const content = [...new Set(wheels.map(channelKeys.wheel))].sort().join('\n');
    return publishAll(store, onProgress, {
      id: `manual-${sha256(content).slice(0, 16)}`,
      createdAt: now.toISOString(),
      date: now.toISOString().slice(0, 10),
      datedFolder: false,
      wheels,
      locate: (file) => ({ ...file, path: pathOf.get(file.sha256) as string }),
    });
  });
}

export interface PromoteOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly prereleases?: boolean;
  readonly now?: Date;
}

/** The release keeps its id, so promoting it again after a crash finishes the same work. */
export async function promote(source: Store, target: Store, wanted: string, options: PromoteOptions): Promise<Release> {
  if (source.location === target.location) {
    throw new InputError(`${source.location} is both the source and the target. Promote to another channel.`);
  }
  const release = await findRelease(source, wanted);
  const prerelease = release.wheels.find(({ version }) => isPrerelease(version));
  if (prerelease && !options.prereleases) {
    throw new InputError(
      `Release ${release.id} holds the pre-release ${prerelease.filename}. Add --pre to promote it with that version.`,
    );
  }
  const [yanked] = await yankedAmong(source, release.wheels);
  if (yanked) {
    throw new InputError(
      `Release ${release.id} holds ${yanked.filename}, which is yanked in ${source.location}. Unyank it, or promote another release.`,
    );
  }

  const files = filesOf(source, release).map(({ to }) => to);
  const { id, createdAt, date, datedFolder, wheels, fixtures, provenance } = release;
  return publishAll(target, options.onProgress, {
    ...{ id, createdAt, date, datedFolder, wheels, fixtures, provenance },
    promotedAt: (options.now ?? new Date()).toISOString(),
    locate: ({ sha256 }) => files.find((file) => file.sha256 === sha256) as StoredFile,
  });
}
