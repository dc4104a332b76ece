// A job with no image can read the files of the machine. Those that its `env` hands to pip or uv decide what is
// installed, so `prepare` hashes them and the cache key holds the hashes.
import { type Job, type JobSettings, resolveEarly } from '../../config';

const FILE_VARIABLES = [
  'PIP_CONSTRAINT',
  'PIP_BUILD_CONSTRAINT',
  'PIP_REQUIREMENT',
  'PIP_CONFIG_FILE',
  'UV_CONSTRAINT',
  'UV_BUILD_CONSTRAINT',
  'UV_OVERRIDE',
  'UV_CONFIG_FILE',
];

/** A relative path is left out: it names a file of the job's source, which the key holds already. */
export function hostFilesIn({ image, env }: Pick<JobSettings, 'image' | 'env'>): string[] {
  if (image !== undefined) return [];
  const places = FILE_VARIABLES.flatMap((name) => (env[name] ? [env[name], ...env[name].split(/\s+/)] : []));
  return [...new Set(places.filter((place) => /^(\/|file:)/.test(place)))];
}

/** The files for `prepare` to hash. A path that waits for the result of another job is not among them. */
export function hostFilesOf(jobs: readonly Job[], parameters: Readonly<Record<string, string>>): string[] {
  const files = jobs.flatMap((job) => {
    const { image, env = {} } = job.template.description;
    const known = FILE_VARIABLES.map((name) => [name, resolveEarly(env[name] ?? '', job, parameters) ?? '']);
    return hostFilesIn({ image, env: Object.fromEntries(known) });
  });
  return [...new Set(files)];
}
