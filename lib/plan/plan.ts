import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { InputError, suggest } from '../base/errors';
import { sha256 } from '../base/hash';
import { compactTime } from '../base/text';
import { refProblem } from '../config/formats';
import { bindParameters } from '../config/parameters';
import type { Job, Pipeline } from '../config/pipeline';
import { moveTogether } from '../config/sources';
import { parsePipeline } from '../config/validate';
import { parseRunInput, type RunInput } from '../records/input';
import { type RunContext, workKeys } from '../records/layout';
import { type Choices, type Deployment, REPOSITORY, RunPlan } from '../records/plan';
import { createRecord, updateRecord } from '../store/records';
import { compile, obstacleOf } from './compile';
import { findPublished, requireInstaller } from './from';
import { planReplay } from './replay';
import { compileProvisional, type Described, readDescribed } from './repository';
import { channelOf, checkTrust, findPlan, lastSequence, markStarted, readPlan, recordTrust } from './runs';
import { matchingJobs, selectJobs, selectWheels, withoutBuilds } from './select';
import { findPartitions } from './shards';

export interface RunRequest {
  readonly runId: string;
  readonly deployment: Deployment;
  readonly input: unknown;
}

const TriggerClaim = z.object({ runId: z.string() });

/** Sorts by time, and suits a folder, an execution and a release alike: `20260131-020000-9f3c1a`. */
export function newRunId(now: Date): string {
  return `${compactTime(now.toISOString())}-${randomBytes(3).toString('hex')}`;
}

/** Checks the input and creates the run. Gives undefined if another run has already answered the same trigger. */
export async function plan(context: RunContext, request: RunRequest): Promise<RunPlan | undefined> {
  const { work } = context;
  const { runId } = request;
  if (!/^[\w-]{1,80}$/.test(runId)) {
    throw new InputError(`"${runId}" cannot name a run. Use up to 80 letters, digits, "-" and "_".`);
  }
  const { triggerId } = parseRunInput(request.input);
  const earlier = await findPlan(work, runId);
  const draft = earlier ?? (await draftPlan(context, request));
  await recordTrust(context, request.deployment);
  if (triggerId !== undefined) {
    const claim = await createRecord(work, workKeys.trigger(sha256(triggerId)), TriggerClaim, { runId });
    if (claim.runId !== runId) return undefined;
  }
  const created = earlier ?? (await createRecord(work, workKeys.plan(runId), RunPlan, draft));
  await markStarted(work, created);
  return created;
}

/** A run's sequence number is its start in milliseconds, unless a clock that was ahead has used a higher one. */
async function numbered(context: RunContext, draft: RunPlan): Promise<RunPlan> {
  const channel = draft.graph.unpublished ? undefined : channelOf(context, draft);
  const [ofRuns, ofReleases = 0] = await Promise.all([lastSequence(context.work), channel?.highestRank()]);
  return { ...draft, sequence: Math.max(Date.parse(draft.startedAt), ofRuns + 1, ofReleases + 1) };
}

/** The plan that a request would get. Writes nothing. */
export async function draftPlan(context: RunContext, request: RunRequest): Promise<RunPlan> {
  const { deployment } = request;
  const input = parseRunInput(request.input);
  await checkTrust(context, deployment);
  const run = { id: request.runId, startedAt: new Date(input.scheduledTime ?? context.now()).toISOString(), input };
  const { limits } = deployment;
  checkRefs(input.refs ?? {});
  const publish = willPublish(input, deployment);
  if (publish && input.channel !== undefined) checkChannel(input.channel, Object.keys(deployment.channels));
  const compiled = limits
    ? await compileProvisional(context, { ...run, publish, deployment: { ...deployment, limits } })
    : await compileRun(context, parsePipeline(deployment.description, 'the pipeline'), { ...run, deployment });
  return numbered(context, { ...compiled, seal: randomBytes(32).toString('hex') });
}

/**
 * Replaces a provisional plan, once its lanes have ended, with that of the description which it has read. If that
 * cannot be run, the plan gets no jobs, and a `fault` that says why.
 */
export async function completePlan(context: RunContext, runId: string): Promise<RunPlan> {
  const { work } = context;
  const { provisional, ...first } = await readPlan(work, runId);
  const { deployment } = first.request;
  const { limits } = deployment;
  if (!provisional || !limits) return first;
  const whole = await readDescribed(work, runId, { ...deployment, limits })
    .then((described) => (described ? compileDescribed(context, first, described) : first))
    .catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      const heading = { ...first.graph.heading, description: { file: limits.file } };
      return { ...first, graph: { ...first.graph, heading, fault: error.message } };
    });
  return updateRecord(work, workKeys.plan(runId), RunPlan, (stored) =>
    stored?.provisional ? whole : (stored ?? whole),
  );
}

