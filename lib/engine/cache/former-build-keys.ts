// The build key as earlier releases made it. Channels hold wheels under such keys, so nothing here may change.
import {
  buildInputs,
  buildKey,
  bySortedId,
  chosenSettings,
  hashOf,
  hostPythonOf,
  lacksGpu,
  named,
  type Surroundings,
  type UnkeyedTask,
} from '../../engine/cache/build-key';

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
  if (usesNewSetting || needs.some(({ keys }) => !keys?.formerBuilds)) return undefined;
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
