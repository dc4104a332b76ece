// Every step here may be repeated, by this process or another, and may be the last before a crash.
import { mapConcurrently } from '../base/concurrency';
import { CodedError, InputError } from '../base/errors';
import { createRecord, updateRecord } from '../store/records';
import type { Store } from '../store/store';
import { writeDatedFolder } from './dated-folder';
import { announce, readRelease } from './history';
import { indexNameProblem } from './index-name';
import { channelKeys, HEADERS, locateFixtures, locateWheel, REQUESTS } from './layout';
import { claimNames, preview, prunedName } from './names';
import { addToRootPage, changeProject } from './pages';
import { byProject, findEntry, prunedAmong, withRelease } from './project';
import { Release, type ReleasedWheel, type ReleaseRequest } from './release';
import { type PublishOptions, type Transfer, transfer } from './transfers';

export async function publish(
  store: Store,
  request: ReleaseRequest,
  options: PublishOptions,
): Promise<Release | undefined> {
  const draft = draftOf(store, request);
  const recorded = await readRelease(store, draft.id);
  if (recorded) return complete(store, recorded, options);

  // A name is owned for ever, so a refusal that can be foreseen needs no record, and leaves nothing behind.
  const { refusal, warnings } = await preview(store, draft.wheels);
  if (refusal) return { ...draft, state: 'refused', reason: refusal };

  if (!(await transfer(transfersOf(store, request), options))) return undefined;
  const pending = warnings.length > 0 ? { ...draft, warnings } : draft;
  return complete(store, await createRecord(store, channelKeys.release(draft.id), Release, pending), options);
}

/** As `publish`, for someone who waits: it never pauses, and throws unless every wheel ends up listed. */
export async function publishAll(
  store: Store,
  onProgress: PublishOptions['onProgress'],
  request: ReleaseRequest,
): Promise<Release> {
  const release = (await publish(store, request, { onProgress })) as Release;
  const [pruned] = release.state === 'done' ? await prunedAmong(store, release.wheels) : [];
  const refusal = pruned ? prunedName(pruned) : release.reason;
  if (refusal) throw new CodedError('refused', refusal);
  return release;
}

/** Takes a recorded release as far as it can go. Undefined if it paused. */
export async function complete(store: Store, release: Release, options: PublishOptions): Promise<Release | undefined> {
  if (release.state === 'refused') return release;
  const isPending = release.state === 'pending';
  const reason = isPending ? await claimNames(store, release.wheels) : undefined;
  if (reason) return settle(store, release, { state: 'refused', reason });

  const listed = await addToProjects(store, release);
  let folder: string | undefined;
  if (isPending && release.datedFolder && listed.length > 0) {
    folder = await writeDatedFolder(store, release, listed, options);
    if (folder === undefined) return undefined;
  }
  const done = await settle(store, release, { state: 'done', folder });
  await announce(store, done);
  return done;
}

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

function transfersOf(store: Store, request: ReleaseRequest): Transfer[] {
  const targets = request.wheels.flatMap((released): Omit<Transfer, 'from'>[] => {
    const { wheel, metadata } = locateWheel(store, released);
    return [
      { to: wheel, headers: HEADERS.wheel },
      { to: metadata, headers: HEADERS.text },
    ];
  });
  const fixtures = locateFixtures(store, request);
  if (fixtures) {
    targets.push(
      { to: fixtures.archive, headers: HEADERS.archive },
      { to: fixtures.manifest, headers: HEADERS.manifest },
    );
  }
  return targets.map(({ to, headers }) => ({
    from: request.locate({ sha256: to.sha256, size: to.size }),
    to,
    headers,
  }));
}

/** Puts the wheels in their projects' records and pages, and gives those that have no tombstone. */
async function addToProjects(store: Store, release: Release): Promise<ReleasedWheel[]> {
  const groups = byProject(release.wheels);
  const indexes = [...new Set(groups.map(({ index }) => index))];
  const variants = indexes.flatMap((index) => index ?? []);
  await mapConcurrently(variants, REQUESTS, (index) => store.create(channelKeys.index(index), '', HEADERS.text));
  const listed = await mapConcurrently(groups, REQUESTS, async (group) => {
    const project = await changeProject(store, group, (current) => withRelease(current, release, group.wheels));
    return group.wheels.filter((wheel) => findEntry(project, wheel)?.prunedAt === undefined);
  });
  await mapConcurrently(indexes, REQUESTS, (index) => {
    const projects = groups.filter((group) => group.index === index).map(({ project }) => project);
    return addToRootPage(store, index, projects);
  });
  return listed.flat();
}

function settle(store: Store, release: Release, end: Pick<Release, 'state' | 'reason' | 'folder'>): Promise<Release> {
  return updateRecord(store, channelKeys.release(release.id), Release, (current = release) =>
    current.state === 'pending' ? { ...current, ...end } : current,
  );
}
