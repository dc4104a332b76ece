import type { Pipeline } from '../config/pipeline';

/** The names of the secrets that a pipeline reads, by what they are for. */
export function namedSecrets(pipeline: Pipeline): Record<'git' | 'registry' | 'job', string[]> {
  return {
    git: [...pipeline.sources.values()].flatMap((source) => (source.kind === 'git' && source.secret) || []),
    registry: [...pipeline.registries.values()],
    job: pipeline.jobs.flatMap(({ secrets }) => Object.values(secrets)),
  };
}
