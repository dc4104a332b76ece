// Another index, which takes files by PyPI's upload API: where it is, how to log in, and what it lists.
import { text } from 'node:stream/consumers';
import { mapConcurrently } from '../../base/collections';
import { CodedError, InputError, messageOf } from '../../base/errors';
import { digestStream } from '../../base/hash';
import { basicAuthorization, httpRequest, type Login } from '../../system/http';
import { type Link, readIndex } from '../../system/simple-index';
import { isSdist, parseFilename, parseWheelFilename, sdistFilename } from '../../wheels/names';

const PROJECTS_AT_ONCE = 4;

export interface Repository {
  readonly uploadUrl: URL;
  /** Its `simple/` pages, from which an upload is read back. */
  readonly indexUrl: URL;
  /** Absent for trusted publishing, and for an index that asks for none. */
  readonly login?: Login;
  /** Set where the pages also list the files of other indexes: the path under which its own files lie. */
  readonly ownPath?: string;
}

export function describeRepository(
  urls: { repositoryUrl: string; indexUrl?: string },
  env: NodeJS.ProcessEnv,
): Repository {
  const uploadUrl = parseUrl('--repository-url', urls.repositoryUrl);
  if (/\/\+?simple\/?$/.test(uploadUrl.pathname)) {
    throw new InputError(
      `--repository-url takes the address for uploads, and ${uploadUrl} is the one that pip installs from. ` +
        'The address for uploads is usually the same without "simple/". PyPI\'s is https://upload.pypi.org/legacy/.',
    );
  }
  const indexUrl = urls.indexUrl === undefined ? usualIndexUrl(uploadUrl) : parseUrl('--index-url', urls.indexUrl);
  return { uploadUrl, indexUrl, login: loginIn(env) };
}

/** devpi, which names itself in every answer, keeps its pages at `+simple/` and lists its base indexes' files there too. */
export async function adaptToDevpi(repository: Repository, signal: AbortSignal): Promise<Repository> {
  const { uploadUrl } = repository;
  if (isPypi(uploadUrl)) return repository;
  const options = { env: process.env, signal, method: 'HEAD', follow: () => false } as const;
  const answer = await httpRequest(uploadUrl, options).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new CodedError('index', `Cannot reach ${uploadUrl}: ${messageOf(error)}. Check --repository-url.`);
  });
  answer.body.resume();
  if (!answer.headers['x-devpi-api-version']) return repository;
  const ownPath = uploadUrl.pathname.replace(/\/?$/, '/');
  return { ...repository, indexUrl: new URL(`${ownPath}+simple/`, uploadUrl), ownPath };
}

/** devpi and pypiserver, which name themselves at the address for uploads, store a wheel without looking into it. */
export async function takesAnyWheel(repository: Repository, signal: AbortSignal): Promise<boolean> {
  const { uploadUrl } = repository;
  if (isPypi(uploadUrl)) return false;
  const { headers, body } = await fetchFrom(repository, uploadUrl, signal, 'text/html', () => false);
  return /Welcome to pypiserver/.test(await text(body)) || 'x-devpi-api-version' in headers;
}

export const isPypi = ({ hostname }: URL): boolean => /(^|\.)pypi\.org$/.test(hostname);

function parseUrl(flag: string, written: string): URL {
  // The text is not quoted in these messages, since it may hold a password.
  const url = URL.canParse(written) ? new URL(written) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new InputError(`${flag} takes a URL that starts with https:// or http://.`);
  if (url.username || url.password) {
    throw new InputError(
      `${flag} holds a login, which other users of this machine could read. Put it in TWINE_USERNAME and TWINE_PASSWORD.`,
    );
  }
  return url;
}

/** PyPI takes uploads at `upload.pypi.org/legacy/`. Other indexes keep their pages under the address for uploads. */
function usualIndexUrl(uploadUrl: URL): URL {
  const url = new URL(uploadUrl);
  if (isPypi(url)) url.hostname = url.hostname.replace(/^upload\./, '');
  url.pathname = url.pathname.replace(/(\/legacy)?\/?$/, '/simple/');
  return url;
}

