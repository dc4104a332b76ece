// On AWS a secret is in Secrets Manager. On a laptop it is an environment variable.

import { createHmac, randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { SecretsManager } from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { memberOf } from '../base/collections';
import { messageOf } from '../base/errors';
import { tryJson } from '../base/json';
import { variableName } from '../base/text';
import { awsClientConfig } from '../store/aws';
import { homeOf } from '../system/pip-config';
import { JobFailure, type TaskContext } from './context';

export interface Credentials {
  /** Absent where the secret is a bare token. */
  readonly username?: string;
  readonly password: string;
}

const oneLine = z
  .string()
  .trim()
  .regex(/^[^\0\r\n]+$/);
const Login = z.object({ username: oneLine.optional(), password: oneLine });

/** The value of a secret, which the log masks from now on. `variable` is the name that a job gives it. */
export async function readSecret(context: TaskContext, name: string, variable?: string): Promise<string> {
  const value = isLocal(context) ? localValue(context, name, variable) : await storedValue(context, name);
  if (value === undefined) {
    const variables = localVariables(name, variable).join(' or ');
    throw new JobFailure('setup', `The secret ${name} has no value here. Set the environment variable ${variables}.`);
  }
  context.log.mask(value);
  if (value.includes('\0')) {
    throw new JobFailure(
      'setup',
      `The secret ${name} holds a NUL character, which an environment variable cannot hold. Store it in base64.`,
    );
  }
  return value;
}

/** The login of a repository or a registry. Undefined where a local run has none, and so uses the user's own. */
export async function readCredentials(context: TaskContext, name: string): Promise<Credentials | undefined> {
  if (isLocal(context) && localValue(context, name) === undefined) return undefined;
  const text = (await readSecret(context, name)).trim();
  const members = Object.entries(Object(text.startsWith('{') ? tryJson(text) : { password: text }));
  const login = Login.safeParse(Object.fromEntries(members.map(([key, value]) => [key.toLowerCase(), value]))).data;
  if (!login) {
    const forms = 'a token on one line, or JSON with "username" and "password"';
    throw new JobFailure('setup', `The secret ${name} cannot be used to log in. It must hold ${forms}.`);
  }
  context.log.mask(login.password);
  return login;
}

/** A text for cache keys that changes when the secret does, and is of no help in guessing the secret. */
export async function secretVersion(context: TaskContext, name: string, variables: readonly string[]): Promise<string> {
  if (isLocal(context)) {
    const values = await Promise.all([...variables].sort().map((variable) => readSecret(context, name, variable)));
    return fingerprint(JSON.stringify([name, ...new Set(values)]), context.env);
  }
  const { VersionIdsToStages = {} } = await askSecretsManager(context, name, (client, SecretId) =>
    client.describeSecret({ SecretId }, { abortSignal: context.signal }),
  );
  const current = Object.entries(VersionIdsToStages).find(([, stages]) => stages.includes('AWSCURRENT'));
  if (!current) throw new JobFailure('setup', `The secret ${name} has no value yet. Give it one in Secrets Manager.`);
  return current[0];
}

function isLocal({ run }: TaskContext): boolean {
  return run.host === 'local';
}

/** `ci/github-token` is `CI_GITHUB_TOKEN`. */
export function localVariables(name: string, variable?: string): string[] {
  const derived = variableName(name);
  return [...new Set([variable ?? derived, derived])];
}

function localValue({ env }: TaskContext, name: string, variable?: string): string | undefined {
  return localVariables(name, variable)
    .map((candidate) => env[candidate])
    .find((value) => typeof value === 'string' && value !== '');
}

async function storedValue(context: TaskContext, name: string): Promise<string> {
  const { SecretString } = await askSecretsManager(context, name, (client, SecretId) =>
    client.getSecretValue({ SecretId }, { abortSignal: context.signal }),
  );
  if (SecretString === undefined) throw new JobFailure('setup', `The secret ${name} is binary. Store it as text.`);
  return SecretString;
}

async function askSecretsManager<T>(
  { run, signal }: TaskContext,
  name: string,
  ask: (client: SecretsManager, id: string) => Promise<T>,
): Promise<T> {
  const sdk = await import('@aws-sdk/client-secrets-manager');
  const id = memberOf(run.secrets, name) ?? name;
  const region = id.startsWith('arn:') ? id.split(':')[3] : undefined;
  const client = new sdk.SecretsManager({ ...awsClientConfig(), region });
  try {
    return await ask(client, id);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof sdk.ResourceNotFoundException) {
      throw new JobFailure('setup', `Secrets Manager has no secret ${id}. Create it in the pipeline's region.`);
    }
    throw new JobFailure('infrastructure', `Could not read the secret ${name}: ${messageOf(error)}`);
  } finally {
    client.destroy();
  }
}

/** A hash of a secret under a key that stays with the user, so that whoever reads the store cannot test guesses. */
function fingerprint(secret: string, env: NodeJS.ProcessEnv): string {
  const state = env.XDG_STATE_HOME || join(homeOf(env), '.local', 'state');
  const key = keyIn(join(state, 'gpu-wheels', 'fingerprint-key'));
  return createHmac('sha256', key).update(secret).digest('hex');
}

function keyIn(file: string): Buffer {
  if (existsSync(file)) return readFileSync(file);
  const key = randomBytes(32);
  const draft = `${file}.${randomUUID()}`;
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(draft, key, { mode: 0o600 });
    linkSync(draft, file);
  } catch {
    // Another run wrote its key first, or the home folder is read-only. Using an unsaved key costs only a cache miss.
  }
  if (existsSync(draft)) rmSync(draft);
  return key;
}
