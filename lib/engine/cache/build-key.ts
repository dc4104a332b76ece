// A channel records each wheel under a build key, by which a later run knows that it need not build that wheel again.
// Channels are kept for years, so the key is a stored format. It holds only what the user chose and what can change the
// wheel's bytes: the image as written and not its digest, and the kind of stamp and not its time.

import { sha256 } from '../../base/hash';
import { defaultOf, SETTING_RULES } from '../../config/job-keys';
import type { JobNode } from '../../records/plan';
import type { Keys, Outputs, Prepared } from '../../records/result';
import { isWayOut, type JobTask } from '../../records/task';

const PLATFORMS = { x86_64: 'linux-x64', aarch64: 'linux-arm64' };

/** Where the job runs, as Node names it. On AWS that need not be what `prepare` ran on. */
export function platformOf({ machine }: UnkeyedTask, hostPlatform: string): string {
  return machine.architecture ? PLATFORMS[machine.architecture] : hostPlatform;
}

/** A new mirror, proxy or certificate is no reason to build a published wheel again. */
function stackVariables({ run }: UnkeyedTask): Record<string, string> {
  return Object.fromEntries(Object.entries(run.fixedEnv ?? {}).filter(([name]) => !isWayOut(name)));
}

/** The settings that can change a wheel's bytes, less those that have their default. */
function chosenSettings({ settings, kind }: UnkeyedTask): Record<string, unknown> {
  const chosen = SETTING_RULES.filter(([key, { changesBytes }]) => {
    const value = settings[key];
    const isEmpty = value === undefined || (Array.isArray(value) && value.length === 0);
    return changesBytes && !isEmpty && JSON.stringify(value) !== JSON.stringify(defaultOf(key, kind));
  });
  return Object.fromEntries(chosen.map(([key]) => [key, settings[key]]));
}

/** A member that is undefined is left out of the key. */
export function buildInputs(task: UnkeyedTask, surroundings: Surroundings): Record<string, unknown> {
  return {
    job: `${task.kind} ${surroundings.job.sortedId}`,
    platform: platformOf(task, surroundings.prepared.host.platform),
    'host Python': hostPythonOf(task, surroundings),
    'without a GPU': lacksGpu(task) || undefined,
    'working source': task.source,
    index: task.index,
    stamp: task.stamp?.mode,
    ...named('matrix', task.matrix),
    ...named('source', task.sources, ({ identity }) => identity),
    ...named('need', bySortedId(surroundings.needs), ({ keys }) => keys?.build),
    ...named('setting', { ...chosenSettings(task), image: surroundings.imageTag }),
    ...named('variable of the stack', stackVariables(task)),
  };
}

export function buildKey(task: UnkeyedTask, surroundings: Surroundings): string {
  return hashOf(buildInputs(task, surroundings));
}

/**
 * The key under which a release records a wheel. Whoever finds wheels under the job's own build key takes them for all
 * that the job makes. So if some were withheld, each of the others is recorded under a key of its own.
 */
export function buildKeyOf({ build }: Keys, { filename }: { readonly filename: string }, isWhole: boolean): string {
  return isWhole ? build : sha256(`${build} ${filename}`);
}

export type UnkeyedTask = Omit<JobTask, 'keys'>;

/** What can change a job's result and is not in its task. */
export interface Surroundings {
  readonly job: Pick<JobNode, 'sortedId'>;
  readonly prepared: Pick<Prepared, 'host' | 'secretVersions'>;
  /** The image as written, before it was pinned. */
  readonly imageTag?: string;
  /** The needed jobs that succeeded. One for which a release's wheels stand in has no keys. */
  readonly needs: readonly Needed[];
}

export interface Needed {
  readonly job: Pick<JobNode, 'id' | 'sortedId'>;
  readonly keys?: Keys;
  readonly outputs: Outputs;
}