function loginIn(env: NodeJS.ProcessEnv): Login | undefined {
  // A secret that was saved from an editor often ends in a line break.
  const read = (name: string) => env[name]?.replace(/^\uFEFF|[\r\n]+$/g, '') || undefined;
  const logins = [
    { username: read('TWINE_USERNAME'), password: read('TWINE_PASSWORD') },
    { username: read('UV_PUBLISH_USERNAME'), password: read('UV_PUBLISH_PASSWORD') },
    { password: read('UV_PUBLISH_TOKEN') },
  ];
  const { username = '__token__', password } = logins.find((login) => login.password) ?? {};
  return password === undefined ? undefined : { username, password };
}

/**
 * The name under which a wheel is sent and looked for: `my_core-1.0-…` for `My.Core-1.0-…`, which older builders write.
 * uv sends no other spelling, and installers take both for the same file.
 */
export function normalFilename(filename: string): string {
  if (isSdist({ filename })) return sdistFilename(parseFilename(filename));
  const { project, version, build, tag } = parseWheelFilename(filename);
  return `${[project.replaceAll('-', '_'), version, build, tag].filter(Boolean).join('-')}.whl`;
}

/** An index may list old files whose names today's rules do not allow. */
function withNormalName(link: Link): Link[] {
  try {
    return [{ ...link, filename: normalFilename(link.filename) }];
  } catch {
    return [];
  }
}

export interface Holdings {
  /** The SHA-256 of each of the wanted files that the repository lists, by its normal name. */
  readonly hashes: ReadonlyMap<string, string>;
  /** Every file of their projects, under its normal name. */
  readonly links: readonly Link[];
}

export async function readHoldings(
  repository: Repository,
  wanted: readonly { project: string; filename: string }[],
  signal: AbortSignal,
): Promise<Holdings> {
  const { indexUrl, ownPath = '' } = repository;
  const readProject = (project: string) =>
    readIndex(indexUrl.href, project, async (url, accept) => {
      // pypiserver sends a reader on to PyPI for a project that it lacks, and PyPI's files are not its own.
      const page = await fetchFrom(repository, url, signal, accept, ({ host }) => host === indexUrl.host);
      return page.status >= 300 && page.status < 400 ? { ...page, status: 404 } : page;
    });
  try {
    const projects = new Set(wanted.map(({ project }) => project));
    const listed = (await mapConcurrently(projects, PROJECTS_AT_ONCE, readProject)).flat();
    const links = listed.filter(({ url }) => url.pathname.startsWith(ownPath)).flatMap(withNormalName);
    const held = links.filter((link) => wanted.some(({ filename }) => normalFilename(filename) === link.filename));
    const hashes = await mapConcurrently(
      held,
      1,
      async (link) => [link.filename, await hashOf(repository, link, signal)] as const,
    );
    return { hashes: new Map(hashes), links };
  } catch (error) {
    signal.throwIfAborted();
    throw new CodedError(
      'index',
      `Cannot read what ${indexUrl} lists: ${messageOf(error)}. Check the address and the login. If pip reads the index at another address, give that with --index-url.`,
    );
  }
}

/** A page may give another kind of hash, or none. */
async function hashOf(repository: Repository, { url, hashes, filename }: Link, signal: AbortSignal): Promise<string> {
  if (hashes.sha256) return hashes.sha256.toLowerCase();
  const { status, body } = await fetchFrom(repository, url, signal);
  const { sha256 } = await digestStream(body);
  if (status !== 200) throw new Error(`it answered ${status} for ${filename}`);
  return sha256;
}

function fetchFrom(
  { indexUrl, login }: Repository,
  start: URL,
  signal: AbortSignal,
  accept?: string,
  follow?: (url: URL) => boolean,
) {
  // PyPI's pages are public, so the token is not sent when they are read.
  const authorization = ({ origin }: URL) =>
    login && !isPypi(indexUrl) && origin === indexUrl.origin
      ? basicAuthorization(login.username, login.password)
      : undefined;
  return httpRequest(start, { env: process.env, signal, accept, authorization, follow });
}
