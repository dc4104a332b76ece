import { Channel } from '../../channel';
import type { RecentRelease } from '../../channel/records/history';
import type { RunContext } from '../context';
import type { RunPlan } from '../records';
import type { Baseline } from './records';

/** How many releases back a baseline is looked for, and a plot reaches. */
const RELEASES_READ = 30;

/** The figures in the newest releases of a run's channel. They are read once, and only if some job asks. */
export class PastFigures {
  private byJob?: Promise<Map<string, Baseline[]>>;

  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
  ) {}

  /** Newest first. */
  async of(jobId: string): Promise<Baseline[]> {
    this.byJob ??= this.read();
    return (await this.byJob).get(jobId) ?? [];
  }

  private async read(): Promise<Map<string, Baseline[]>> {
    const { deployment, channel, pipeline, from, id } = this.plan;
    const location = deployment.untrusted ? undefined : deployment.channels[channel]?.location;
    if (location === undefined) return new Map();
    // Published wheels are not to blame for being slower than those that came after them.
    const upTo = from?.name.startsWith(`${channel}@`) ? from.name.slice(channel.length + 1) : undefined;
    const releases = await new Channel(this.context.openStore(location)).recentReleases(RELEASES_READ, upTo);
    const own = releases.filter(({ provenance }) => provenance?.pipeline === pipeline && provenance.runId !== id);
    const jobs = new Set(
      own.flatMap(({ provenance }) => provenance?.tests.filter(({ figures }) => figures).map(({ job }) => job) ?? []),
    );
    return new Map([...jobs].map((job) => [job, figuresOf(job, own)]));
  }
}

/**
 * A wheel may have been yanked for being wrong, and so too fast. The release that brought it therefore counts only if no
 * other does, and never if the job tested nothing else. A yank of a wheel that a release merely kept says nothing of it.
 */
function figuresOf(job: string, newestFirst: readonly RecentRelease[]): Baseline[] {
  const sound: Baseline[] = [];
  const suspect: Baseline[] = [];
  const seen = new Set<string>();
  let isSuspect = false;
  for (const { id: release, provenance, wheels, yanked } of newestFirst.toReversed()) {
    const tested = wheels.filter(({ testedBy }) => testedBy.includes(job));
    const brought = tested.filter(({ sha256 }) => !seen.has(sha256));
    for (const { sha256 } of brought) seen.add(sha256);
    if (brought.length > 0) isSuspect = brought.some((wheel) => yanked.includes(wheel));
    const figures = provenance?.tests.find((test) => test.job === job)?.figures;
    const isWithdrawn = tested.length > 0 && tested.every((wheel) => yanked.includes(wheel));
    if (figures && !isWithdrawn)
      (isSuspect ? suspect : sound).unshift({ ...figures, release, runId: provenance.runId });
  }
  const kindsOfHardware = new Set(sound.map(({ hardware }) => hardware));
  return [...sound, ...suspect.filter(({ hardware }) => !kindsOfHardware.has(hardware))];
}
