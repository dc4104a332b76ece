// Reads what an index or a `find-links` place offers: PEP 503 (HTML), PEP 691 (JSON) and PEP 592 (yanks).

import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import { unescape as unquote } from 'node:querystring';
import { text } from 'node:stream/consumers';
import { rootCertificates } from 'node:tls';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { Parser } from 'htmlparser2';
import * as z from 'zod';
import { CodedError } from '../base/errors';
import { authorizationIn, basicAuthorization, type HttpOptions, type HttpResponse, httpRequest } from './http';
import { homeOf, type PipSettings } from './pip-config';

const ACCEPT = 'application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.1, text/html;q=0.01';
const ARCHIVE = /\.(tar\.gz|tgz|zip|whl)$/i;

export interface Link {
  readonly url: URL;
  readonly filename: string;
  /** By the name of the algorithm. */
  readonly hashes: Readonly<Record<string, string>>;
  /** The reason, which may be empty, if the file is yanked. */
  readonly yanked?: string;
  /** The versions of Python that the file is for, as specifiers. */
  readonly requiresPython?: string;
  /** When the file was uploaded, in ISO 8601. Only JSON pages tell. */
  readonly uploadedAt?: string;
}

const JsonVersion = z.object({ meta: z.object({ 'api-version': z.string() }) });
const JsonPage = z.object({
  files: z.array(
    z.object({
      filename: z.string(),
      url: z.string(),
      hashes: z.record(z.string(), z.string()).nullish(),
      yanked: z.union([z.boolean(), z.string()]).nullish(),
      'upload-time': z.string().nullish(),
      'requires-python': z.string().nullish(),
    }),
  ),
});

export function readIndex(index: string, project: string, session: PipSession): Promise<Link[]> {
  const page = urlOf(index);
  page.pathname = posix.join(page.pathname, project, page.protocol === 'file:' ? 'index.html' : '/');
  return readPage(page, session);
}

/** `place` is a folder, a page of links or one file. */
export async function readFindLinks(place: string, session: PipSession): Promise<Link[]> {
  const url = urlOf(place);
  if (ARCHIVE.test(url.pathname)) return [linkTo(url)];
  if (url.protocol !== 'file:' || !statSync(url).isDirectory()) return readPage(url, session);
  return readdirSync(url).map((name) => linkTo(pathToFileURL(join(fileURLToPath(url), name))));
}

async function readPage(page: URL, session: PipSession): Promise<Link[]> {
  const { status, url, headers, body } = await session(page, ACCEPT);
  const content = await text(body);
  if (status === 404) return [];
  if (status !== 200) throw new CodedError('index', `it answered ${status}`);
  const links = headers['content-type']?.includes('json') ? jsonLinks(content, url) : htmlLinks(content, url);
  // A server must not make us read files of this machine.
  return links.filter((link) => link.url.protocol !== 'file:' || page.protocol === 'file:');
}

function jsonLinks(content: string, base: URL): Link[] {
  const json: unknown = JSON.parse(content);
  checkApiVersion(JsonVersion.safeParse(json).data?.meta['api-version']);
  const page = JsonPage.safeParse(json).data;
  if (!page) throw new CodedError('index', 'its answer is not a page of the simple API');
  return page.files.map((file) => ({
    url: new URL(file.url, base),
    filename: file.filename,
    hashes: file.hashes ?? {},
    yanked: file.yanked === true ? '' : file.yanked || undefined,
    requiresPython: file['requires-python'] ?? undefined,
    uploadedAt: file['upload-time'] ?? undefined,
  }));
}

function htmlLinks(content: string, page: URL): Link[] {
  const links: Link[] = [];
  let base = page;
  const onopentag = (tag: string, attributes: Record<string, string>): void => {
    const { href, 'data-yanked': yanked, 'data-requires-python': requiresPython } = attributes;
    if (tag === 'meta' && attributes.name === 'pypi:repository-version') checkApiVersion(attributes.content);
    if (!href || !URL.canParse(href, base.href)) return;
    if (tag === 'base') base = new URL(href, base);
    if (tag === 'a') links.push({ ...linkTo(new URL(href, base)), yanked, requiresPython });
  };
  new Parser({ onopentag }).end(content);
  return links;
}

/** A page of a later major version may mean something else by the same words (PEP 629). */
function checkApiVersion(version = '1.0'): void {
  if (Number.parseInt(version, 10) > 1) {
    throw new CodedError('index', `it uses version ${version} of the simple API, and gpu-wheels reads only version 1`);
  }
}

function linkTo(url: URL): Link {
  const hashes = Object.fromEntries(new URLSearchParams(url.hash.slice(1)));
  return { url, filename: unquote(posix.basename(url.pathname)), hashes };
}

function urlOf(place: string): URL {
  return URL.canParse(place) ? new URL(place) : pathToFileURL(place);
}

/** A keyword and its value, quoted or bare. `default` has none. */
const NETRC_FIELD = /(?<!\S)(?:default(?!\S)|(machine|login|password)\s+(?:"([^"]*)"|(\S+)))/g;

export type PipSession = (url: URL, accept?: string) => Promise<HttpResponse>;

/** Fetches URLs as pip would: with its certificates, proxy and credentials. */
export function pipSession(pip: PipSettings, { env, signal }: Pick<HttpOptions, 'env' | 'signal'>): PipSession {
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
    if (url.protocol === 'file:') return { status: 200, url, headers: {}, body: createReadStream(url) };
    return httpRequest(url, { ...options, accept });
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
