import { InputError, suggest } from '../base/errors';
import { variableName } from '../base/text';
import { Channel } from '../channel/channel';
import { readDatedFolder } from '../channel/operations/dated-folder';
import { asBuilt } from '../channel/records/release';
import type { Job, Pipeline } from '../config/pipeline';
import type { RunContext } from '../records/keys';
import type { Deployment, Prepared, PublishedFile, RunPlan } from '../records/run';
import { normalizeProject } from '../wheels/names';

/** What a `from` run tests. */
export interface Published {
  readonly name: string;
  readonly channel?: string;
  readonly wheels: PublishedFile[];
  /** For the git sources of the pipeline. */
  readonly commits: Record<string, string>;
  /** Says which newer releases were passed over, or which of these wheels are yanked. */
  readonly warnings?: string[];
}

export async function findPublished(
  context: RunContext,
  deployment: Deployment,
  pipeline: Pipeline,
  from: string,
): Promise<Published> {
  const found = from.startsWith('s3://')
    ? await findInFolder(context, pipeline, from)
    : await findInChannel(context, deployment, from);
  if (found.wheels.length === 0) throw new InputError(`${found.name} holds no wheels to test.`);
  // A dated folder knows a source only by its variable: `my-lib` is in `MY_LIB_COMMIT`.
  const recorded = new Map(Object.entries(found.commits).map(([source, commit]) => [variableName(source), commit]));
  const commits = [...pipeline.sources].flatMap(([name, { kind }]) => {
    const commit = recorded.get(variableName(name));
    return kind === 'git' && commit ? [[name, commit]] : [];
  });
  return { ...found, commits: Object.fromEntries(commits) };
}

async function findInFolder(context: RunContext, { jobs }: Pipeline, location: string): Promise<Published> {
  const indexes = [...new Set(jobs.flatMap(({ index }) => index ?? []))];
  const { wheels, commits } = await readDatedFolder(context.openStore(location), indexes);
  // The location may itself be one variant's subfolder, whose wheels must not stand in for another's.
  const variant = indexes.find((index) => location.replace(/\/+$/, '').endsWith(`/${index}`));
  const files = wheels.map(({ key, filename, index = variant }) => ({ location, key, filename, index }));
  return { name: location, commits, wheels: files };
}

async function findInChannel(context: RunContext, deployment: Deployment, from: string): Promise<Published> {
  const [name = '', selector = 'latest'] = from.split(/@(.*)/s);
  const channels = new Map(Object.entries(deployment.channels));
  const location = channels.get(name)?.location;
  if (location === undefined) {
    throw new InputError(
      `"from" takes CHANNEL@latest, CHANNEL@DATE, CHANNEL@ID or s3://PREFIX, and there is no channel "${name}". ` +
        suggest(name, channels.keys()),
    );
  }
  const channel = new Channel(context.openStore(location));
  const { release, warnings } = await channel.findUsableRelease(selector);
  return {
    name: `${name}@${release.id}`,
    channel: name,
    warnings: [...warnings],
    commits: release.provenance?.commits ?? {},
    wheels: release.wheels.flatMap(asBuilt).map((wheel) => {
      const { store, key } = channel.locate(wheel).wheel;
      const { filename, sha256, job, index } = wheel;
      return { location: store.location, key, filename, sha256, job, index };
    }),
  };
}

/** A run that installs none of the wheels would pass whatever they are. */
export function requireInstaller(jobs: readonly Job[], from: string): void {
  const wheels = new Set(jobs.filter(({ kind }) => kind === 'wheel').map(({ id }) => id));
  if (jobs.some(({ kind, needs }) => kind !== 'wheel' && needs.some((id) => wheels.has(id)))) return;
  throw new InputError(
    `No job of this run would install a wheel of ${from}. ` +
      'It takes a job under "wheels", which the published wheel stands in for, and a test that needs it.',
  );
}

/**
 * The published wheels that stand in for a job: those it built, or, where no job of ours did, those of its project.
 * Where both sides know of variants, only those of its own index.
 */
export function wheelsStandingIn(job: Job, pipeline: Pipeline, published: Prepared['wheels']): Prepared['wheels'] {
  const project = normalizeProject(job.project ?? job.name);
  const hasVariants = published.some(({ index }) => index !== undefined);
  const byIndex = hasVariants && pipeline.jobs.some(({ index }) => index !== undefined);
  return published.filter((wheel) =>
    pipeline.jobs.some(({ id }) => id === wheel.job)
      ? wheel.job === job.id
      : wheel.project === project && (!byIndex || wheel.index === job.index),
  );
}

interface FinishedRun {
  readonly plan: RunPlan;
  readonly pipeline: Pipeline;
  readonly prepared?: Prepared;
  /** The SHA-256 of each wheel that a job installed. */
  readonly installed: ReadonlySet<string>;
}

/** Where a `from` run that passed says less about the release than its reader would assume. */
export function gapsOfFrom({ plan, pipeline, prepared, installed }: FinishedRun): string[] {
  if (!plan.from || !prepared) return [];
  const { name } = plan.from;
  const unpinned = Object.entries(prepared.sources).filter(
    ([source]) => pipeline.sources.get(source)?.kind === 'git' && !Object.hasOwn(plan.refs, source),
  );
  const untested = plan.input.only === undefined ? prepared.wheels.filter(({ sha256 }) => !installed.has(sha256)) : [];
  return [
    ...unpinned.map(
      ([source, { commit }]) =>
        `${name} records no commit of ${source}, so the file's ref was used: ${commit}. Choose another with --ref.`,
    ),
    ...new Set(untested.map(({ filename }) => `No job installed ${filename} of ${name}.`)),
  ];
}
