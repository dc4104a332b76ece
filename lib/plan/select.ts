import { InputError, suggest } from '../base/errors';
import { matchesWildcard } from '../base/globs';
import type { Job } from '../config/pipeline';

/** The jobs whose id or name matches one of the globs, with all that they need, in their order. */
export function selectJobs(jobs: readonly Job[], globs: readonly string[] | undefined): readonly Job[] {
  if (globs === undefined) return jobs;
  if (globs.length === 0) throw new InputError('"only" is empty, so nothing would run. Name a job, or leave it out.');
  const goals = globs.flatMap((glob) => matchingJobs(jobs, glob));
  return withNeeds(jobs, goals);
}

/** The jobs of a `from` run. It builds no wheel, so it leaves out the fixtures that only wheel jobs need. */
export function withoutBuilds(jobs: readonly Job[]): Job[] {
  const needed = new Set(jobs.flatMap(({ needs }) => needs));
  const goals = jobs.filter(({ id, kind }) => kind === 'wheel' || !needed.has(id));
  return withNeeds(jobs.map(asStandIn), goals);
}

/** A job as a `from` run has it: a wheel job only fetches its published wheels, and so needs no other job. */
export function asStandIn(job: Job): Job {
  return job.kind === 'wheel' ? { ...job, needs: [] } : job;
}

function withNeeds(jobs: readonly Job[], goals: readonly Job[]): Job[] {
  const chosen = new Set(goals.map(({ id }) => id));
  for (const job of jobs.toReversed()) {
    if (chosen.has(job.id)) for (const need of job.needs) chosen.add(need);
  }
  return jobs.filter(({ id }) => chosen.has(id));
}

/** The jobs whose id or name matches the glob. Throws if there are none. */
export function matchingJobs<Named extends Pick<Job, 'id' | 'name'>>(jobs: readonly Named[], glob: string): Named[] {
  const matching = jobs.filter(({ id, name }) => matchesWildcard(glob, id) || matchesWildcard(glob, name));
  if (matching.length > 0) return matching;
  const known = new Set(jobs.flatMap(({ id, name }) => [name, id]));
  throw new InputError(`No job matches "${glob}". ${suggest(glob, known)}`);
}
