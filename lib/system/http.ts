// Requests by undici, with what pip and docker would choose anew at each redirect: the login, the certificates, the proxy.
import { unescape as unquote } from 'node:querystring';
import type { Readable } from 'node:stream';
import { type ConnectionOptions, rootCertificates } from 'node:tls';
import type { Dispatcher } from 'undici';
import { CodedError, codeOf } from '../base/errors';
import { backoff, retry } from '../base/retry';

const MAX_REDIRECTS = 10;
const TEMPORARY_STATUSES = [429, 500, 502, 503, 504];
const TEMPORARY_ERRORS = ['ECONNRESET', 'EPIPE', 'ETIMEDOUT', 'EAI_AGAIN', 'UND_ERR_SOCKET'];

/** The variable that holds, as PEM text, authorities to trust beside the usual ones. */
export const CERTIFICATES = 'GPU_WHEELS_CA_CERTIFICATES';

export interface Login {
  readonly username: string;
  readonly password: string;
}

export interface HttpOptions {
  /** For `https_proxy`, `http_proxy`, `no_proxy` and `CERTIFICATES`. */
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly method?: 'GET' | 'HEAD';
  readonly accept?: string;
  /** Called again after each redirect, so that credentials are not sent on to another host. */
  readonly authorization?: (url: URL) => string | undefined;
  /** Whether to follow a redirect to there. If not, the redirect is the response. By default all are followed. */
  readonly follow?: (url: URL) => boolean;
  readonly tls?: (url: URL) => Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'rejectUnauthorized'>;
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
  readonly headers: Dispatcher.ResponseData['headers'];
  /** The caller must read it, or call `resume` to discard it. */
  readonly body: Readable;
}

export async function httpRequest(start: URL, options: HttpOptions): Promise<HttpResponse> {
  let url = start;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await retry(() => send(url, options), {
      pauses: backoff(Math.min(options.retries ?? 3, 100), 300),
      ifError: (error) => TEMPORARY_ERRORS.includes(codeOf(error) ?? ''),
      ifResult: ({ status }) => TEMPORARY_STATUSES.includes(status),
      onDropped: ({ body }) => body.resume(),
      signal: options.signal,
    });
    const { status, headers, body } = response;
    const next = status >= 300 && status < 400 && headers.location ? new URL(`${headers.location}`, url) : undefined;
    if (!next || options.follow?.(next) === false) return response;
    body.resume();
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

async function send(url: URL, options: HttpOptions): Promise<HttpResponse> {
  // It takes longer to load than most commands take to run.
  const { Agent, Pool, ProxyAgent, request } = (await import('undici')).default;
  const { method, accept = '*/*', timeoutSeconds = 60 } = options;
  // A socket of Node 20 never takes its listener off a signal, so it gets one that is not shared.
  const signal = AbortSignal.any([options.signal]);
  const timeout = Math.ceil(timeoutSeconds * 1000);
  const added = options.env[CERTIFICATES];
  const connect = { ca: added ? [...rootCertificates, added] : undefined, ...options.tls?.(url), signal, timeout };
  const proxy = proxyFor(url, options);
  const dispatcher = proxy
    ? new ProxyAgent({
        uri: proxy.origin,
        token: authorizationIn(proxy),
        // Plain HTTP is handed to the proxy whole, since many allow tunnels only for HTTPS.
        proxyTunnel: false,
        requestTls: connect,
        proxyTls: { ca: connect.ca, signal, timeout },
        clientFactory: (origin, settings) => new Pool(origin, { ...settings, headersTimeout: timeout }),
      })
    : new Agent({ connect });
  const { statusCode, headers, body } = await request(url, {
    dispatcher,
    method,
    signal,
    headers: {
      accept,
      'accept-encoding': 'identity',
      'user-agent': 'gpu-wheels',
      authorization: options.authorization?.(url),
    },
    headersTimeout: timeout,
    bodyTimeout: timeout,
    reset: true,
  }).catch((error: unknown) => {
    if (!codeOf(error)?.endsWith('_TIMEOUT')) throw error;
    throw new CodedError('ETIMEDOUT', `no answer in ${timeoutSeconds} seconds`);
  });
  // A body that is discarded may break off unheard.
  return { status: statusCode, url, headers, body: body.on('error', () => {}) };
}

/** As pip chooses it. To undici 6, `no_proxy=example.com` leaves out `pypi.example.com`, and `all_proxy` means nothing. */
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
