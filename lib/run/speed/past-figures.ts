import { Channel } from '../../channel';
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
    const byJob = new Map<string, Baseline[]>();
    const location = deployment.untrusted ? undefined : deployment.channels[channel]?.location;
    if (location === undefined) return byJob;
    // Published wheels are not to blame for being slower than those that came after them.
    const upTo = from?.name.slice(from.name.indexOf('@') + 1);
    const releases = await new Channel(this.context.openStore(location)).recentReleases(RELEASES_READ, upTo);
    for (const { id: release, provenance } of releases) {
      if (provenance?.pipeline !== pipeline || provenance.runId === id) continue;
      for (const { job, figures } of provenance.tests) {
        if (figures) byJob.set(job, [...(byJob.get(job) ?? []), { ...figures, release, runId: provenance.runId }]);
      }
    }
    return byJob;
  }
}
