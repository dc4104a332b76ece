// What a run's channel already holds of a wheel job. Most builds never give the same bytes twice, and a file name never
// gets new bytes, so a published wheel has to stand in for any new one of its name that was built from the same inputs.

import { remembered } from '../../base/collections';
import type { Channel } from '../../channel/channel';
import { placed } from '../../channel/layout';
import type { Entry } from '../../channel/records/project';
import type { Release, ReleasedWheel } from '../../channel/records/release';
import type { JobNode } from '../../records/plan';
import type { JobTask } from '../../records/task';
import type { StoredFile } from '../../store/store';
import { isSdist, wheelsAmong, withPlainTag } from '../../wheels/names';
import { isStampedBefore, isStampedBetween, type Stamp, withoutStamp } from '../../wheels/version';
import { WheelInfo } from '../../wheels/wheel-info';
import { buildKeyOf } from './build-key';

const RELEASES_READ = 30;

export class PublishedBuilds {
  /** The files that installers choose among, by index and project. Every cell of a matrix asks for the same. */
  private readonly installable = new Map<string, Promise<Entry[]>>();
  private readonly releases = new Map<string, Promise<Release | undefined>>();

  constructor(private readonly channel: Channel) {}

  /** The job's wheels, if the channel surely has all that it would make. */
  async whole(job: JobNode, task: JobTask): Promise<WheelInfo[] | undefined> {
    let wheels = await this.channel.findBuild(task.keys.build);
    // Under a looser key, the channel may hold a wheel of another version, so only a build can tell.
    if (!wheels && !task.keys.looseBuild) {
      const former = await this.underFormerKeys(task);
      wheels = former && !this.isDoubtful(former, job, task) ? former : undefined;
    }
    // Whether an sdist is wanted changes no wheel, so it is in no build key.
    const wanted = task.settings.sdist ? wheels?.some(isSdist) && wheels : wheels && wheelsAmong(wheels);
    return wanted ? wanted.map((wheel) => WheelInfo.parse(wheel)) : undefined;
  }

  /** The same wheels, but for each whose name the channel has from the same inputs: that is the published one. */
  async inPlaceOf(wheels: readonly WheelInfo[], task: JobTask): Promise<WheelInfo[]> {
    const { keys } = task;
    const own = [keys.build, keys.looseBuild ?? []]
      .flat()
      .flatMap((build) => [build, ...wheels.map((wheel) => buildKeyOf({ ...keys, build }, wheel, false))]);
    const builds = await Promise.all([...own.map((key) => this.channel.findBuild(key)), this.underFormerKeys(task)]);
    const published = builds.flatMap((build) => build ?? []);
    return wheels.map((wheel) => {
      const other = published.find(({ filename }) => withPlainTag(filename) === withPlainTag(wheel.filename));
      return other && other.sha256 !== wheel.sha256 ? WheelInfo.parse(other) : wheel;
    });
  }

  /**
   * No key holds the stamp's time, so a wheel may be found with an older stamp than it would get now. That will not do
   * if its name is taken, or if its files were changed and changed back: installers would keep the wheel from in between.
   */
  async needNewStamp(wheels: readonly WheelInfo[], task: JobTask): Promise<boolean> {
    const { stamp, index } = task;
    if (!stamp) return false;
    const now = { mode: stamp.mode, time: new Date(stamp.time * 1000) };
    for (const wheel of wheelsAmong(wheels).filter(({ filename }) => isStampedBefore(filename, now))) {
      if (await this.isOvertaken(wheel, task, now)) return true;
      if (await this.channel.refusal({ ...wheel, index })) return true;
    }
    return false;
  }

  /** Where the channel keeps these wheels and their METADATA, if it has them. */
  filesOf(wheels: readonly WheelInfo[], { index }: JobNode): StoredFile[] {
    return wheels.flatMap((wheel) => Object.values(this.channel.locate(placed(wheel, index))));
  }

  /** The wheel from in between may have had other tags, as when an edit made it need a newer glibc. */
  private async isOvertaken({ project, filename }: WheelInfo, { id, index }: JobTask, now: Stamp): Promise<boolean> {
    const all = await remembered(this.installable, `${index}/${project}`, () =>
      this.channel.installable({ project, index }),
    );
    const between = wheelsAmong(all).filter((other) => isStampedBetween(filename, other.filename, now));
    if (between.some((other) => withoutStamp(other.filename, now.mode) === withoutStamp(filename, now.mode)))
      return true;
    const names = new Set(between.map((other) => other.filename));
    for (const release of [...new Set(between.map((other) => other.release))].slice(-RELEASES_READ)) {
      const { wheels = [] } = (await remembered(this.releases, release, () => this.channel.release(release))) ?? {};
      if (wheels.some((other) => other.job === id && other.index === index && names.has(other.filename))) return true;
    }
    return false;
  }

  private async underFormerKeys({ keys }: JobTask): Promise<ReleasedWheel[] | undefined> {
    const builds = await Promise.all([...new Set(keys.formerBuilds)].map((key) => this.channel.findBuild(key)));
    return builds.find((build) => build !== undefined);
  }

  /**
   * The first release recorded a build under one key even if an optional test had withheld some of its wheels, and its
   * key did not tell the processor of a fleet. In doubt the job runs, which costs time and no more: see `inPlaceOf`.
   */
  private isDoubtful(wheels: readonly ReleasedWheel[], { wheel }: JobNode, { machine }: JobTask): boolean {
    const passed = new Set(wheels.flatMap(({ testedBy }) => testedBy));
    const mayLackSome = wheel?.optionalTests.some((id) => !passed.has(id)) ?? false;
    const processors = wheels.flatMap(({ filename }) => /_(x86_64|aarch64)\.whl$/.exec(filename)?.[1] ?? []);
    const { architecture } = machine;
    return mayLackSome || (architecture !== undefined && processors.length > 0 && !processors.includes(architecture));
  }
}
