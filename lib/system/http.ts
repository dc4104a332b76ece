// A small HTTP client. Node's own `fetch` accepts neither a proxy nor a certificate authority. undici accepts both, but
// it would replace only `send` below, and it takes nine times as long to load as the proxy agent does.
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { type RequestOptions, request as secureRequest } from 'node:https';
import { unescape as unquote } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { CodedError, codeOf } from '../base/errors';

const MAX_REDIRECTS = 10;
const TEMPORARY_STATUSES = [429, 500, 502, 503, 504];
const TEMPORARY_ERRORS = ['ECONNRESET', 'EPIPE', 'ETIMEDOUT', 'EAI_AGAIN'];

export interface HttpOptions {
  /** For `https_proxy`, `http_proxy` and `no_proxy`. */
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly method?: 'GET' | 'HEAD';
  readonly accept?: string;
  /** Called again after each redirect, so that credentials are not sent on to another host. */
  readonly authorization?: (url: URL) => string | undefined;
  /** Whether to follow a redirect to there. If not, the redirect is the response. By default all are followed. */
  readonly follow?: (url: URL) => boolean;
  readonly tls?: (url: URL) => Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'rejectUnauthorized'>;
  /** Overrides the proxy variables in `env`. */
  readonly proxy?: string;
  /** How long the connection may be silent. */
  readonly timeoutSeconds?: number;
  readonly retries?: number;
}

export interface HttpResponse {
  readonly status: number;
  /** Where the redirects ended. */
  readonly url: URL;
  /** The caller must read the body, or call `resume` to discard it. */
  readonly message: IncomingMessage;
}

export async function httpRequest(start: URL, options: HttpOptions): Promise<HttpResponse> {
  let url = start;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const message = await sendPatiently(url, options);
    const { statusCode: status = 0, headers } = message;
    const next = status >= 300 && status < 400 && headers.location ? new URL(headers.location, url) : undefined;
    if (!next || options.follow?.(next) === false) return { status, url, message };
    message.resume();
    url = next;
  }
  throw new CodedError('http', `more than ${MAX_REDIRECTS} redirects`);
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The header for the credentials in a URL, if it has any. */
export function authorizationIn({ username, password }: URL): string | undefined {
  return username || password ? basicAuthorization(unquote(username), unquote(password)) : undefined;
}

export function withoutCredentials(url: string | URL): string {
  return String(url).replace(/\/\/[^/]*@/, '//');
}

/** Whether what is sent to `url` cannot be read on the way. */
export function isPrivate({ protocol, hostname }: URL): boolean {
  return protocol === 'https:' || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

async function sendPatiently(url: URL, options: HttpOptions): Promise<IncomingMessage> {
  const { retries = 3, signal } = options;
  for (let attempt = 0; attempt < retries; attempt++) {
    try {
      const message = await send(url, options);
      if (!TEMPORARY_STATUSES.includes(message.statusCode ?? 0)) return message;
      message.resume();
    } catch (error) {
      if (!TEMPORARY_ERRORS.includes(codeOf(error) ?? '')) throw error;
    }
    await sleep(250 * 2 ** attempt, undefined, { signal });
  }
  return send(url, options);
}

function send(url: URL, options: HttpOptions): Promise<IncomingMessage> {
  const { method, accept = '*/*', signal, timeoutSeconds = 60 } = options;
  const proxy = proxyFor(url, options);
  // Plain HTTP is handed to a proxy whole. HTTPS goes through a tunnel.
  const relay = url.protocol === 'http:' ? proxy : undefined;
  const target = new URL(withoutCredentials(relay ?? url));
  const headers = {
    host: url.host,
    accept,
    'accept-encoding': 'identity',
    'user-agent': 'gpu-wheels',
    authorization: options.authorization?.(url),
    'proxy-authorization': relay && authorizationIn(relay),
  };
  const tls = options.tls?.(url);
  return new Promise((resolve, reject) => {
    const request = (target.protocol === 'https:' ? secureRequest : plainRequest)(target, {
      ...tls,
      // In a tunnel to an IP address, Node would check the certificate against `localhost`.
      checkServerIdentity: (_, certificate) =>
        checkServerIdentity(urlToHttpOptions(target).hostname ?? '', certificate),
      method,
      signal,
      path: `${relay ? url.origin : ''}${url.pathname}${url.search}`,
      headers: Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined)),
      agent: proxy && !relay ? new HttpsProxyAgent(proxy, { ca: tls?.ca, signal }) : false,
      timeout: timeoutSeconds * 1000,
    });
    request.on('timeout', () => request.destroy(new CodedError('ETIMEDOUT', `no answer in ${timeoutSeconds} seconds`)));
    request.on('error', reject).on('response', resolve).end();
  });
}

function proxyFor(url: URL, { env, proxy }: HttpOptions): URL | undefined {
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || '';
  const direct = variable('no_proxy')
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ''))
    .some((entry) => entry === '*' || [url.hostname, url.host].some((host) => `.${host}`.endsWith(`.${entry}`)));
  const chosen = proxy ?? (direct ? '' : variable(`${url.protocol.slice(0, -1)}_proxy`) || variable('all_proxy'));
  return chosen ? new URL(chosen.includes('://') ? chosen : `http://${chosen}`) : undefined;
}
