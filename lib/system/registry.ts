// Asks a registry for the digest of an image. Neither docker nor podman can do that without pulling the image.

import { json } from 'node:stream/consumers';
import * as z from 'zod';
import { CodedError, codeOf } from '../base/errors';
import { digestStream } from '../base/hash';
import { DOCKER_HUB, type ImageReference, isDigest } from '../base/image-reference';
import { quote } from '../base/text';
import { basicAuthorization, type HttpOptions, type HttpResponse, httpRequest, isPrivate, type Login } from './http';

/** The list types are included so that the digest covers every architecture, and each machine pulls its own. */
const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');

interface Caller extends Pick<HttpOptions, 'env' | 'signal'> {
  /** Gets each token that a registry gives. */
  readonly mask: (secret: string) => void;
}

const Token = z.object({ token: z.string().optional(), access_token: z.string().optional() });

/** The digest of an image's manifest. Docker Hub does not count a HEAD request as a pull. */
export async function fetchDigest(image: ImageReference, login: Login | undefined, caller: Caller): Promise<string> {
  const anonymous = await firstContact(image, caller);
  const { url } = anonymous;
  const challenge = anonymous.status === 401 ? anonymous.headers['www-authenticate']?.toString() : undefined;
  const header = challenge && (await answer(challenge, image, login, caller));
  const options = { ...manifestOptions(caller), authorization: onlyTo(url, header) };

  const head = header ? await httpRequest(url, options) : anonymous;
  head.body.resume();
  if (head.status !== 200) throw explainStatus(head, image, login);
  // A registry may answer with a digest of another algorithm than the one that was asked for.
  if (image.digest) return image.digest;
  const named = String(head.headers['docker-content-digest']);
  if (isDigest(named)) return named;

  const manifest = await httpRequest(url, { ...options, method: 'GET' });
  const { sha256 } = await digestStream(manifest.body);
  if (manifest.status !== 200) throw explainStatus(manifest, image, login);
  return `sha256:${sha256}`;
}

function manifestOptions({ env, signal }: Caller): HttpOptions {
  return { env, signal, method: 'HEAD', accept: MANIFEST_TYPES, timeoutSeconds: 20, retries: 2 };
}

async function firstContact(image: ImageReference, caller: Caller): Promise<HttpResponse> {
  const host = image.registry === DOCKER_HUB ? 'registry-1.docker.io' : image.registry;
  const place = `//${host}/v2/${image.repository}/manifests/${image.digest ?? image.tag}`;
  const plain = new URL(`http:${place}`);
  const response = await httpRequest(new URL(`https:${place}`), manifestOptions(caller)).catch((error) => {
    // Like docker, we speak plain HTTP to a registry on this machine.
    if (!/^(EPROTO|ERR_SSL_)/.test(codeOf(error) ?? '') || !isPrivate(plain)) throw error;
    return httpRequest(plain, manifestOptions(caller));
  });
  response.body.resume();
  return response;
}

/** The `Authorization` header that meets a `WWW-Authenticate` challenge. */
async function answer(
  challenge: string,
  image: ImageReference,
  login: Login | undefined,
  { env, signal, mask }: Caller,
): Promise<string | undefined> {
  const basic = login && basicAuthorization(login.username, login.password);
  const bearer = parseChallenges(challenge).find(
    ({ scheme, parameters }) => scheme === 'bearer' && parameters.has('realm'),
  );
  if (!bearer) return basic;

  const { realm = '', service, scope = `repository:${image.repository}:pull` } = Object.fromEntries(bearer.parameters);
  if (!URL.canParse(realm)) throw new CodedError('registry', `its token server, ${quote(realm)}, is not a URL.`);
  const url = new URL(realm);
  if (service) url.searchParams.set('service', service);
  for (const one of scope.split(' ').filter(Boolean)) url.searchParams.append('scope', one);
  const response = await httpRequest(url, { env, signal, authorization: onlyTo(url, basic) });
  if (response.status !== 200) {
    response.body.resume();
    throw explainStatus(response, image, login);
  }
  const { token, access_token = '' } = Token.parse(await json(response.body));
  mask(token || access_token);
  return `Bearer ${token || access_token}`;
}

function onlyTo(allowed: URL, header: string | undefined): HttpOptions['authorization'] {
  return (url) => (url.origin === allowed.origin && isPrivate(url) ? header : undefined);
}

function explainStatus({ status }: HttpResponse, { registry, ecr }: ImageReference, login?: Login): CodedError {
  const logIn = `name a secret for ${registry} under "registries"`;
  const denied = ecr
    ? "Check the repository's name, and that its policy lets this account pull."
    : `Check the image's name, and ${login ? 'that the secret may read it' : `if it is private, ${logIn}`}.`;
  const advice = new Map([
    [401, denied],
    [403, denied],
    [404, 'It has no such image or tag.'],
    [429, `It limits pulls. Try later${login ? '' : `, or ${logIn}`}.`],
  ]);
  return new CodedError('registry', `it answered ${status}. ${advice.get(status) ?? 'Try again later.'}`);
}

interface Challenge {
  /** In lower case, such as `bearer`. */
  readonly scheme: string;
  /** By their names in lower case. */
  readonly parameters: ReadonlyMap<string, string>;
}

/** A word alone starts a challenge. A word with a value, quoted or bare, is a parameter of the last one. */
const ITEM = /([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** The ways to log in that a `WWW-Authenticate` header offers (RFC 9110). Several such headers are joined with commas. */
function parseChallenges(header: string): Challenge[] {
  const challenges: { scheme: string; parameters: Map<string, string> }[] = [];
  for (const [, word = '', quoted, bare] of header.matchAll(ITEM)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.push({ scheme: word.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(word.toLowerCase(), value);
  }
  return challenges;
}
