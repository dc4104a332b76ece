// Turns a job into the task that a runner is given.
import { CodedError } from '../base/errors';
import { resolveImage, resolveSettings } from '../config/expressions/settings';
import type { Job, RunValues, Source } from '../config/pipeline';
import { pinsOf } from '../plan/replay';
import type { Blob, JobTask, Prepared, PrepareTask } from '../records/run';
import { normalizeProject } from '../wheels/names';
import { hostFilesOf, keysOf } from './cache/keys';
import { rightsOf } from './rights';
import { stampOf } from './stamps';
import { type AnyJob, type JobState, type RunState, sourcesOf, sourcesUsedBy } from './state';

export function prepareTask(state: RunState): PrepareTask {
  const { plan, pipeline } = state;
  const jobs = state.jobs.map(({ job }) => job).filter((job) => !(plan.from && job.kind === 'wheel'));
  const used = sourcesUsedBy(jobs);
  const kept = new Map(Object.entries(plan.replay?.snapshots ?? {}).filter(([name]) => used.has(name)));
  const sources = [...pipeline.sources].filter(([name]) => used.has(name) && !kept.has(name));
  const unpinned = jobs.filter(({ id }) => !plan.replay?.jobs[id]?.image);
  const secrets = new Map(
    jobs.flatMap((job) => Object.entries(secretsOf(state, job))).map((pair) => [`${pair}`, pair]),
  );
  return {
    ...taskBase(state.prepare),
    kind: 'prepare',
    sources: Object.fromEntries(sources.map(([name, source]) => [name, locateSource(state, name, source)])),
    ownRefs: Object.fromEntries(
      sources.flatMap(([name, source]) => (source.kind === 'git' && source.ref ? [[name, source.ref]] : [])),
    ),
    snapshots: plan.replay && Object.fromEntries(kept),
    images: [...new Set(unpinned.flatMap((job) => resolveImage(job, plan.parameters) ?? []))],
    registries: Object.fromEntries(pipeline.registries),
    secrets: [...secrets.values()].map(([variable, name]) => ({ name, variable })),
    wheels: plan.from?.wheels ?? [],
    hostFiles: hostFilesOf(jobs, plan.parameters),
  };
}

/** `needs` are the needed jobs that succeeded. Throws a `CodedError` if an expression cannot be resolved. */
export async function jobTask(
  state: RunState,
  current: JobState,
  needs: readonly JobState[],
  prepared: Prepared,
  readBlob: (blob: Blob) => Promise<Buffer>,
): Promise<JobTask> {
  const { job } = current;
  const settings = await resolveSettings(job, runValues(state, prepared, readBlob));
  const sources = Object.fromEntries(sourcesOf(job).map((name) => [name, pinned(prepared.sources, name)]));
  const image = settings.image && (state.plan.replay?.jobs[job.id]?.image ?? pinned(prepared.images, settings.image));
  const python = settings.python ?? (image ? undefined : pythonOn(current, prepared));
  const pins = await pinsOf(state.plan, job.id, readBlob);
  // These two count the tests of the whole suite.
  const lifted = pins?.tests && { minPassed: undefined, maxSkipped: undefined };
  const task: Omit<JobTask, 'keys'> = {
    ...taskBase(current),
    kind: job.kind,
    index: job.index,
    settings: { ...settings, image, python, ...lifted },
    matrix: job.matrix,
    gpu: state.usesGpu(current),
    secrets: secretsOf(state, job),
    registries: Object.fromEntries(state.pipeline.registries),
    awsCredentials: job.awsCredentials,
    source: job.source,
    sources,
    wheels: needs.flatMap(({ job, outputs }) =>
      (outputs?.wheels ?? []).map((wheel) => ({ ...wheel, job: job.id, module: job.module })),
    ),
    fixtures: needs.flatMap(({ job, outputs }) =>
      outputs?.fixture ? [{ ...outputs.fixture, job: job.id, name: job.name }] : [],
    ),
    otherProjects: job.kind === 'wheel' ? otherProjects(state, job) : undefined,
    stamp: job.kind === 'wheel' ? stampOf(state, job) : undefined,
    rights: rightsOf(state),
    pins,
  };
  const keys = keysOf(task, {
    job,
    prepared,
    imageTag: settings.image,
    needs: needs.map(({ job, progress: { handover } }) => ({ job, keys: handover?.keys, result: handover })),
  });
  return { ...task, keys };
}

function otherProjects({ pipeline }: RunState, job: Job): string[] {
  const others = pipeline.jobs.filter(({ name, project }) => name !== job.name || project !== job.project);
  return [...new Set(others.flatMap(({ project }) => (project === undefined ? [] : normalizeProject(project))))];
}

/** Batch's runner has another Python than CodeBuild's machines, so it could not install the wheels that they build. */
function pythonOn({ machine }: JobState, { host }: Prepared): string | undefined {
  return machine.backend === 'batch' ? /\d+\.\d+/.exec(host.python ?? '')?.[0] : undefined;
}

function taskBase({ ordinal, job, machine, nextAttempt }: JobState<AnyJob>) {
  return { ordinal, id: job.id, machine, timeoutSeconds: job.timeoutSeconds, attempt: nextAttempt };
}

function runValues(state: RunState, prepared: Prepared, readBlob: (blob: Blob) => Promise<Buffer>): RunValues {
  const { plan } = state;
  return {
    parameters: plan.parameters,
    execution: {
      PipelineExecutionId: plan.id,
      PipelineName: plan.pipeline,
      StartDateTime: plan.startedAt,
      Date: plan.startedAt.slice(0, 10),
      Channel: plan.channel,
    },
    commits: Object.fromEntries(Object.entries(prepared.sources).map(([name, { commit }]) => [name, commit])),
    async readResult(jobId) {
      const blob = state.get(jobId).outputs?.result;
      return blob && readBlob(blob);
    },
  };
}

function locateSource({ plan }: RunState, name: string, source: Source): Source {
  if (source.kind === 'path') return { ...source, path: pinned(plan.deployment.pathSources, name) };
  if (source.kind === 'sdist') return source;
  const url = new Map(Object.entries(plan.deployment.pathSources)).get(name) ?? source.url;
  return { ...source, url, ref: new Map(Object.entries(plan.refs)).get(name) ?? source.ref };
}

function secretsOf({ plan }: RunState, job: Job): Record<string, string> {
  return plan.deployment.untrusted ? {} : job.secrets;
}

function pinned<T>(found: Record<string, T>, name: string): T {
  const value = Object.hasOwn(found, name) ? found[name] : undefined;
  if (value === undefined) throw new CodedError('bad-record', `The run has no record of ${name}.`);
  return value;
}
