import { withNeeds } from '../base/collections';
import { InputError, suggest } from '../base/errors';
import { matchesWildcard } from '../base/globs';
import type { Job } from '../config/pipeline';

/** The jobs whose id or name matches one of the globs, with all that they need, in their order. */
export function selectJobs(jobs: readonly Job[], globs: readonly string[] | undefined): readonly Job[] {
  if (globs === undefined) return jobs;
  if (globs.length === 0) throw new InputError('"only" is empty, so nothing would run. Name a job, or leave it out.');
  const goals = globs.flatMap((glob) => matchingJobs(jobs, glob));
  return closure(jobs, goals);
}

/** The matching wheel jobs and all that they need. No wheel is left without one of its tests, nor a test without a need. */
export function selectWheels(jobs: readonly Job[], globs: string | readonly string[] | undefined): readonly Job[] {
  if (globs === undefined) return jobs;
  const wheels = jobs.filter(({ kind }) => kind === 'wheel');
  const goals = [globs].flat().flatMap((glob) => matchingJobs(wheels, glob).map(({ id }) => id));
  if (goals.length === 0) throw new InputError('"wheels" is empty. Name a wheel job, or leave it out.');
  const tied = new Map(jobs.map(({ id, needs }) => [id, [...needs]]));
  const isWheel = new Set(wheels.map(({ id }) => id));
  for (const { id, needs } of jobs.filter(({ kind }) => kind === 'test')) {
    for (const wheel of needs.filter((need) => isWheel.has(need))) tied.get(wheel)?.push(id);
  }
  const chosen = withNeeds(goals, (id) => tied.get(id) ?? []);
  return jobs.filter(({ id }) => chosen.has(id));
}

/** The jobs of a `from` run. It builds no wheel, so it leaves out the fixtures that only wheel jobs need. */
export function withoutBuilds(jobs: readonly Job[]): Job[] {
  const needed = new Set(jobs.flatMap(({ needs }) => needs));
  const goals = jobs.filter(({ id, kind }) => kind === 'wheel' || !needed.has(id));
  return closure(jobs.map(asStandIn), goals);
}

/** A job as a `from` run has it: a wheel job only fetches its published wheels, and so needs no other job. */
export function asStandIn(job: Job): Job {
  return job.kind === 'wheel' ? { ...job, needs: [] } : job;
}

function closure(jobs: readonly Job[], goals: readonly Job[]): Job[] {
  const needs = new Map(jobs.map((job) => [job.id, job.needs]));
  const chosen = withNeeds(
    goals.map(({ id }) => id),
    (id) => needs.get(id) ?? [],
  );
  return jobs.filter(({ id }) => chosen.has(id));
}

/** The jobs whose id or name matches the glob. Throws if there are none. */
export function matchingJobs<Named extends Pick<Job, 'id' | 'name'>>(jobs: readonly Named[], glob: string): Named[] {
  const matching = jobs.filter(({ id, name }) => matchesWildcard(glob, id) || matchesWildcard(glob, name));
  if (matching.length > 0) return matching;
  const known = new Set(jobs.flatMap(({ id, name }) => [name, id]));
  throw new InputError(`No job matches "${glob}". ${suggest(glob, known)}`);
}

type SourceUser = Pick<Job, 'source' | 'extraSources' | 'readsCommits'>;

export function sourcesOf({ source, extraSources }: SourceUser): readonly string[] {
  return source === undefined ? extraSources : [source, ...extraSources];
}

export function sourcesUsedBy(jobs: readonly SourceUser[]): Set<string> {
  return new Set(jobs.flatMap((job) => [...sourcesOf(job), ...job.readsCommits]));
}
