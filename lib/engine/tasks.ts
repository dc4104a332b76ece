// Turns a job into the task that a runner is given.

import { memberOf } from '../base/collections';
import type { Digest } from '../base/digest';
import { CodedError, codeOf } from '../base/errors';
import { resolveSettings, restoreTemplate } from '../config/expressions/settings';
import type { RunValues } from '../config/pipeline';
import { sourcesOf } from '../plan/select';
import type { ReadBlob } from '../records/layout';
import { chosenPackages, mixPackages, type Pins, readLock } from '../records/lock';
import type { PinOrder } from '../records/plan';
import type { JobProgress } from '../records/progress';
import type { Prepared } from '../records/result';
import type { JobTask, PrepareTask } from '../records/task';
import { parsePythonTag, parseTags, parseWheelFilename, wheelsAmong } from '../wheels/names';
import type { WheelInfo } from '../wheels/wheel-info';
import type { UnkeyedTask } from './cache/build-key';
import { keysOf } from './cache/keys';
import type { Reuse } from './cache/reuse';
import { rightsOf } from './rights';
import { stampOf } from './stamps';
import type { JobState, RunState } from './state';

export async function prepareTask({ graph, prepare }: RunState, reuse: Reuse): Promise<PrepareTask> {
  const run = { ...graph.facts, env: graph.envOfPrepare };
  return { ...graph.prepare, run, attempt: prepare.nextAttempt, checkouts: await reuse.checkouts() };
}

/** What the needs of a job have handed over, by their ids. */
type Handovers = (id: string) => JobProgress['handover'];

/** The task of a job whose needs have ended. Throws a `CodedError` if an expression cannot be resolved. */
export async function jobTask(
  state: RunState,
  current: JobState,
  readBlob: ReadBlob,
  {
    handovers = (id) => handoverOf(state.get(id)),
    durations = [],
  }: { handovers?: Handovers; durations?: Digest[] } = {},
): Promise<JobTask> {
  const { graph, prepared } = state;
  const { job, ordinal, machine } = current;
  if (!prepared) throw new CodedError('bad-record', `Run ${state.plan.id} has no record of its sources.`);
  const template = restoreTemplate(recorded(graph.settings, job.name), job.cell);
  const settings = await resolveSettings({ ...job, template }, runValues(state, prepared, readBlob));
  const image = settings.image && (job.image ?? recorded(prepared.images, settings.image));
  const pins = job.pins && (await pinsOf(job.pins, readBlob));
  // These two count the tests of the whole suite.
  const lifted = pins?.tests || job.args?.length ? { minPassed: undefined, maxSkipped: undefined } : {};
  const needs = job.needs.flatMap((id) => {
    const handover = handovers(id);
    return handover ? [{ job: state.get(id).job, ...handover }] : [];
  });
  const given = needs.flatMap(({ outputs }) => wheelsAmong(outputs.wheels));
  const python = settings.python ?? (image ? undefined : pythonOn(current, prepared, given));
  const task: UnkeyedTask = {
    run: graph.facts,
    ordinal,
    id: job.id,
    machine,
    timeoutSeconds: job.timeoutSeconds,
    attempt: current.nextAttempt,
    kind: job.kind,
    index: job.index,
    settings: { ...settings, image, python, ...lifted },
    matrix: job.matrix,
    gpu: state.usesGpu(current),
    secrets: job.secrets,
    registries: graph.prepare.registries,
    awsCredentials: job.awsCredentials,
    source: job.source,
    sources: Object.fromEntries(sourcesOf(job).map((name) => [name, recorded(prepared.sources, name)])),
    wheels: needs.flatMap(({ job, outputs }) =>
      wheelsAmong(outputs.wheels).map((wheel) => ({ ...wheel, job: job.id, module: job.module })),
    ),
    fixtures: needs.flatMap(({ job, outputs: { fixture } }) =>
      fixture ? [{ ...fixture, job: job.id, name: job.name }] : [],
    ),
    otherProjects: job.wheel?.otherProjects,
    stamp: job.kind === 'wheel' ? stampOf(state, current) : undefined,
    rights: rightsOf(state),
    pins,
    shard: job.shard && { number: job.shard.number, count: job.shard.count, durations },
    args: job.args,
  };
  return { ...task, keys: keysOf(task, { job, prepared, imageTag: settings.image, needs }) };
}

/**
 * The task of a job as if the needs that have not ended had passed and made nothing. Its build key is the true one.
 * Undefined if its settings, or theirs, wait for a result.
 */
export async function foreseenTask(
  state: RunState,
  current: JobState,
  readBlob: ReadBlob,
): Promise<JobTask | undefined> {
  const foreseen = new Map<string, JobProgress['handover']>();
  const handovers: Handovers = (id) => foreseen.get(id) ?? handoverOf(state.get(id));
  let task: JobTask | undefined;
  try {
    // A job comes after all that it needs.
    for (const one of state.upstreamOf([current]).sort((a, b) => a.ordinal - b.ordinal)) {
      if (one.settled) continue;
      task = await jobTask(state, one, readBlob, { handovers });
      foreseen.set(one.job.id, { outputs: { wheels: [], installed: [] }, keys: task.keys });
    }
  } catch (error) {
    if (codeOf(error) !== 'bad-expression') throw error;
    return undefined;
  }
  return task;
}

function handoverOf({ succeeded, progress }: JobState): JobProgress['handover'] {
  return succeeded ? progress.handover : undefined;
}

async function pinsOf({ lock, mix, tests, rounds }: PinOrder, readBlob: ReadBlob): Promise<Pins> {
  const [own, other] = await Promise.all([lock, mix?.lock].map((blob) => blob && readLock(readBlob, blob)));
  const packages = own && (other && mix ? mixPackages(own, other, mix.packages) : chosenPackages(own));
  return { packages: packages ?? [], tests, rounds };
}

/**
 * Batch's image has another Python than CodeBuild's machines, so it could not install the wheels that they build. It
 * gets that of `prepare`, unless a test's wheels were all built for another, as they are on CodeBuild's Arm machines.
 */
function pythonOn({ machine, job }: JobState, { host }: Prepared, wheels: readonly WheelInfo[]): string | undefined {
  if (machine.backend !== 'batch') return undefined;
  const usual = /\d+\.\d+/.exec(host.python ?? '')?.[0];
  const abis = wheels.flatMap(({ filename }) => parseTags(parseWheelFilename(filename).tag).abis);
  const built = abis.flatMap((abi) => {
    const tag = parsePythonTag(abi);
    return tag?.interpreter === 'cp' && tag.flags === '' ? `${tag.major}.${tag.minor}` : [];
  });
  return job.kind !== 'test' || built.includes(usual ?? '') ? usual : (built[0] ?? usual);
}

function runValues(state: RunState, prepared: Prepared, readBlob: ReadBlob): RunValues {
  const { plan } = state;
  return {
    parameters: plan.parameters,
    execution: {
      PipelineExecutionId: plan.id,
      PipelineName: plan.pipeline,
      StartDateTime: plan.startedAt,
      Date: plan.startedAt.slice(0, 10),
      Channel: plan.graph.channel.name,
    },
    commits: Object.fromEntries(Object.entries(prepared.sources).map(([name, { commit }]) => [name, commit])),
    async readResult(jobId) {
      const blob = state.get(jobId).outputs?.result;
      return blob && readBlob(blob);
    },
  };
}

function recorded<T>(found: Record<string, T>, name: string): T {
  const value = memberOf(found, name);
  if (value === undefined) throw new CodedError('bad-record', `The run has no record of ${name}.`);
  return value;
}
