// A job's cache key is a hash of all that can change its result. A pass is stored under it, and is also listed under
// its outline key. That is the same key with only the outline of each source: the names and modes of its files, which
// of them are empty, and the targets of its links. A listed pass counts if the files that it opened are unchanged.

import { SETTING_RULES } from '../../config/job-keys';
import { hostFilesIn } from '../../plan/compile';
import type { Keys } from '../../records/result';
import {
  buildKey,
  bySortedId,
  formerBuildKeys,
  hashOf,
  lacksGpu,
  looseBuildKey,
  type Needed,
  named,
  type Surroundings,
  type UnkeyedTask,
} from './build-key';

/** Raise this when the runner changes what a job does, so that older passes stop counting. It is in no build key. */
const RUNNER_FORMAT = 3;

/** The inputs that bear only on what is done to a wheel once it has been compiled. */
const FINISHING = ['stamp', ...SETTING_RULES.flatMap(([key, { use }]) => (use === 'finish' ? key : []))];

export function keysOf(task: UnkeyedTask, surroundings: Surroundings): Keys {
  const keys = { ...plainKeysOf(task, surroundings), outline: outlineKeysOf(task, surroundings) };
  if (!task.pins || task.pins.tests) return keys;
  const unpinned = { ...task, pins: undefined };
  const { cache, compile } = plainKeysOf(unpinned, surroundings);
  return { ...keys, unpinned: { cache, compile, outline: outlineKeysOf(unpinned, surroundings) } };
}

function outlineKeysOf(task: UnkeyedTask, surroundings: Surroundings): Keys['outline'] {
  const sources = Object.entries(task.sources);
  if (!sources.some(([, { listing }]) => listing)) return undefined;
  const outlines = sources.map(([name, one]) => [name, { ...one, identity: one.listing?.outline ?? one.identity }]);
  const { cache, compile } = plainKeysOf({ ...task, sources: Object.fromEntries(outlines) }, surroundings);
  return { cache, compile };
}

function plainKeysOf(task: UnkeyedTask, surroundings: Surroundings): Keys {
  const needs = bySortedId(surroundings.needs);
  const own = ownInputs(task, surroundings);
  const inputs = hashEach({ ...own, ...named('output of', needs, (need) => outputOf(task, need)) });
  const keys = { inputs, cache: hashOf(inputs), build: buildKey(task, surroundings) };
  if (task.kind === 'test') return keys;

  // A needed wheel counts as it was compiled too, since its stamp differs between two channels.
  const compiledNeeds = named('output of', needs, (need) => outputOf(task, need, need.outputs.compiled?.wheels));
  // An sdist that the job's own command made is kept with the compiled wheels, but only if one is wanted.
  const finishing = task.settings.command === undefined ? FINISHING : FINISHING.filter((name) => name !== 'sdist');
  const compiling = Object.entries({ ...own, ...compiledNeeds }).filter(([name]) => !finishing.includes(name));
  return {
    ...keys,
    compile: task.kind === 'wheel' ? hashOf(['compiled', Object.fromEntries(compiling)]) : undefined,
    looseBuild: looseBuildKey(task, surroundings),
    formerBuilds: formerBuildKeys(task, surroundings),
  };
}

/** All that can change the job's result, but for what it needs. `gpu-wheels plan` shows these names to the user. */
function ownInputs(task: UnkeyedTask, { job, prepared }: Surroundings): Record<string, unknown> {
  const { host, secretVersions } = prepared;
  const { machine, settings, gpu } = task;
  const onHost = settings.image === undefined;
  const files = hostFilesIn(settings).map((path) => [path, host.files?.[path]]);
  return {
    job: [task.kind, job.sortedId, task.source, task.matrix, task.awsCredentials, task.index],
    ...settings,
    stamp: task.stamp?.mode,
    runner: RUNNER_FORMAT,
    lock: task.pins,
    shard: task.shard,
    arguments: task.args,
    compute: [machine.name, machine.architecture, host.platform, gpu, gpu && [machine.gpus, host.gpu, host.gpuCount]],
    '--cpu': lacksGpu(task),
    // A container is given the machine's driver along with its GPUs, and a job with no image can always load it.
    driver: gpu || onHost ? host.driver : undefined,
    'index URLs': host.indexUrls,
    "the stack's env": task.run.fixedEnv,
    ...named('host', { ...host.packageVariables, ...(onHost && { Python: host.python, ...host.toolchain }) }),
    ...named('file', Object.fromEntries(files)),
    ...named('source', task.sources, ({ identity }) => identity),
    ...named('secret', task.secrets, (name) => [name, secretVersions[name]]),
  };
}

function outputOf(
  task: UnkeyedTask,
  { job, outputs }: Needed,
  compiled?: readonly { readonly filename: string; readonly sha256: string }[],
): unknown {
  const wheels = task.wheels.filter((wheel) => wheel.job === job.id);
  const fixture = task.fixtures.find((fixture) => fixture.job === job.id);
  return [
    outputs.result?.sha256,
    (compiled ?? wheels).map(({ filename, sha256 }) => [filename, sha256]),
    wheels[0]?.module,
    // A job reports its manifest, and what is unpacked is the archive.
    fixture && [fixture.manifest.sha256, fixture.archive.sha256],
  ];
}

function hashEach(inputs: Record<string, unknown>): Record<string, string> {
  const present = Object.entries(inputs).filter(([, value]) => value !== undefined);
  return Object.fromEntries(present.map(([name, value]) => [name, hashOf(value).slice(0, 32)]));
}

/** The names of the inputs that differ between two runs of a job. */
export function changedInputs(before: Record<string, string>, now: Record<string, string>): string[] {
  // Another runner may name and hash every input in another way.
  if (before.runner !== now.runner) return ['runner'];
  return Object.keys({ ...before, ...now }).filter((name) => before[name] !== now[name]);
}
