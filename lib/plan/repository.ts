// A run whose description is in its repository is planned twice. The provisional plan is made from the stack alone: its
// only job is `prepare`, which takes the repository and reads the file. The whole plan is compiled from what it read.

import { memberOf } from '../base/collections';
import { CodedError, formatDiagnostic, InputError } from '../base/errors';
import { INSTANCE_TYPES } from '../config/instance-types';
import type { Pipeline } from '../config/pipeline';
import type { Replay, RunInput } from '../records/input';
import { type RunContext, workKeys } from '../records/layout';
import { type Choices, type Limits, REPOSITORY, type RunPlan } from '../records/plan';
import { Progress } from '../records/progress';
import { readBlob } from '../store/blobs';
import { readRecord } from '../store/records';
import type { Store } from '../store/store';
import { compile } from './compile';
import { findPublished } from './from';
import { isFurther, type LimitedDeployment, validateWithin } from './limits';
import { endedRun } from './replay';

interface Beginning extends Pick<Choices, 'id' | 'startedAt' | 'publish'> {
  readonly deployment: LimitedDeployment;
  readonly input: RunInput;
}

export async function compileProvisional(context: RunContext, run: Beginning): Promise<Omit<RunPlan, 'seal'>> {
  const { deployment, input } = run;
  const { limits } = deployment;
  const pipeline = withNoJobs(limits);
  const from = input.from === undefined ? undefined : await findRelease(context, deployment, pipeline, input.from);
  const ref =
    givenRef(limits, input.refs) ??
    (input.replay && (await replayedCommit(context.work, limits, input.replay))) ??
    from?.commits[REPOSITORY];
  const { graph, ...plan } = compile(pipeline, {
    ...run,
    // "latest" must mean the same release when the plan is made again.
    input: { ...input, ...(from && { from: from.name }) },
    parameters: {},
    refs: ref === undefined ? {} : { [REPOSITORY]: ref },
    channel: input.channel ?? pipeline.publish.channel,
    noCache: false,
    jobs: [],
    from: from && { name: from.name, wheels: [] },
    replay: input.replay && { ...input.replay, jobs: {}, snapshots: {} },
  });
  const { file, repository, publishBranches: branches, publishTags: tags } = limits;
  const prepare = {
    ...graph.prepare,
    sources: { [REPOSITORY]: { ...repository, ref: ref ?? repository.ref } },
    ownRefs: repository.ref === undefined ? undefined : { [REPOSITORY]: repository.ref },
    registries: {},
    description: { file, publishers: deployment.untrusted ? undefined : { branches, tags } },
  };
  return {
    ...plan,
    provisional: true,
    graph: { ...graph, prepare, fault: `The run ended before ${file} was read.` },
  };
}

function withNoJobs({ name, repository }: Limits): Pipeline {
  return {
    name,
    text: '',
    parameters: new Map(),
    sources: new Map([[REPOSITORY, repository]]),
    env: {},
    jobs: [],
    channels: new Map(),
    publish: { channel: 'nightly', fixtures: false, datedFolders: false },
    registries: new Map(),
    instanceTypes: INSTANCE_TYPES,
  };
}

/** Only the description knows the variants of a dated folder, so what is wrong with one is left to the whole plan. */
async function findRelease(...[context, deployment, pipeline, from]: Parameters<typeof findPublished>) {
  return findPublished(context, deployment, pipeline, from).catch((error: unknown) => {
    if (!(error instanceof InputError && from.startsWith('s3://'))) throw error;
    return { name: from, commits: {} as Record<string, string> };
  });
}

/** The description is not known yet, so the ref of any source that the stack does not list is that of the repository. */
function givenRef(limits: Limits, refs: RunInput['refs'] = {}): string | undefined {
  const own = Object.entries(refs).filter(([name]) => !isFurther(limits, name));
  if (new Set(own.map(([, ref]) => ref)).size <= 1) return own[0]?.[1];
  throw new InputError(
    `A run builds one commit of its repository, but ${own.map(([name]) => `"${name}"`).join(' and ')} were given ` +
      'different refs, and the stack lists none of them as a further source. Give one ref.',
  );
}

async function replayedCommit(work: Store, limits: Limits, { run, mix }: Replay): Promise<string> {
  const isMixed = mix?.changes.some(({ kind, name }) => kind === 'commit' && !isFurther(limits, name));
  const { id, sources } = await endedRun(work, mix && isMixed ? mix.run : run);
  const commit = memberOf(sources, REPOSITORY)?.commit;
  if (commit !== undefined) return commit;
  throw new InputError(`Run ${id} cannot be replayed, since it did not read ${limits.file} from the repository.`);
}

export interface Described {
  readonly pipeline: Pipeline;
  readonly repository: NonNullable<Choices['repository']>;
}

/**
 * The description that the `prepare` of a provisional plan has read. Undefined if that failed. Throws an `InputError`
 * if the file is missing, invalid or past a limit.
 */
export async function readDescribed(
  work: Store,
  runId: string,
  deployment: LimitedDeployment,
): Promise<Described | undefined> {
  const { limits } = deployment;
  const { jobs: [prepare] = [], lanes = [] } = (await readRecord(work, workKeys.progress(runId), Progress)) ?? {};
  if (lanes[0]?.state !== 'done') throw new CodedError('too-early', `Run ${runId} has not read ${limits.file} yet.`);
  const { sources, description } = prepare?.handover?.outputs.prepared ?? {};
  const snapshot = memberOf(sources, REPOSITORY);
  if (!prepare || !snapshot || !description) return undefined;
  const commit = snapshot.commit.slice(0, 12);
  if (!description.text) throw new InputError(`At commit ${commit}, ${description.problem}`);

  const { pipeline, diagnostics, parts } = validateWithin(`${await readBlob(work, description.text)}`, deployment);
  const lines = diagnostics
    .filter(({ severity }) => pipeline || severity === 'error')
    .map((diagnostic) => formatDiagnostic(limits.file, diagnostic));
  if (!pipeline) throw new InputError([`The pipeline file of commit ${commit} cannot be run.`, ...lines].join('\n'));
  const unpublished = description.mayPublish ? undefined : `the commit ${commit} ${notAmongPublishers(limits)}`;
  return { pipeline, repository: { snapshot, parts, attempts: prepare.claims.length, unpublished, warnings: lines } };
}

function notAmongPublishers({ repository, publishBranches, publishTags }: Limits): string {
  const branches = publishBranches ?? [repository.ref?.replace(/^refs\/heads\//, '') ?? 'the default branch'];
  const list = (patterns: readonly string[]): string => patterns.join(', ') || 'none';
  return `is within neither of the stack's limits "publishBranches" (${list(branches)}) and "publishTags" (${list(publishTags)})`;
}
