import { parseS3Location, type Store, type StoredFile } from '../store/store';
import type { WheelInfo } from '../wheels/wheel-info';
import * as layout from './layout';
import { type PruneOptions, type PruneReport, prune } from './operations/prune';
import * as publishing from './operations/publish';
import type { PublishOptions } from './operations/transfers';
import { type VerifyOptions, type VerifyReport, verify } from './operations/verify';
import { type ListedWheel, type ListFilter, listReleases, listWheels, setYanked } from './operations/yank';
import * as history from './records/history';
import { foreseeRefusal } from './records/names';
import { readNewest } from './records/order';
import {
  allEntries,
  allProjects,
  type Entry,
  isInstallable,
  isListed,
  readProject,
  type YankedWheel,
  yankedAmong,
} from './records/project';
import { type Release, type ReleasedWheel, type ReleaseRequest, rankOf } from './records/release';

/**
 * A static pip index in a store, which any number of processes may write at once. Whatever is interrupted leaves no
 * dead link, and is completed by running it again. docs/reference/channel-format.md gives the stored format.
 */
export class Channel {
  constructor(readonly store: Store) {}

  /**
   * Lists all the wheels of a release, or none: if a file name is taken, or installers would take older code for
   * newer, the release has the state `refused`. Gives undefined if it paused, and must then be called again.
   */
  publish(request: ReleaseRequest, options: PublishOptions = {}): Promise<Release | undefined> {
    return publishing.publish(this.store, request, options);
  }

  /** Checks wheel files and publishes them as one untested release. A refusal is thrown. */
  publishFiles(paths: readonly string[], options: publishing.PublishFilesOptions = {}): Promise<Release> {
    return publishing.publishFiles(this.store, paths, options);
  }

  /** Publishes here a release of `source`: the same bytes, with their test record. A refusal is thrown. */
  promote(source: Channel, wanted: string, options: publishing.PromoteOptions = {}): Promise<Release> {
    return publishing.promote(source.store, this.store, wanted, options);
  }

  /** Completes a release that was recorded, and never starts one: an id with no record gives undefined. */
  async finish(releaseId: string): Promise<Release | undefined> {
    const release = await history.readRelease(this.store, releaseId);
    return release && publishing.complete(this.store, release, {});
  }

  /** Why a wheel could not be published: other bytes own its name, or the name was pruned. */
  refusal(wheel: layout.IndexedWheel): Promise<string | undefined> {
    return foreseeRefusal(this.store, [wheel]);
  }

  /** The listed sdist of this name that holds the same files of the source, if there is one. */
  async sameSdist({ project, filename, sourceDigest }: WheelInfo): Promise<Entry | undefined> {
    const entries = (await readProject(this.store, { project }))?.entries ?? [];
    return entries.find(
      (entry) => entry.filename === filename && entry.sourceDigest === sourceDigest && isListed(entry),
    );
  }

  /** All the wheels that a job published under this key; undefined if there are none, or if any was pruned. */
  findBuild(buildKey: string): Promise<ReleasedWheel[] | undefined> {
    return history.findBuild(this.store, buildKey);
  }

  findBuildLock(buildKey: string): Promise<StoredFile | undefined> {
    return history.findBuildLock(this.store, buildKey);
  }

  /**
   * Finds a release by `latest`, a date (the newest of that day) or its id. Throws an InputError if there is none, or
   * if it is unfinished, refused or pruned.
   */
  findRelease(wanted: string): Promise<Release> {
    return history.findRelease(this.store, wanted);
  }

  /** As `findRelease`, but `latest` and a date pass over releases that hold a yanked wheel, and the warnings say so. */
  findUsableRelease(wanted: string): Promise<history.UsableRelease> {
    return history.findUsableRelease(this.store, wanted);
  }

  /** A release in any state. Undefined if its record is absent or damaged. */
  release(id: string): Promise<Release | undefined> {
    return history.unlessDamaged(history.readRelease(this.store, id));
  }

  /** The rank of the newest release, or 0. A run that starts now takes a higher sequence number than this. */
  async highestRank(): Promise<number> {
    const newest = await readNewest(this.store);
    return newest ? rankOf(newest) : 0;
  }

  /** Every file that these indexes have ever listed. */
  async everListed(indexes: readonly layout.IndexName[]): Promise<(Entry & layout.ProjectRef)[]> {
    const projects = await allProjects(this.store);
    return allEntries(
      this.store,
      projects.filter(({ index }) => indexes.includes(index)),
    );
  }

  /** Those of these wheels that are yanked, each with its reason. */
  yanked(wheels: readonly layout.IndexedWheel[]): Promise<YankedWheel[]> {
    return yankedAmong(this.store, wheels);
  }

  locate(wheel: layout.IndexedWheel): { wheel: StoredFile; metadata: StoredFile } {
    return layout.locateWheel(this.store, wheel);
  }

  locateFixtures(release: Release): { archive: StoredFile; manifest: StoredFile } | undefined {
    return layout.locateFixtures(this.store, release);
  }

  locateLocks(release: Release): Map<string, StoredFile> {
    return layout.locateLocks(this.store, release);
  }

  /** The newest releases that are done, newest first. With `upTo`, none after that release. */
  recentReleases(limit: number, upTo?: string): Promise<history.RecentRelease[]> {
    return history.recentReleases(this.store, limit, upTo);
  }

  /** An empty bucket is a channel from the start, whereas a directory or a prefix becomes one with its first publish. */
  async exists(): Promise<boolean> {
    const { store } = this;
    const holds = async (folder: string): Promise<boolean> => {
      for await (const _ of store.list(folder)) return true;
      return false;
    };
    if (await store.head(layout.channelKeys.latest)) return true;
    if ((await holds(layout.channelKeys.releases)) || (await holds(layout.channelKeys.files(undefined)))) return true;
    return parseS3Location(store.location)?.prefix === '' && !(await holds(''));
  }

  /** The wheels that the pages list, in version order. */
  list(filter: ListFilter = {}): Promise<ListedWheel[]> {
    return listWheels(this.store, filter);
  }

  /** The files of one project that installers choose among; none if the channel does not have it. */
  async installable(ref: layout.ProjectRef): Promise<Entry[]> {
    return (await readProject(this.store, ref))?.entries.filter(isInstallable) ?? [];
  }

  /** Newest first. */
  releases(filter: ListFilter = {}): Promise<Release[]> {
    return listReleases(this.store, filter);
  }

  /** Each target is a file name or `project==version`. Gives the wheels that they match. */
  yank(
    targets: readonly string[],
    { reason = '', index }: { reason?: string; index?: string } = {},
  ): Promise<ListedWheel[]> {
    return setYanked(this.store, targets, index, reason);
  }

  unyank(targets: readonly string[], { index }: { index?: string } = {}): Promise<ListedWheel[]> {
    return setYanked(this.store, targets, index, undefined);
  }

  verify(options: VerifyOptions = {}): Promise<VerifyReport> {
    return verify(this.store, options);
  }

  prune(options: PruneOptions): Promise<PruneReport> {
    return prune(this.store, options);
  }
}
