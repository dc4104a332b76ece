import { basename } from 'node:path';
import { mapConcurrently } from '../../base/collections';
import { InputError, suggest } from '../../base/errors';
import type { Store } from '../../store/store';
import { normalizeProject, parseFilename } from '../../wheels/names';
import { tryParseVersion } from '../../wheels/version';
import { migrate } from '../earlier/migrate';
import { channelKeys, type ProjectRef, REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { changeProject } from '../pages/write';
import { allReleases } from '../records/history';
import { allProjects, byProject, type Entry, isListed, matchesPin, readProject, revise } from '../records/project';
import type { Release } from '../records/release';

/** Yanks the targets, or unyanks them if `reason` is undefined. Nothing changes unless every target matches a wheel. */
export async function setYanked(
  store: Store,
  targets: readonly string[],
  index: string | undefined,
  reason: string | undefined,
): Promise<ListedWheel[]> {
  const matches = await mapConcurrently(targets, REQUESTS, (target) => findTarget(store, target.trim(), index));
  await migrate(store);
  const changed = await mapConcurrently(byProject(matches.flat()), REQUESTS, async (group) => {
    const names = new Set(group.wheels.map(({ filename }) => filename));
    const isTarget = (entry: Entry) => names.has(entry.filename) && isListed(entry);
    const mark = (entry: Entry) => (isTarget(entry) && entry.yanked !== reason ? { ...entry, yanked: reason } : entry);
    const record = await changeProject(
      store,
      group,
      (current) => current && revise(current, current.entries.map(mark)),
    );
    return record ? [{ ref: group, record, targets: record.entries.filter(isTarget) }] : [];
  });
  await updateOverview(store, changed.flat());
  return changed.flat().flatMap(({ ref, targets }) => targets.map((entry) => ({ ...entry, index: ref.index })));
}

async function findTarget(store: Store, target: string, index: string | undefined): Promise<ListedWheel[]> {
  const { project, field, value } = parseTarget(target);
  const wheels = await listWheels(store, { project, index });
  const found = wheels.filter((wheel) =>
    field === 'version' ? matchesPin(wheel.version, value) : wheel.filename === value,
  );
  if (found.length > 0) return found;
  const choices = new Set(wheels.map((wheel) => wheel[field]).reverse());
  throw new InputError(`${store.location} lists no ${target}. ${suggest(value, choices)}`);
}

function parseTarget(target: string): { project: string; field: 'filename' | 'version'; value: string } {
  if (/\.(whl|tar\.gz)$/.test(target)) {
    const filename = basename(target);
    return { project: parseFilename(filename).project, field: 'filename', value: filename };
  }
  const [, project, version] = /^([\w.-]+)\s*==\s*(\S+)$/.exec(target) ?? [];
  if (!project || !version || !tryParseVersion(version)) {
    throw new InputError(
      `"${target}" names no wheel. Give PROJECT==VERSION, such as demo==1.0, or a wheel's file name.`,
    );
  }
  return { project, field: 'version', value: version };
}

export type ListedWheel = Entry & { readonly index?: string };

/** What is left out matches everything. */
export interface ListFilter {
  readonly project?: string;
  readonly index?: string;
}

export async function listWheels(store: Store, filter: ListFilter): Promise<ListedWheel[]> {
  const perProject = await mapConcurrently(await findProjects(store, filter), REQUESTS, async (ref) =>
    ((await readProject(store, ref))?.entries ?? []).filter(isListed).map((entry) => ({ ...entry, index: ref.index })),
  );
  return perProject.flat();
}

export async function listReleases(store: Store, filter: ListFilter): Promise<Release[]> {
  const wanted = new Set((await findProjects(store, filter)).map(channelKeys.project));
  const releases = await allReleases(store);
  if (filter.project === undefined && filter.index === undefined) return releases;
  return releases.filter(({ wheels }) => wheels.some((wheel) => wanted.has(channelKeys.project(wheel))));
}

/** The projects that match the filter. A name that matches nothing is probably a typo, so it is an error. */
async function findProjects(store: Store, { project, index }: ListFilter): Promise<ProjectRef[]> {
  const all = await allProjects(store);
  const inIndex = all.filter((ref) => index === undefined || ref.index === index);
  if (index !== undefined && inIndex.length === 0) {
    const indexes = new Set(all.flatMap((ref) => ref.index ?? []));
    throw new InputError(`${store.location} has no index "${index}". ${suggest(index, indexes)}`);
  }
  if (project === undefined) return inIndex;
  const found = inIndex.filter((ref) => ref.project === normalizeProject(project));
  if (found.length === 0) {
    const projects = new Set(inIndex.map((ref) => ref.project));
    throw new InputError(`${store.location} has no project "${project}". ${suggest(project, projects)}`);
  }
  return found;
}
