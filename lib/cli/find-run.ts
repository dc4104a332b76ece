import { Argument } from 'commander';
import { suggest } from '../base/diagnostics';
import { InputError } from '../base/errors';
import { matchingJobs } from '../run/select';
import type { JobSummary, RunSummary } from '../run/summary';
import type { Host } from './hosts/host';

export const runArgument = (): Argument => new Argument('[run]', "a run's id").default('latest');

export async function findRun(host: Host, wanted: string): Promise<RunSummary> {
  if (wanted === 'latest') {
    const latest = await latestRun(host);
    if (latest) return latest;
    throw new InputError(
      `There are no runs in ${host.name}. Start one, or choose another --store or --stack.`,
      'no-such-run',
    );
  }
  const summary = /^[\w-]{1,80}$/.test(wanted) ? await host.summary(wanted) : undefined;
  if (summary) return summary;
  const recent = (await host.runs(5)).map(({ id }) => id);
  throw new InputError(`There is no run "${wanted}" in ${host.name}. ${suggest(wanted, recent)}`, 'no-such-run');
}

/** The probes of a bisection do not count. */
async function latestRun(host: Host): Promise<RunSummary | undefined> {
  for (let limit = 1; ; limit *= 8) {
    const runs = await host.runs(limit);
    const latest = runs.find(({ probe }) => !probe);
    if (latest || runs.length < limit) return latest;
  }
}

/** The jobs that any of the globs names, or all of them if there is none. */
export function findJobs({ jobs }: RunSummary, globs: readonly string[] | undefined): JobSummary[] {
  const chosen = new Set(globs?.flatMap((glob) => matchingJobs(jobs, glob)) ?? jobs);
  return jobs.filter((job) => chosen.has(job));
}
