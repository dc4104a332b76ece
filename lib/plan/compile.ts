// Turns a description, and what a run's input chose, into the graph. This is the one place that knows what it means for
// a run to be a replay, a probe, a `from` run or untrusted.

import { groupBy, memberOf, remembered } from '../base/collections';
import { sha256 } from '../base/hash';
import {
  cellTexts,
  resolveEarly,
  resolveImage,
  type StoredSettings,
  storedCell,
  storedSettings,
} from '../config/expressions/settings';
import type { JobSettings } from '../config/job-keys';
import { MAX_TIMEOUT_MINUTES } from '../config/limits';
import { machineOf, PREPARE } from '../config/machine';
import { type Job, MERGED_FIXTURES, type Pipeline } from '../config/pipeline';
import type { Source } from '../config/sources';
import type { RunInput } from '../records/input';
import {
  type Choices,
  type Deployment,
  type Graph,
  type JobNode,
  type PinOrder,
  REPOSITORY,
  type RunPlan,
} from '../records/plan';
import type { Snapshot } from '../records/result';
import type { Part } from '../records/task';
import { normalizeProject } from '../wheels/names';
import { standInFor } from './from';
import { pinOrderOf } from './replay';
import { asStandIn, sourcesUsedBy } from './select';
import { asShards } from './shards';

/** The plan of a run, but for its `sequence` and its `seal`. It reads nothing. */
export function compile(pipeline: Pipeline, choices: Choices): Omit<RunPlan, 'seal'> {
  const { id, startedAt, deployment, input, parameters, refs, from, replay, repository } = choices;
  const { host, accountId, secrets, untrusted, limits } = deployment;
  const chosen = new Set(choices.jobs);
  const jobs = pipeline.jobs.filter(({ id }) => chosen.has(id)).map((job) => (from ? asStandIn(job) : job));
  const nodeOf = nodeMaker(pipeline, choices, chosen);
  const obstacle = obstacleOf(input, deployment);
  const withheld = (input.publish !== false && repository?.unpublished) || 'the run was told not to publish';
  const probe = replay?.probe;
  const budgets = [deployment.maxGpuMinutes, pipeline.maxGpuMinutes, probe?.maxGpuMinutes].flatMap((one) => one ?? []);
  // A job's key holds its own variables. One that only the top level has could taint its pass unseen.
  const env = sharedEnvOf(repository ? { ...pipeline, env: {} } : pipeline, parameters);
  const graph: Graph = {
    facts: {
      id,
      pipeline: pipeline.name,
      startedAt,
      host,
      accountId,
      secrets,
      env,
      fixedEnv: deployment.env,
      release: from?.name,
      atDesk: choices.atDesk ? true : undefined,
    },
    prepare: prepareOf(pipeline, choices, from ? jobs.filter(({ kind }) => kind !== 'wheel') : jobs),
    // With a proxy and a certificate of its choice, a repository could read the git credentials that `prepare` sends.
    envOfPrepare: repository ? undefined : env,
    earlierAttempts: repository?.attempts,
    jobs: jobs.flatMap((job) => (isDivided(job, choices) ? asShards(nodeOf(job), job.shards, choices) : nodeOf(job))),
    settings: Object.fromEntries(
      [...new Map(jobs.map((job) => [job.name, job]))].map(([name, job]) => [name, settingsOf(job, choices)]),
    ),
    sources: Object.fromEntries(pipeline.sources),
    channel: channelFor(pipeline, choices),
    unpublished: obstacle ?? (choices.publish ? undefined : withheld),
    isPublishable: !obstacle,
    isCurrent: !replay,
    leavesFolders: !replay && !isDistrusted(choices),
    cacheDirs: choices.noCache ? 'none' : replay || untrusted ? 'any' : 'of-own-history',
    isWhole: input.only === undefined && input.wheels === undefined && !probe,
    cpuOnly: deployment.cpuOnly,
    maxGpuMinutes: budgets.length > 0 ? Math.min(...budgets) : undefined,
    heading: {
      probe: probe && { job: probe.job, tag: probe.tag },
      description: limits && repository && { file: limits.file, hash: sha256(pipeline.text) },
      warnings: [deployment, from, repository].flatMap((one) => one?.warnings ?? []),
    },
  };
  return { id, pipeline: pipeline.name, startedAt, parameters, graph, request: { deployment, input, refs } };
}

/** Whether the description may not publish, in a store that also serves descriptions which may. */
function isDistrusted({ repository, deployment }: Choices): boolean {
  return repository?.unpublished !== undefined && !deployment.untrusted;
}

