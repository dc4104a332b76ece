import { sha256 } from '../../base/hash';
import type { JobTask, Prepared } from '../records';

/** Raise this when the runner changes what a job does, so that older passes stop counting. */
const RUNNER_FORMAT = 1;

export type UnkeyedTask = Omit<JobTask, 'keys'>;

/** What can change a job's result and is not in its task. */
export interface Surroundings {
  readonly prepared: Pick<Prepared, 'host' | 'secretVersions'>;
  readonly sortedId: string;
  /** The image as written, before it was pinned. */
  readonly imageTag?: string;
  readonly index?: string;
  /** A GPU job that `--cpu` runs without one. */
  readonly withoutGpu: boolean;
  /** By sorted id; `result` is the hash of its `$RESULT_FILE`. */
  readonly needs: Record<string, { readonly id: string; readonly buildKey?: string; readonly result?: string }>;
}

/**
 * The `cache` key covers all that can change the job's result. The `build` key covers only what its author chose, and
 * leaves out what moves by itself (digests, index URLs, secret versions, the bytes of other builds): a wheel that is
 * published under one build key is never built again, since new bytes could not have its file name.
 */
export function keysOf(task: UnkeyedTask, surroundings: Surroundings): JobTask['keys'] {
  const { prepared, needs } = surroundings;
  const { host, secretVersions } = prepared;
  const { image, ...settings } = task.settings;
  const hostPython = image ? undefined : host.python;

  const chosen = {
    job: [task.kind, surroundings.sortedId, task.source, task.matrix, task.awsCredentials, surroundings.index],
    ...settings,
    stamp: task.stamp?.mode,
    '--cpu': surroundings.withoutGpu,
    ...named('source', task.sources, ({ identity }) => identity),
  };
  const inputs = hashEach({
    ...chosen,
    runner: RUNNER_FORMAT,
    image,
    'host Python': hostPython,
    compute: [task.compute, host.platform, task.gpu, task.gpu ? host.gpu : undefined],
    'index URLs': host.indexUrls,
    ...named('secret', task.secrets, (name) => [name, secretVersions[name]]),
    ...named('output of', needs, ({ id, result }) => [
      result,
      task.wheels.filter(({ job }) => job === id).map((wheel) => [wheel.filename, wheel.sha256, wheel.module]),
      task.fixtures.find(({ job }) => job === id)?.manifest.sha256,
    ]),
  });
  const build = {
    ...chosen,
    image: surroundings.imageTag,
    abi: [host.platform, task.compute.startsWith('arm-'), hostPython?.match(/\d+\.\d+/)?.[0]],
    ...named('need', needs, ({ buildKey }) => buildKey),
  };
  return { inputs, cache: sha256(canonical(inputs)), build: sha256(canonical(build)) };
}

/** The names of the inputs that differ between two runs of a job. */
export function changedInputs(before: Record<string, string>, now: Record<string, string>): string[] {
  return Object.keys({ ...before, ...now }).filter((name) => before[name] !== now[name]);
}

function named<T>(
  kind: string,
  items: Record<string, T>,
  pick: (item: T, name: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(items).map(([name, item]) => [`${kind} ${name}`, pick(item, name)]));
}

function hashEach(inputs: Record<string, unknown>): Record<string, string> {
  const present = Object.entries(inputs).filter(([, value]) => value !== undefined);
  return Object.fromEntries(present.map(([name, value]) => [name, sha256(canonical(value)).slice(0, 32)]));
}

/** JSON with sorted keys, so that the order in which a file lists them counts for nothing. */
function canonical(value: unknown): string {
  return JSON.stringify(value, (_, member: unknown) =>
    typeof member === 'object' && member !== null && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member,
  );
}
