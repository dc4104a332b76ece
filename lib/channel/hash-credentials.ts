import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { InputError } from '../base/errors';
import { sha256 } from '../base/hash';
import { tryJson } from '../base/json';
import { answerCloudFormation, awsClientConfig, type CustomResourceEvent } from '../store/aws';

type Request = CustomResourceEvent<{ SecretId: string }>;

const Login = z.object({ username: z.string().regex(/^[^:]+$/), password: z.string().min(1) });

/**
 * A CloudFormation custom resource whose `Sha256` attribute is the hash of a secret's login as HTTP basic
 * authentication encodes it. So the edge function can check a password that neither it nor the template holds.
 */
export function hashCredentials(event: Request): Promise<void> {
  return answerCloudFormation(event, attributesOf(event));
}

async function attributesOf({ RequestType, ResourceProperties }: Request): Promise<{ Sha256?: string }> {
  if (RequestType === 'Delete') return {};
  const { SecretId } = ResourceProperties;
  const secret = await new SecretsManagerClient(awsClientConfig()).send(new GetSecretValueCommand({ SecretId }));
  const { username, password } = parseLogin(SecretId, secret.SecretString ?? '');
  return { Sha256: sha256(Buffer.from(`${username}:${password}`).toString('base64')) };
}

function parseLogin(secretId: string, text: string): z.infer<typeof Login> {
  const login = Login.safeParse(tryJson(text)).data;
  if (login) return login;
  throw new InputError(`The secret ${secretId} must be JSON with a "username" (with no colon) and a "password".`);
}