/** The top-level `env`, and whatever else every job sets alike: an index that all of them use is their mirror. */
function sharedEnvOf({ env, jobs }: Pipeline, parameters: Choices['parameters']): Record<string, string> {
  const [first, ...others] = jobs.filter(({ id }) => id !== MERGED_FIXTURES);
  const valueIn = (job: Job, name: string): string | undefined => {
    const written = memberOf(job.template.description.env, name);
    return written && resolveEarly(written, job, parameters);
  };
  const alike = Object.keys(first?.template.description.env ?? {}).flatMap((name) => {
    const value = first && valueIn(first, name);
    return value && others.every((job) => valueIn(job, name) === value) ? [[name, value]] : [];
  });
  return { ...Object.fromEntries(alike), ...env };
}

/** Why a run with this input can never publish, whatever its sources turn out to be. */
export function obstacleOf(input: RunInput, { untrusted }: Deployment): string | undefined {
  if (untrusted) return 'this pipeline is untrusted';
  if (input.replay?.mix || input.replay?.probe) return 'it is a probe, which only looks for a cause';
  if (input.replay) return `it is a replay of run ${input.replay.run}, which only looks at the past`;
  if (input.only !== undefined) return '"only" leaves tests out';
  return input.from === undefined ? undefined : '"from" tests wheels that are already published';
}

/** A run at the desk can publish nothing, so it does without the clean install. */
function settingsOf({ kind, template }: Job, { atDesk }: Choices): StoredSettings {
  const description = { ...template.description, ...(atDesk && kind === 'wheel' && { checkInstall: false }) };
  return storedSettings({ ...template, description });
}

/** A job that runs only a few of its tests does so on one machine. */
function isDivided({ id, shards }: Job, { replay, atDesk }: Choices): boolean {
  return shards > 1 && replay?.probe?.job !== id && !atDesk?.includes(id);
}

function channelFor({ channels, publish }: Pipeline, { channel: name, deployment, from }: Choices): Graph['channel'] {
  const { stamp = 'none', prereleases = true } = channels.get(name) ?? {};
  return {
    name,
    ...(!deployment.untrusted && memberOf(deployment.channels, name)),
    stamp: stamp === 'none' ? undefined : stamp,
    prereleases,
    fixtures: publish.fixtures,
    datedFolders: publish.datedFolders,
    projects: deployment.limits?.projects,
    // Published wheels are not to blame for being slower than those that came after them.
    newestBaseline: from?.name.startsWith(`${name}@`) ? from.name.slice(name.length + 1) : undefined,
  };
}

function nodeMaker(pipeline: Pipeline, choices: Choices, chosen: ReadonlySet<string>): (job: Job) => JobNode {
  const { deployment, from, replay, noCache } = choices;
  const probe = replay?.probe;
  const neededBy = new Map<string, Job[]>();
  for (const job of pipeline.jobs) for (const id of job.needs) remembered(neededBy, id, () => []).push(job);
  const makers = [...new Map(pipeline.jobs.map((job) => [`${job.name} ${job.project}`, job])).values()];

  // No key holds a cell's siblings, with which it shares compiled code, and a build's key takes the word of the jobs that
  // it needs. Through either, a description that may not publish could taint a pass that the publishing branch reuses.
  const cells = groupBy(pipeline.jobs, ({ name }) => name);
  const mayBeTainted = ({ name, kind, template, needs }: Job): boolean =>
    isDistrusted(choices) &&
    kind !== 'test' &&
    (needs.length > 0 || (template.description.compilerCache !== false && cells.get(name)?.length !== 1));

  const wheelOf = (job: Job, pins: PinOrder | undefined): JobNode['wheel'] => {
    const users = neededBy.get(job.id) ?? [];
    const tests = users.filter(({ kind }) => kind === 'test');
    const others = makers.filter(({ name, project }) => name !== job.name || project !== job.project);
    return {
      // A channel keeps no result files, and its wheels were built with an image and packages of their own.
      takesPublished: !pins && !users.some(({ id, readsResults }) => chosen.has(id) && readsResults.includes(job.id)),
      hasAllItsTests: !probe && tests.every(({ id }) => chosen.has(id) && !choices.atDesk?.includes(id)),
      optionalTests: tests.flatMap(({ id, optional }) => (optional ? id : [])),
      otherProjects: [...new Set(others.flatMap(({ project }) => (project ? normalizeProject(project) : [])))],
    };
  };

  return (job) => {
    const { template, readsResults, compute, instanceType, spot, cache, cacheSeconds, maxSlowdown, shards, ...same } =
      job;
    const isProbed = probe?.job === job.id;
    const args = choices.atDesk?.includes(job.id) ? deployment.testArgs : undefined;
    const pins = replay && pinOrderOf(replay, job.id);
    const ownGate = maxSlowdown === undefined ? undefined : { maxSlowdown, accepted: choices.acceptSlowdown };
    return {
      ...same,
      needs: [...job.needs],
      readsCommits: [...job.readsCommits],
      extraSources: [...job.extraSources],
      timeoutSeconds: isDivided(job, choices)
        ? job.timeoutSeconds
        : Math.min(job.timeoutSeconds * shards, MAX_TIMEOUT_MINUTES * 60),
      args,
      secrets: secretsOf(job, deployment),
      machine: machineOf(job, deployment),
      cell: storedCell(template),
      allow: cellTexts(job, 'allow'),
      cache: {
        reads: cache && !noCache && !isProbed && !args,
        writes: cache && !args && !mayBeTainted(job),
        seconds: cacheSeconds,
      },
      image: replay?.jobs[job.id]?.image,
      pins,
      // A probe asks one question, which today's releases must not change.
      gate: probe || args ? (isProbed ? probe?.gate : undefined) : ownGate,
      isProduct: !neededBy.has(job.id) || undefined,
      standIn: from && job.kind === 'wheel' ? standInFor(job, pipeline, from) : undefined,
      wheel: job.kind === 'wheel' ? wheelOf(job, pins) : undefined,
    };
  };
}

