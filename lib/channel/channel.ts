import type { Store, StoredFile } from '../store/store';
import { normalizeProject } from '../wheels';
import { findBuild, findRelease, readRelease } from './history';
import { type IndexedWheel, locateFixtures, locateWheel } from './layout';
import { preview } from './names';
import { isInstallable, readProject } from './project';
import { type PruneOptions, type PruneReport, prune } from './prune';
import { complete, publish } from './publish';
import type { Release, ReleasedWheel, ReleaseRequest } from './release';
import type { PublishOptions } from './transfers';

/**
 * A static pip index in a store, which any number of processes may write at once. Whatever is interrupted leaves no
 * dead link, and is completed by running it again. docs/channels.md gives the stored format.
 */
export class Channel {
  constructor(readonly store: Store) {}

  /** Lists all the wheels of a release, or none: a clash gives the state `refused`. Undefined: paused, call again. */
  publish(request: ReleaseRequest, options: PublishOptions = {}): Promise<Release | undefined> {
    return publish(this.store, request, options);
  }

  /** Completes a release that was recorded, and never starts one: an id with no record gives undefined. */
  async finish(releaseId: string): Promise<Release | undefined> {
    const release = await readRelease(this.store, releaseId);
    return release && complete(this.store, release, {});
  }

  /** Why a wheel could not be published: other bytes own its name, or the name was pruned. */
  async refusal(wheel: IndexedWheel): Promise<string | undefined> {
    return (await preview(this.store, [wheel])).refusal;
  }

  /** The highest version that is neither yanked nor pruned. */
  async newestVersion(project: string, index?: string): Promise<string | undefined> {
    const record = await readProject(this.store, { index, project: normalizeProject(project) });
    return record?.entries.findLast(isInstallable)?.version;
  }

  /** All the wheels that a job published under this key; undefined if there are none, or if any was pruned. */
  findBuild(buildKey: string): Promise<ReleasedWheel[] | undefined> {
    return findBuild(this.store, buildKey);
  }

  /** A release that is done and whole, by `latest`, a date (the newest of that day) or its id; else an InputError. */
  findRelease(wanted: string): Promise<Release> {
    return findRelease(this.store, wanted);
  }

  locate(wheel: IndexedWheel): { wheel: StoredFile; metadata: StoredFile } {
    return locateWheel(this.store, wheel);
  }

  locateFixtures(release: Release): { archive: StoredFile; manifest: StoredFile } | undefined {
    return locateFixtures(this.store, release);
  }

  prune(options: PruneOptions): Promise<PruneReport> {
    return prune(this.store, options);
  }
}