export function bySortedId(needs: readonly Needed[]): Record<string, Needed> {
  return Object.fromEntries(needs.map((need) => [need.job.sortedId, need]));
}

/** A job that was meant to have a GPU, and runs without one. */
export function lacksGpu({ machine, gpu }: UnkeyedTask): boolean {
  return machine.gpus !== undefined && !gpu;
}

/** The minor version of the machine's Python, for a job that has no image to take one from. */
function hostPythonOf({ settings }: UnkeyedTask, { prepared }: Surroundings): string | undefined {
  return settings.image ? undefined : prepared.host.python?.match(/\d+\.\d+/)?.[0];
}

/**
 * The SHA-256 of a value as JSON with sorted keys, so that the order in which a file lists them counts for nothing.
 * Channels store build keys that were made with it, so it must never change.
 */
export function hashOf(value: unknown): string {
  const text = JSON.stringify(value, (_, member: unknown) =>
    typeof member === 'object' && member !== null && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member,
  );
  return sha256(text);
}

/** One member for each item, with a name such as `source core`. */
export function named<T>(
  kind: string,
  items: Readonly<Record<string, T>> = {},
  pick: (item: T, name: string) => unknown = (item) => item,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(items).map(([name, item]) => [`${kind} ${name}`, pick(item, name)]));
}

// The build key as earlier releases made it. Channels hold wheels under such keys, so nothing here may change.

const SETTINGS = [
  'image',
  'keepEntrypoint',
  'shmSize',
  'python',
  'setup',
  'install',
  'command',
  'env',
  'gpus',
  'gpuDevices',
  'hyperparameters',
  'profiler',
  'artifacts',
  'cacheDirs',
  'module',
  'project',
  'isolation',
  'framework',
  'extras',
  'results',
] as const;

/** That key held settings that change no byte. The job may have gained the commonest of them since it published. */
const EARLIER_SETTINGS = [{}, { artifacts: [] }, { artifacts: [], cacheDirs: [] }];

/** Undefined for a job that the first release could not have run, or that needs such a job. */
export function formerBuildKeys(task: UnkeyedTask, surroundings: Surroundings): string[] | undefined {
  const { job, needs, prepared, imageTag } = surroundings;
  const usesNewSetting = Object.keys(chosenSettings(task)).some((key) => !SETTINGS.some((known) => known === key));
  const hasVariables = Object.keys(stackVariables(task)).length > 0;
  if (usesNewSetting || hasVariables || needs.some(({ keys }) => !keys?.formerBuilds)) return undefined;
  const { machine, settings } = task;
  return EARLIER_SETTINGS.map((earlier, variant) =>
    hashOf({
      job: [task.kind, job.sortedId, task.source, task.matrix, task.awsCredentials, task.index],
      ...Object.fromEntries(SETTINGS.map((key) => [key, settings[key]])),
      ...earlier,
      image: imageTag,
      stamp: task.stamp?.mode,
      // A local run took every fleet for a machine with no GPU.
      '--cpu': lacksGpu(task) && machine.size !== undefined,
      abi: [prepared.host.platform, machine.name.startsWith('arm-'), hostPythonOf(task, surroundings)],
      ...named('source', task.sources, ({ identity, formerIdentity }) => formerIdentity ?? identity),
      ...named('need', bySortedId(needs), ({ keys }) => keys?.formerBuilds?.[variant]),
    }),
  );
}

/** Today's build key, but from the identities that earlier releases gave the sources. Undefined if that is the same. */
export function looseBuildKey(task: UnkeyedTask, surroundings: Surroundings): string | undefined {
  const key = hashOf({
    ...buildInputs(task, surroundings),
    ...named('source', task.sources, ({ identity, formerIdentity }) => formerIdentity ?? identity),
    ...named('need', bySortedId(surroundings.needs), ({ keys }) => keys?.looseBuild ?? keys?.build),
  });
  return key === buildKey(task, surroundings) ? undefined : key;
}
