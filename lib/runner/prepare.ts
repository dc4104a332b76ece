// The first job of a run. It pins whatever could change during the run (refs, image tags, versions of secrets), so that
// every other job sees the same inputs.

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { memberOf, remembered } from '../base/collections';
import { codeOf, InputError, messageOf } from '../base/errors';
import type { Source } from '../config/pipeline';
import { trackOf } from '../config/sources';
import { readConfigFile } from '../config/validate';
import type { Failure } from '../records/codes';
import type { Prepared, Snapshot } from '../records/result';
import type { PrepareTask } from '../records/task';
import { withFolder } from '../system/scratch';
import { walk } from '../system/walk';
import { failureOf, JobFailure, type TaskContext } from './context';
import { hostFacts } from './host-facts';
import { type ContainerEngine, findEngine } from './images/engine';
import { pinImage } from './images/pull';
import { type Observed, warn } from './job/job';
import { secretVersion } from './secrets';
import { checkoutIn, snapshotGit } from './sources/git';
import { checkedOutIn, isOfPublisher, standingOf } from './sources/git-standing';
import { snapshotSdist } from './sources/sdist';
import { fetchPublished, snapshotPart, snapshotPath } from './sources/stored';

const AT_ONCE = 8;

/** Its warnings are added to `observed`. */
export async function prepare(
  task: PrepareTask,
  context: TaskContext,
  observed: Observed = { outputs: { wheels: [], installed: [] } },
): Promise<Prepared> {
  const throttle = pLimit(AT_ONCE);
  const failures: Failure[] = [];
  /** One failure does not stop the rest, so that one run reports every mistake. */
  const attempt = async <T>(subject: string, pin: (own: TaskContext) => Promise<T>): Promise<T[]> => {
    try {
      return await throttle(async () => {
        context.signal.throwIfAborted();
        return [await withFolder(join(context.scratch, 'pin-'), (scratch) => pin({ ...context, scratch }))];
      });
    } catch (error) {
      const { code, message } = judge(error);
      failures.push({ code, message: `${subject}${message}` });
      return [];
    }
  };
  const each = async <Item, T>(items: readonly Item[], pin: (item: Item) => Promise<T[]>): Promise<T[]> =>
    (await Promise.all(items.map(pin))).flat();

  const commits = new Map<string, string>();
  let description: Prepared['description'];
  let engine: Promise<ContainerEngine> | undefined;
  const sharedEngine = (): Promise<ContainerEngine> => (engine ??= findEngine(context));
  const secretNames = [...new Set(task.secrets.map(({ name }) => name))];
  const variablesOf = (name: string): string[] =>
    task.secrets.flatMap((use) => (use.name === name ? use.variable : []));

  const [[host], sources, parts, images, versions, wheels] = await Promise.all([
    attempt('', (own) => hostFacts(own, task.hostFiles)),
    each(Object.entries(task.sources), ([name, source]) =>
      attempt(`Source ${name}: `, async (own): Promise<[string, Snapshot]> => {
        const taken = {
          ...(await snapshot(name, source, task, own, observed, commits)),
          checkedOut: await checkedOutIn(source, own),
        };
        if (source.kind !== 'git') return [name, taken];
        const place = { name, source, ownRef: memberOf(task.ownRefs, name), commit: taken.commit };
        if (task.description) {
          const { file, publishers } = task.description;
          const mayPublish = publishers !== undefined && (await isOfPublisher(place, publishers, own));
          description = { ...(await storeDescription(checkoutIn(own), file, own)), mayPublish };
        }
        return [name, { ...taken, standing: await standingOf(place, task.standing, own) }];
      }),
    ),
    each(Object.entries(task.parts ?? {}), ([name, part]) =>
      attempt(`Source ${name}: `, async (own) => [name, await snapshotPart(part.of, part, own)] as const),
    ),
    each(task.images, (image) =>
      attempt('', async (own) => {
        const pinned = await pinImage(image, task.registries, sharedEngine, own);
        own.log.line(`Image ${image} is ${pinned}`);
        return [image, pinned] as const;
      }),
    ),
    each(secretNames, (name) =>
      attempt('', async (own) => [name, await secretVersion(own, name, variablesOf(name))] as const),
    ),
    each(task.wheels, (wheel) => attempt('', (own) => fetchPublished(wheel, own))),
  ]);
  context.signal.throwIfAborted();
  if (failures.length > 0 || !host) throw summed(failures, context);
  return {
    sources: { ...task.snapshots, ...Object.fromEntries([...sources, ...parts]) },
    images: Object.fromEntries(images),
    secretVersions: Object.fromEntries(versions),
    host,
    wheels,
    description,
  };
}

/** `commits` is by `trackOf`. A push between two fetches must not give the parts of one repository two commits. */
async function snapshot(
  name: string,
  source: Source,
  { checkouts, ignored = [] }: PrepareTask,
  context: TaskContext,
  observed: Observed,
  commits: Map<string, string>,
): Promise<Snapshot> {
  const taken =
    source.kind === 'git'
      ? await snapshotGit(
          name,
          source,
          context,
          (code, text) => warn(context, observed, code, text),
          (commit) => remembered(commits, trackOf(source), () => commit),
          checkouts,
        )
      : await (source.kind === 'sdist' ? snapshotSdist(source, context) : snapshotPath(source, ignored, context));
  context.log.line(`Source ${name} is ${taken.commit}`);
  return taken;
}

/** Stores the text of the file, or as much of it as shows that it is too large. It is not parsed, nor a link followed. */
async function storeDescription(
  checkout: string,
  file: string,
  { port, scratch }: TaskContext,
): Promise<Pick<NonNullable<Prepared['description']>, 'text' | 'problem'>> {
  const path = join(checkout, file);
  const entry = walk(checkout, [file])[0];
  if (!entry) {
    return { problem: `there is no ${file}. Commit it, or name the right one in the stack's option "file".` };
  }
  if (entry.type !== 'file') return { problem: `${file} is a ${entry.type}. Commit the file itself under that name.` };
  try {
    await writeFile(join(scratch, 'description'), readConfigFile(path));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { problem: error.message.replace(`Cannot read ${path}`, `${file} cannot be read`) };
  }
  return { text: await port.store(join(scratch, 'description')) };
}

function judge(error: unknown): Failure {
  const theUsers = error instanceof InputError || ['bad-archive', 'bad-file-name'].includes(codeOf(error) ?? '');
  return theUsers ? { code: 'source', message: messageOf(error) } : failureOf(error);
}

/** Joins the failures into one. It counts as an infrastructure failure, which is retried, only if all of them are. */
function summed(failures: readonly Failure[], { log }: TaskContext): JobFailure {
  const code = failures.find((failure) => failure.code !== 'infrastructure')?.code ?? 'infrastructure';
  const messages = [...new Set(failures.map(({ message }) => message))].sort();
  return new JobFailure(code, log.secrets.redact(messages.join('\n')));
}
