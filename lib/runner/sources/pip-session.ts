import { createReadStream, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { rootCertificates } from 'node:tls';
import type { TaskContext } from '../context';
import { homeOf } from '../home';
import { authorizationIn, basicAuthorization, type HttpOptions, httpRequest } from '../http';
import type { PipSettings } from '../pip-config';

/** A keyword and its value, quoted or bare. `default` has none. */
const NETRC_FIELD = /(?<!\S)(?:default(?!\S)|(machine|login|password)\s+(?:"([^"]*)"|(\S+)))/g;

export interface Fetched {
  readonly status: number;
  readonly url: URL;
  readonly contentType?: string;
  readonly body: Readable;
}

export type PipSession = (url: URL, accept?: string) => Promise<Fetched>;

/** Fetches URLs as pip would: with its certificates, proxy and credentials. */
export function pipSession(pip: PipSettings, { env, signal }: TaskContext): PipSession {
  const configured = [...pip.indexUrls, ...pip.findLinks].filter((url) => URL.canParse(url)).map((url) => new URL(url));
  const netrc = readNetrc(env);
  const options: HttpOptions = {
    env,
    signal,
    proxy: pip.proxy,
    retries: pip.retries,
    timeoutSeconds: pip.timeoutSeconds,
    tls: tlsOf(pip, env),
    authorization: (url) => authorizationIn(url) ?? configuredFor(url, configured) ?? netrc.get(url.hostname),
  };
  return async (url, accept) => {
    if (url.protocol === 'file:') return { status: 200, url, body: createReadStream(url) };
    const response = await httpRequest(url, { ...options, accept });
    return { ...response, contentType: response.message.headers['content-type'], body: response.message };
  };
}

/** One host may hold several indexes, each with its own login. This picks the index whose path best matches `url`. */
function configuredFor(url: URL, configured: readonly URL[]): string | undefined {
  const steps = url.pathname.split('/');
  const nearness = ({ pathname }: URL): number =>
    [...pathname.split('/'), null].findIndex((step, at) => step !== steps[at]);
  const [nearest] = configured
    .filter((index) => index.origin === url.origin && authorizationIn(index))
    .sort((a, b) => nearness(b) - nearness(a));
  return nearest && authorizationIn(nearest);
}

function tlsOf({ cert, clientCert, trustedHosts }: PipSettings, env: NodeJS.ProcessEnv): HttpOptions['tls'] {
  const bundle = cert || env.REQUESTS_CA_BUNDLE || env.CURL_CA_BUNDLE || env.SSL_CERT_FILE;
  const ca = bundle ? [...rootCertificates, readFileSync(bundle)] : undefined;
  const identity = clientCert && readFileSync(clientCert);
  return ({ host, hostname }) => ({
    ca,
    cert: identity,
    key: identity,
    rejectUnauthorized: !trustedHosts.includes(host) && !trustedHosts.includes(hostname),
  });
}

/** The `Authorization` header for each host in the user's .netrc. */
function readNetrc(env: NodeJS.ProcessEnv): Map<string, string> {
  const file = env.NETRC || join(homeOf(env), '.netrc');
  const text = existsSync(file) ? readFileSync(file, 'utf8').replace(/^\s*#.*$/gm, '') : '';
  const headers = new Map<string, string>();
  let entry = new Map<string, string>();
  for (const [, key = 'default', quoted, bare = ''] of text.matchAll(NETRC_FIELD)) {
    if (key === 'machine' || key === 'default') entry = new Map();
    entry.set(key, quoted ?? bare);
    const [machine, login = '', password] = ['machine', 'login', 'password'].map((name) => entry.get(name));
    if (machine && password) headers.set(machine.toLowerCase(), basicAuthorization(login, password));
  }
  return headers;
}
