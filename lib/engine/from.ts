import { suggest } from '../base/diagnostics';
import { InputError } from '../base/errors';
import { asBuilt, Channel, readDatedFolder } from '../channel';
import type { Job, Pipeline } from '../config/pipeline';
import { normalizeProject } from '../wheels';
import type { EngineContext } from './context';
import type { Deployment, Prepared, PublishedFile } from './records';

/** What a `from` run tests. */
export interface Published {
  readonly name: string;
  readonly channel?: string;
  readonly wheels: PublishedFile[];
  /** For the git sources of the pipeline. */
  readonly commits: Record<string, string>;
}

export async function findPublished(
  context: EngineContext,
  deployment: Deployment,
  pipeline: Pipeline,
  from: string,
): Promise<Published> {
  const found = from.startsWith('s3://')
    ? await findInFolder(context, from)
    : await findInChannel(context, deployment, from);
  if (found.wheels.length === 0) throw new InputError(`${found.name} holds no wheels to test.`);
  // A dated folder knows a source only by its variable: `my-lib` is in `MY_LIB_COMMIT`.
  const variable = (source: string): string => source.toUpperCase().replace(/\W/g, '_');
  const recorded = new Map(Object.entries(found.commits).map(([source, commit]) => [variable(source), commit]));
  const commits = [...pipeline.sources].flatMap(([name, { kind }]) => {
    const commit = recorded.get(variable(name));
    return kind === 'git' && commit ? [[name, commit]] : [];
  });
  return { ...found, commits: Object.fromEntries(commits) };
}

async function findInFolder(context: EngineContext, location: string): Promise<Published> {
  const { wheels, commits } = await readDatedFolder(context.openStore(location));
  return { name: location, commits, wheels: wheels.map(({ key, filename }) => ({ location, key, filename })) };
}

async function findInChannel(context: EngineContext, deployment: Deployment, from: string): Promise<Published> {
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
  const release = await channel.findRelease(selector);
  return {
    name: `${name}@${release.id}`,
    channel: name,
    commits: release.provenance?.commits ?? {},
    wheels: release.wheels.flatMap(asBuilt).map((wheel) => {
      const { store, key } = channel.locate(wheel).wheel;
      return { location: store.location, key, filename: wheel.filename, sha256: wheel.sha256, job: wheel.job };
    }),
  };
}

/** The published wheels that stand in for a job: those it built, or, where no job of ours did, those of its project. */
export function wheelsStandingIn(job: Job, pipeline: Pipeline, published: Prepared['wheels']): Prepared['wheels'] {
  const project = normalizeProject(job.project ?? job.name);
  return published.filter((wheel) =>
    pipeline.jobs.some(({ id }) => id === wheel.job) ? wheel.job === job.id : wheel.project === project,
  );
}
