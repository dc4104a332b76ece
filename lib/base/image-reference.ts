// The names of container images, as the OCI distribution specification and docker define them.
import { InputError } from './errors';
import { quote } from './text';

export const DOCKER_HUB = 'docker.io';

export interface ImageReference {
  /** The registry's host, with its port; `docker.io` where none is written. */
  readonly registry: string;
  /** On Docker Hub, `ubuntu` is `library/ubuntu`. */
  readonly repository: string;
  /** `latest` where neither a tag nor a digest is written. */
  readonly tag?: string;
  readonly digest?: string;
  readonly ecr?: EcrRegistry;
}

export interface EcrRegistry {
  readonly account: string;
  readonly region: string;
}

const HOST_LABEL = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/i;
const IPV6_ADDRESS = /^\[[0-9a-f:]+\]$/i;
const PATH_PART = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$/;
const MAX_NAME = 255;
/** More than the longest name, tag and digest together. */
const MAX_TEXT = 1000;
const ECR = /^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$/;

/** Reads `[registry/]repository[:tag][@digest]`. It throws what `imageProblem` says. */
export function parseImage(text: string): ImageReference {
  const problem = imageProblem(text);
  if (problem) throw new InputError(problem);
  const { host, path, tag, digest } = split(text);
  const registry = host === undefined ? DOCKER_HUB : normalizeRegistry(host);
  return {
    registry,
    repository: (registry === DOCKER_HUB && path.length === 1 ? ['library', ...path] : path).join('/'),
    tag: tag ?? (digest ? undefined : 'latest'),
    digest,
    ecr: ecrRegistry(registry),
  };
}

/** Why a text does not name an image, and how to write one. Undefined if it does name one. */
export function imageProblem(text: string): string | undefined {
  const why = brokenRule(text);
  return why && `${quote(text)} is not an image: ${why}. Write one like nvcr.io/nvidia/pytorch:25.01-py3.`;
}

function brokenRule(text: string): string | undefined {
  const tooLong = `a name has at most ${MAX_NAME} characters`;
  if (text.length > MAX_TEXT) return tooLong;
  if (text.includes('://')) return 'an image has no scheme, such as https://';
  const { name, host, path, tag, digest } = split(text);
  if (name.length > MAX_NAME) return tooLong;
  if (host !== undefined && !isHost(host)) return `${quote(host)} is not a host`;
  if (!path.every((part) => PATH_PART.test(part))) {
    return 'a name has lower-case letters and digits, joined by one ".", "_" or "/", by "__" or by dashes';
  }
  if (tag !== undefined && !TAG.test(tag)) {
    return 'a tag has up to 128 letters, digits, "_", "." and "-", and starts with neither of the last two';
  }
  if (digest !== undefined && !isDigest(digest)) {
    return 'a digest is "sha256:" and 64 lower-case hexadecimal digits, or "sha512:" and 128';
  }
  return undefined;
}

function split(text: string): { name: string; host?: string; path: string[]; tag?: string; digest?: string } {
  const [, name = '', tag, digest] = /^(.*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  return { name, host: hasHost ? first : undefined, path: hasHost ? rest : [first, ...rest], tag, digest };
}

function isHost(text: string): boolean {
  const host = text.replace(/:\d+$/, '');
  return IPV6_ADDRESS.test(host) || host.split('.').every((label) => HOST_LABEL.test(label));
}

/** Docker Hub goes by several hosts. */
export function normalizeRegistry(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

function ecrRegistry(host: string): EcrRegistry | undefined {
  const [, account, region] = ECR.exec(host) ?? [];
  return account && region ? { account, region } : undefined;
}

/** Whether the text is a digest with no name before it, which is the id of an image that only this machine has. */
export function isDigest(text: string): boolean {
  return DIGEST.test(text);
}

/** The full name, which docker and podman read alike. A digest makes the tag needless. */
export function formatImage({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${digest ? `@${digest}` : `:${tag}`}`;
}