/** `jobs` are those that may run. */
function prepareOf(pipeline: Pipeline, choices: Choices, jobs: readonly Job[]): Graph['prepare'] {
  const { deployment, parameters, from, replay, repository } = choices;
  const used = sourcesUsedBy(jobs);
  const kept = new Map(Object.entries(replay?.snapshots ?? {}).filter(([name]) => used.has(name)));
  const parts = new Map<string, Part & { of: Snapshot }>();
  if (repository) {
    // Every run has the commit of its description among its sources, so that its rights follow from that commit too.
    kept.set(REPOSITORY, repository.snapshot);
    for (const [name, part] of Object.entries(repository.parts).filter(([name]) => used.has(name))) {
      if (part.folder ?? part.paths) parts.set(name, { ...part, of: repository.snapshot });
      else kept.set(name, repository.snapshot);
    }
  }
  const sources = [...pipeline.sources].filter(([name]) => used.has(name) && !kept.has(name) && !parts.has(name));
  const unpinned = jobs.filter(({ id }) => !replay?.jobs[id]?.image);
  const secrets = jobs.flatMap((job) => Object.entries(secretsOf(job, deployment)));
  return {
    kind: 'prepare',
    ordinal: 0,
    id: PREPARE,
    machine: machineOf(PREPARE, deployment),
    timeoutSeconds: 60 * 60,
    sources: Object.fromEntries(sources.map(([name, source]) => [name, located(name, source, choices)])),
    ownRefs: Object.fromEntries(
      sources.flatMap(([name, source]) => (source.kind === 'git' && source.ref ? [[name, source.ref]] : [])),
    ),
    snapshots: (replay ?? repository) && Object.fromEntries(kept),
    parts: repository && Object.fromEntries(parts),
    // A replay leaves nothing behind, wherever its commits are.
    standing: replay ? 'skip' : choices.publish ? 'history' : 'tips',
    ignored: Object.values(deployment.channels).map(({ location }) => location),
    images: [...new Set(unpinned.flatMap((job) => resolveImage(job, parameters) ?? []))],
    registries: Object.fromEntries(pipeline.registries),
    secrets: [...new Map(secrets.map(([variable, name]) => [`${variable} ${name}`, { name, variable }])).values()],
    wheels: from?.wheels ?? [],
    // `prepare` holds the stack's git credentials, so a repository cannot name files for it to read.
    hostFiles: repository ? [] : hostFilesOf(jobs, parameters),
  };
}

function located(name: string, source: Source, { deployment, refs }: Choices): Source {
  const place = memberOf(deployment.pathSources, name);
  if (source.kind === 'sdist') return source;
  if (source.kind === 'path') return { ...source, path: place ?? source.path };
  return { ...source, url: place ?? source.url, ref: memberOf(refs, name) ?? source.ref };
}

function secretsOf({ secrets }: Job, { untrusted }: Deployment): Record<string, string> {
  return untrusted ? {} : secrets;
}

/** Through these variables, a job with no image has pip or uv read a file of the machine. */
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

/**
 * Those files decide what is installed, so `prepare` hashes them and the cache key holds the hashes. A relative path is
 * left out: it names a file of the job's source, which the key holds already.
 */
export function hostFilesIn({ image, env }: Pick<JobSettings, 'image' | 'env'>): string[] {
  if (image !== undefined) return [];
  const places = FILE_VARIABLES.flatMap((name) => (env[name] ? [env[name], ...env[name].split(/\s+/)] : []));
  return [...new Set(places.filter((place) => /^(\/|file:)/.test(place)))];
}

/** The files for `prepare` to hash. A path that waits for the result of another job is not among them. */
function hostFilesOf(jobs: readonly Job[], parameters: Readonly<Record<string, string>>): string[] {
  const files = jobs.flatMap((job) => {
    const { image, env = {} } = job.template.description;
    const known = FILE_VARIABLES.map((name) => [name, resolveEarly(env[name] ?? '', job, parameters) ?? '']);
    return hostFilesIn({ image, env: Object.fromEntries(known) });
  });
  return [...new Set(files)];
}
