import { existsSync } from 'node:fs';
import { readFile, statfs, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../../base/errors';
import {
  DOCKER_HUB,
  type EcrRegistry,
  formatImage,
  type ImageReference,
  isDigest,
  normalizeRegistry,
  parseImage,
} from '../../base/image-reference';
import { awsClientConfig } from '../../store/aws';
import type { Login } from '../../system/http';
import { homeOf } from '../../system/pip-config';
import type { ProgramResult } from '../../system/processes';
import { fetchDigest } from '../../system/registry';
import { withFolder } from '../../system/scratch';
import { currentBuild, FULL_DISK, JobFailure, type TaskContext } from '../context';
import { readCredentials } from '../secrets';
import { type ContainerEngine, complaint, runEngine, runPatiently } from './engine';

/** The registry in the name of an image that exists only on this machine. */
const THIS_MACHINE = 'localhost';

/** A framework image unpacks to about 25 GB, and its download and the job need room beside that. */
const ENOUGH_FREE_BYTES = 40e9;

const Inspected = z.array(z.object({ Id: z.string(), RepoDigests: z.array(z.string()).nullish() }));

export interface StoredImage {
  /** `sha256:...` */
  readonly id: string;
  /** Its names with their digests. */
  readonly digests: readonly ImageReference[];
}

/** Makes an image ready to run. A tag is always pulled, since it may have moved; a digest only if the engine lacks it. */
export async function pullImage(
  engine: ContainerEngine,
  reference: string,
  registries: Registries,
  context: TaskContext,
): Promise<void> {
  const image = isDigest(reference) ? undefined : parseImage(reference);
  if (!image || image.registry === THIS_MACHINE) {
    await requireStoredImage(engine, reference, context);
    return;
  }
  const name = formatImage(image);
  if (image.digest && (await findStoredImage(engine, name, context))) return;

  // A machine of a fleet or of Batch keeps its images from one job to the next, and three framework images fill it.
  // Only in a build of a deployed pipeline are they ours to remove. Anywhere else they are the user's.
  const disk = context.run.host === 'aws' && currentBuild(context.env) && (await statfs(context.scratch));
  const mayRemoveImages = Boolean(disk);
  if (disk && disk.bavail * disk.bsize < ENOUGH_FREE_BYTES) await removeOldImages(engine, context);
  context.log.line(`Pulling ${name}`);
  const pull = async (env?: NodeJS.ProcessEnv): Promise<void> => {
    const run = () => runPatiently(engine, ['pull', '--quiet', name], context, { env });
    let result = await run();
    if (isDiskFull(result) && mayRemoveImages) {
      await removeOldImages(engine, context);
      result = await run();
    }
    if (result.code === 0) return;
    const why = context.log.secrets.redact(complaint(result));
    const advice = isDiskFull(result) ? `\n${FULL_DISK}` : '';
    throw new JobFailure('infrastructure', `Could not pull ${reference} from ${image.registry}: ${why}${advice}`);
  };
  const login = await findLogin(image, registries, context);
  await (login ? whileLoggedIn(engine, image.registry, login, context, pull) : pull());
}

function isDiskFull({ code, stderr }: ProgramResult): boolean {
  return code !== 0 && /no space left/i.test(stderr);
}

async function requireStoredImage(engine: ContainerEngine, name: string, context: TaskContext): Promise<StoredImage> {
  const stored = await findStoredImage(engine, name, context);
  if (stored) return stored;
  throw new JobFailure('infrastructure', `${engine.program} has no image ${name} on this machine. Build or import it.`);
}

async function findStoredImage(
  engine: ContainerEngine,
  name: string,
  context: TaskContext,
): Promise<StoredImage | undefined> {
  const { code, stdout } = await runEngine(engine, ['image', 'inspect', name], context);
  const [found] = code === 0 ? Inspected.parse(JSON.parse(stdout.trim() || '[]')) : [];
  return (
    found && { id: found.Id.replace(/^(sha256:)?/, 'sha256:'), digests: (found.RepoDigests ?? []).map(parseImage) }
  );
}

/** Removes every image that no running container uses, and the stopped containers that would hold on to some. */
async function removeOldImages(engine: ContainerEngine, context: TaskContext): Promise<void> {
  context.log.line('The disk is short of space. Removing the images that earlier builds left on this machine.');
  const result = await runEngine(engine, ['system', 'prune', '--all', '--force'], context);
  if (result.code !== 0) context.log.line(`Could not remove them: ${complaint(result)}`);
}

/** A name that will always mean this same image: `repository@digest`, or the id of a local image. */
export async function pinImage(
  written: string,
  registries: Registries,
  engine: () => Promise<ContainerEngine>,
  context: TaskContext,
): Promise<string> {
  const image = parseImage(written);
  if (context.run.host === 'aws') return askRegistry(written, image, registries, context);

  if (image.registry === THIS_MACHINE) return (await requireStoredImage(await engine(), written, context)).id;
  if (image.digest) return formatImage(image);
  // `plan`, and a run whose jobs are all cached, can do without an engine.
  const workingEngine = (): Promise<ContainerEngine | undefined> => engine().catch(() => undefined);
  if (image.registry === DOCKER_HUB && !written.includes(DOCKER_HUB)) {
    const local = await workingEngine();
    const stored = local && (await findStoredImage(local, written, context));
    const neverPulled = stored?.digests.every(({ registry }) => registry === THIS_MACHINE);
    if (stored && neverPulled) return stored.id;
  }
  return askRegistry(written, image, registries, context).catch(async (error) => {
    const local = await workingEngine();
    if (!local) throw error;
    // The engine knows the user's logins, mirrors and certificates, and we do not.
    context.log.line(`${messageOf(error)}\nTrying to pull the image with ${local.program} instead.`);
    await pullImage(local, written, registries, context);
    return pulledDigest(local, image, context);
  });
}

async function askRegistry(
  written: string,
  image: ImageReference,
  registries: Registries,
  context: TaskContext,
): Promise<string> {
  if (image.registry === THIS_MACHINE) {
    throw new JobFailure('infrastructure', `CodeBuild cannot pull ${written}. Push it to a registry, such as ECR.`);
  }
  const login = await findLogin(image, registries, context);
  try {
    const digest = await fetchDigest(image, login, { ...context, mask: (secret) => context.log.mask(secret) });
    return formatImage({ ...image, digest });
  } catch (error) {
    context.signal.throwIfAborted();
    throw new JobFailure('infrastructure', `Could not find ${written} in ${image.registry}: ${messageOf(error)}`);
  }
}

async function pulledDigest(engine: ContainerEngine, image: ImageReference, context: TaskContext): Promise<string> {
  const { id, digests } = await requireStoredImage(engine, formatImage(image), context);
  const own = digests.filter(
    ({ registry, repository }) => registry === image.registry && repository === image.repository,
  );
  // An image that was pushed or pulled more than once has several digests, and the registry may know only one of them.
  return own.length === 1 && own[0] ? formatImage(own[0]) : id;
}

/** For each registry's host, the name of the secret that holds its login. */
export type Registries = Readonly<Record<string, string>>;

/** The login for an image's registry. If there is none, the engine uses the user's own, or pulls anonymously. */
export async function findLogin(
  { registry, ecr }: ImageReference,
  registries: Registries,
  context: TaskContext,
): Promise<Login | undefined> {
  const secret = Object.entries(registries).find(([host]) => normalizeRegistry(host) === registry)?.[1];
  if (secret === undefined) return ecr && ecrLogin(registry, ecr, context);
  const credentials = await readCredentials(context, secret);
  if (!credentials) return undefined;
  if (registry === DOCKER_HUB && !credentials.username) {
    const fix = 'must hold JSON with "username" and "password"';
    throw new JobFailure(
      'infrastructure',
      `${registry} needs a user name as well as a token, so the secret ${secret} ${fix}.`,
    );
  }
  // NVIDIA's registry (NGC) requires this user name. Other registries that take a bare token ignore the name.
  return { username: credentials.username ?? '$oauthtoken', password: credentials.password };
}

/** A token from our own account works for any account's registry in the region, if its policy lets us in. */
async function ecrLogin(registry: string, { region }: EcrRegistry, context: TaskContext): Promise<Login | undefined> {
  const { ECRClient, GetAuthorizationTokenCommand } = await import('@aws-sdk/client-ecr');
  const client = new ECRClient({ ...awsClientConfig(), region });
  try {
    const answer = await client.send(new GetAuthorizationTokenCommand({}), { abortSignal: context.signal });
    const token = answer.authorizationData?.[0]?.authorizationToken ?? '';
    const [username = '', password = ''] = Buffer.from(token, 'base64').toString().split(':');
    context.log.mask(password);
    return { username, password };
  } catch (error) {
    context.signal.throwIfAborted();
    const problem = `Could not get a token for ${registry}: ${messageOf(error)}`;
    if (context.run.host === 'aws') throw new JobFailure('infrastructure', problem);
    context.log.line(`${problem}. Trying the container engine's own login.`);
    return undefined;
  } finally {
    client.destroy();
  }
}

/** Gives `use` the variables under which the engine is logged in. The login lasts only that long, in a private folder. */
export function whileLoggedIn<T>(
  engine: ContainerEngine,
  registry: string,
  { username, password }: Login,
  context: TaskContext,
  use: (env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  return withFolder(join(context.scratch, 'login-'), async (folder) => {
    const file = join(folder, 'config.json');
    const currentContext = await shareDockerContext(folder, context.env);
    // With no entry under `auths`, docker would keep the login in the system's key chain.
    await writeFile(file, JSON.stringify({ auths: { [registry]: {} }, currentContext }), { mode: 0o600 });
    const env = { DOCKER_CONFIG: folder, REGISTRY_AUTH_FILE: file };
    const args = ['login', '--username', username, '--password-stdin', registry];
    const result = await runPatiently(engine, args, context, { env, input: password });
    if (result.code !== 0) {
      const why = context.log.secrets.redact(complaint(result));
      throw new JobFailure('infrastructure', `Could not log in to ${registry}: ${why}`);
    }
    return use(env);
  });
}

/** Docker Desktop and Colima are reached through a context, which docker keeps beside its logins. */
async function shareDockerContext(folder: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const own = env.DOCKER_CONFIG || join(homeOf(env), '.docker');
  if (!['config.json', 'contexts'].every((name) => existsSync(join(own, name)))) return undefined;
  await symlink(join(own, 'contexts'), join(folder, 'contexts'));
  return JSON.parse(await readFile(join(own, 'config.json'), 'utf8')).currentContext;
}
