import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { InputError, messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { tryJson } from '../base/json';
import { awsClientConfig } from '../store/aws';

interface CustomResourceEvent {
  readonly RequestType: 'Create' | 'Update' | 'Delete';
  readonly ResponseURL: string;
  readonly StackId: string;
  readonly RequestId: string;
  readonly LogicalResourceId: string;
  readonly ResourceProperties: { readonly SecretId: string };
}

const Login = z.object({ username: z.string().regex(/^[^:]+$/), password: z.string().min(1) });

/**
 * A CloudFormation custom resource whose `Sha256` attribute is the hash of a secret's login as HTTP basic
 * authentication encodes it. So the edge function can check a password that neither it nor the template holds.
 */
export async function hashCredentials(event: CustomResourceEvent): Promise<void> {
  const { StackId, RequestId, LogicalResourceId } = event;
  // CloudFormation waits for an answer, so a failure must be sent rather than thrown.
  const outcome = await attributesOf(event).then(
    (Data) => ({ Status: 'SUCCESS', Data }),
    (error) => ({ Status: 'FAILED', Reason: messageOf(error) }),
  );
  const answer = { ...outcome, StackId, RequestId, LogicalResourceId, PhysicalResourceId: LogicalResourceId };
  // The URL's signature allows no content type, and fetch would add one to a body that is a string.
  const response = await fetch(event.ResponseURL, { method: 'PUT', body: Buffer.from(JSON.stringify(answer)) });
  if (!response.ok) throw new Error(`CloudFormation refused the answer with HTTP ${response.status}.`);
}

async function attributesOf({ RequestType, ResourceProperties }: CustomResourceEvent): Promise<{ Sha256?: string }> {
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
