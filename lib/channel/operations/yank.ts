import { basename } from 'node:path';
import { mapConcurrently } from '../../base/concurrency';
import { suggest } from '../../base/diagnostics';
import { InputError } from '../../base/errors';
import type { Store } from '../../store/store';
import { parseWheelFilename } from '../../wheels';
import { tryParseVersion } from '../../wheels/version';
import { REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { changeProject } from '../pages/write';
import { byProject, type Entry, isListed, revise } from '../records/project';
import { matchesPin } from '../versions';
import { type ListedWheel, listWheels } from './list';

/** Yanks the targets, or unyanks them if `reason` is undefined. Nothing changes unless every target matches a wheel. */
export async function setYanked(
  store: Store,
  targets: readonly string[],
  index: string | undefined,
  reason: string | undefined,
): Promise<ListedWheel[]> {
  const matches = await mapConcurrently(targets, REQUESTS, (target) => findTarget(store, target.trim(), index));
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
  if (target.endsWith('.whl')) {
    const filename = basename(target);
    return { project: parseWheelFilename(filename).project, field: 'filename', value: filename };
  }
  const [, project, version] = /^([\w.-]+)\s*==\s*(\S+)$/.exec(target) ?? [];
  if (!project || !version || !tryParseVersion(version)) {
    throw new InputError(
      `"${target}" names no wheel. Give PROJECT==VERSION, such as demo==1.0, or a wheel's file name.`,
    );
  }
  return { project, field: 'version', value: version };
}
