import { InputError, suggest } from '../base/errors';
import { variableName } from '../base/text';
import { Channel } from '../channel/channel';
import { readDatedFolder } from '../channel/operations/dated-folder';
import { asBuilt } from '../channel/records/release';
import type { Job, Pipeline } from '../config/pipeline';
import type { RunContext } from '../records/layout';
import type { Deployment, JobNode } from '../records/plan';
import type { PublishedFile } from '../records/task';
import { normalizeProject, wheelsAmong } from '../wheels/names';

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
    wheels: wheelsAmong(release.wheels)
      .flatMap(asBuilt)
      .map((wheel) => {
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
export function standInFor(job: Job, { jobs }: Pipeline, from: Pick<Published, 'name' | 'wheels'>): JobNode['standIn'] {
  const projectOf = ({ filename }: PublishedFile): string => normalizeProject(filename.split('-')[0] ?? '');
  const byIndex = [from.wheels, jobs].every((all) => all.some(({ index }) => index !== undefined));
  const isOwn = (wheel: PublishedFile): boolean =>
    jobs.some(({ id }) => id === wheel.job)
      ? wheel.job === job.id
      : projectOf(wheel) === normalizeProject(job.project ?? job.name) && (!byIndex || wheel.index === job.index);
  const wheels = from.wheels.flatMap((wheel, at) => (isOwn(wheel) ? at : []));
  if (wheels.length > 0) return { wheels, reason: `Taken from ${from.name}.` };
  const held = new Set(from.wheels.map((wheel) => `${projectOf(wheel)}${wheel.index ? ` in ${wheel.index}` : ''}`));
  const reason =
    `${from.name} has no wheel for this job, only ${[...held].join(', ')}. ` +
    'If one of those is its wheel, name it in `project` and `index`; if not, leave the job out with --only.';
  return { wheels, reason };
}