async function compileDescribed(context: RunContext, first: RunPlan, described: Described): Promise<RunPlan> {
  const { id, startedAt, seal, sequence = 0, request } = first;
  const { pipeline, repository } = described;
  const input = parseRunInput(request.input);
  // A probe is given the refs of a later commit, whose description may have more sources.
  const refs = Object.entries(input.refs ?? {}).filter(([name]) => !input.replay || pipeline.sources.has(name));
  const run = { id, startedAt, deployment: request.deployment, input: { ...input, refs: Object.fromEntries(refs) } };
  const whole = await compileRun(context, pipeline, { ...run, repository });

  // Whatever was recorded for the repository's own sources, they are at the commit that the description came from.
  const own = [REPOSITORY, ...Object.keys(repository.parts)];
  const pinned = Object.hasOwn(request.refs, REPOSITORY) ? own.map((name) => [name, repository.snapshot.commit]) : [];
  const further = Object.entries(whole.request.refs).filter(([name]) => !own.includes(name));
  const channel = whole.graph.unpublished ? undefined : channelOf(context, whole);
  return {
    ...whole,
    request: { ...request, refs: Object.fromEntries([...further, ...pinned]) },
    seal,
    sequence: Math.max(sequence, ((await channel?.highestRank()) ?? 0) + 1),
  };
}

/** Looks up what the input names, and compiles the description. */
async function compileRun(
  context: RunContext,
  pipeline: Pipeline,
  run: Pick<Choices, 'id' | 'startedAt' | 'deployment' | 'repository'> & { readonly input: RunInput },
): Promise<Omit<RunPlan, 'seal'>> {
  const { deployment, input } = run;
  const only = input.only === undefined ? undefined : [input.only].flat();
  checkGitSources(pipeline, Object.keys(input.refs ?? {}));
  const from = input.from === undefined ? undefined : await findPublished(context, deployment, pipeline, input.from);

  const ofWheels = selectWheels(pipeline.jobs, input.wheels);
  const jobs = selectJobs(from ? withoutBuilds(ofWheels) : ofWheels, only);
  if (from) requireInstaller(jobs, from.name);

  const channel = input.channel ?? from?.channel ?? pipeline.publish.channel;
  const publish = willPublish(input, deployment) && !run.repository?.unpublished;
  checkChannel(channel, publish ? Object.keys(deployment.channels) : [...pipeline.channels.keys()]);

  const given = Object.entries(input.parameters ?? {}).map(([name, value]) => [name, String(value)]);
  const parameters = bindParameters(pipeline, channel, Object.fromEntries(given));
  const replayed = input.replay && (await planReplay(context.work, input.replay, pipeline, jobs, parameters));
  return compile(pipeline, {
    ...run,
    parameters,
    refs: Object.assign(
      {},
      ...[from?.commits, replayed?.commits, input.refs].map((refs) => moveTogether(pipeline.sources, refs)),
    ),
    channel,
    publish,
    noCache: input.noCache ?? false,
    acceptSlowdown: input.acceptSlowdown,
    jobs: jobs.map(({ id }) => id),
    partitions: await findPartitions(context.work, pipeline, jobs),
    atDesk: deployment.testArgs && !input.replay?.probe ? testsAtDesk(jobs, only) : undefined,
    from,
    replay: replayed?.replay,
  });
}

function testsAtDesk(jobs: readonly Job[], only: readonly string[] = []): string[] {
  const tests = only.flatMap((glob) => matchingJobs(jobs, glob)).filter(({ kind }) => kind === 'test');
  if (tests.length > 0) return tests.map(({ id }) => id);
  throw new InputError(
    'What follows "--" is handed to the tests that --only names, and it names none. Add --only JOB.',
  );
}

function willPublish(input: RunInput, deployment: Deployment): boolean {
  const obstacle = obstacleOf(input, deployment);
  if (obstacle && input.publish) throw new InputError(`This run cannot publish: ${obstacle}. Leave "publish" out.`);
  return !obstacle && input.publish !== false;
}

function checkChannel(name: string, channels: readonly string[]): void {
  if (!channels.includes(name)) throw new InputError(`There is no channel "${name}". ${suggest(name, channels)}`);
}

function checkGitSources(pipeline: Pipeline, names: readonly string[]): void {
  const repositories = [...pipeline.sources].filter(([, { kind }]) => kind === 'git').map(([name]) => name);
  const name = names.find((one) => !repositories.includes(one));
  if (name === undefined) return;
  throw new InputError(`A ref was given for "${name}", which is not a git source. ${suggest(name, repositories)}`);
}

function checkRefs(refs: Record<string, string>): void {
  for (const [name, ref] of Object.entries(refs)) {
    const problem = refProblem(ref);
    if (problem) throw new InputError(`The ref of "${name}": ${problem}`);
  }
}
