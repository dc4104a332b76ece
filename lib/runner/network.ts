// How a task reaches the network: the mirror, proxy and certificates that its description and its stack name.

import { X509Certificate } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { messageOf } from '../base/errors';
import { isWayOut, type JobTask } from '../records/task';
import { awsClientConfig } from '../store/aws';
import { CERTIFICATES } from '../system/http';
import { JobFailure, type TaskContext } from './context';

const NAME_A_BUNDLE = ['SSL_CERT_FILE', 'REQUESTS_CA_BUNDLE', 'CURL_CA_BUNDLE', 'GIT_SSL_CAINFO', 'PIP_CERT'];
const CODEARTIFACT = /(?<=https:\/\/)([a-z][a-z\d-]*)-(\d{12})\.d\.codeartifact\.([a-z\d-]+)\.amazonaws\.com(?=\/)/g;

/** Names the runner's own file of logins. A job gets that one, and never the user's. */
export const LOGINS = 'GPU_WHEELS_NETRC';

/** The runner's variables for one task. Jobs inherit the same ways out from them. */
export async function networkVariables(context: TaskContext): Promise<NodeJS.ProcessEnv> {
  const { env, fixedEnv } = context.run;
  // The runner takes only these, since a variable such as PATH would choose the programs that it trusts.
  const named = Object.entries({ ...env, ...fixedEnv }).filter(([name]) => isWayOut(name));
  const given = Object.fromEntries(named.flatMap(([name, value]) => spellingsOf(name).map((one) => [one, value])));
  return {
    ...context.env,
    ...given,
    ...(await trust(given[CERTIFICATES], context)),
    ...(await logIn(`${given.PIP_INDEX_URL} ${given.PIP_EXTRA_INDEX_URL}`, context)),
  };
}

/** Programs differ in which spelling of a proxy's variable they read, and in which one wins. */
function spellingsOf(name: string): string[] {
  return /^(?!PIP_)\w+_PROXY$/i.test(name) ? [name.toUpperCase(), name.toLowerCase()] : [name];
}

/** The task, with the stack's variables in place of any that the job sets. */
export function withFixedEnv(task: JobTask): JobTask {
  const given = Object.entries(task.run.fixedEnv ?? {});
  const fixed = Object.fromEntries(given.flatMap(([name, value]) => spellingsOf(name).map((one) => [one, value])));
  return {
    ...task,
    settings: { ...task.settings, env: { ...task.settings.env, ...fixed } },
    secrets: Object.fromEntries(Object.entries(task.secrets).filter(([name]) => !Object.hasOwn(fixed, name))),
  };
}

/** Programs read one bundle, so the given authorities are added to a copy of the usual ones. */
async function trust(certificates: string | undefined, { env, scratch }: TaskContext): Promise<NodeJS.ProcessEnv> {
  if (!certificates) return {};
  try {
    new X509Certificate(certificates);
  } catch {
    const advice = 'Give the text of a PEM file, from its line "-----BEGIN CERTIFICATE-----" on.';
    throw new JobFailure('setup', `$${CERTIFICATES} holds no certificate. ${advice}`);
  }
  const usual = env.SSL_CERT_FILE ? await readFile(env.SSL_CERT_FILE, 'utf8') : rootCertificates.join('\n');
  const bundle = join(scratch, 'authorities.pem');
  await writeFile(bundle, `${usual}\n${certificates}\n`);
  return Object.fromEntries(NAME_A_BUNDLE.map((name) => [name, bundle]));
}

/** Gets a token for each index of CodeArtifact. pip and uv read it from a file, so it is in no URL. */
async function logIn(indexes: string, context: TaskContext): Promise<NodeJS.ProcessEnv> {
  const lines: string[] = [];
  for (const [host, domain, domainOwner, region] of indexes.matchAll(CODEARTIFACT)) {
    const { CodeartifactClient, GetAuthorizationTokenCommand } = await import('@aws-sdk/client-codeartifact');
    const client = new CodeartifactClient({ ...awsClientConfig(), region });
    try {
      const request = new GetAuthorizationTokenCommand({ domain, domainOwner });
      const { authorizationToken = '' } = await client.send(request, { abortSignal: context.signal });
      context.log.mask(authorizationToken);
      lines.push(`machine ${host} login aws password ${authorizationToken}\n`);
    } catch (error) {
      context.signal.throwIfAborted();
      const rights = 'codeartifact:GetAuthorizationToken and sts:GetServiceBearerToken';
      throw new JobFailure(
        error instanceof Error && error.name === 'AccessDeniedException' ? 'setup' : 'infrastructure',
        `Could not get a token for ${host}, which takes ${rights}: ${messageOf(error)}`,
      );
    } finally {
      client.destroy();
    }
  }
  if (lines.length === 0) return {};
  const file = join(context.scratch, 'netrc');
  await writeFile(file, lines.join(''), { mode: 0o600 });
  return { NETRC: file, [LOGINS]: file };
}
