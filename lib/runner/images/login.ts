import { existsSync } from 'node:fs';
import { readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../base/errors';
import { DOCKER_HUB, type EcrRegistry, type ImageReference, normalizeRegistry } from '../../base/image-reference';
import { awsClientConfig } from '../../store/aws';
import type { Login } from '../../system/http';
import { homeOf } from '../../system/pip-config';
import { withFolder } from '../../system/scratch';
import { JobFailure, type TaskContext } from '../context';
import { readCredentials } from '../secrets';
import { type ContainerEngine, complaint, runPatiently } from './engine';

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
