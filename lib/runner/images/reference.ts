import { InputError } from '../../base/errors';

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

const HOST = /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d+)?$/i;
const PATH_PART = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^sha256:[0-9a-f]{64}$/;
const ECR = /^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$/;

/** Reads `[registry/]repository[:tag][@digest]` as docker does. */
export function parseImage(text: string): ImageReference {
  const refuse = (why: string): never => {
    throw new InputError(`"${text}" is not an image: ${why}. Write one like nvcr.io/nvidia/pytorch:25.01-py3.`);
  };
  if (text.includes('://')) refuse('an image has no scheme');
  const [, name = '', tag, digest] = /^(.*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const parts = hasHost ? rest : [first, ...rest];

  if (hasHost && !HOST.test(first)) refuse(`"${first}" is not a host`);
  if (!parts.every((part) => PATH_PART.test(part)))
    refuse('a name has lower-case letters, digits, and . _ - / between');
  if (tag !== undefined && !TAG.test(tag)) refuse('a tag has up to 128 letters, digits, and . _ -');
  if (digest !== undefined && !isDigest(digest)) refuse('a digest is sha256: and 64 hexadecimal digits');

  const registry = hasHost ? normalizeRegistry(first) : DOCKER_HUB;
  return {
    registry,
    repository: (registry === DOCKER_HUB && parts.length === 1 ? ['library', ...parts] : parts).join('/'),
    tag: tag ?? (digest ? undefined : 'latest'),
    digest,
    ecr: ecrRegistry(registry),
  };
}

/** Docker Hub goes by several hosts. */
export function normalizeRegistry(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

function ecrRegistry(host: string): EcrRegistry | undefined {
  const [, account, region] = ECR.exec(host) ?? [];
  return account && region ? { account, region } : undefined;
}

/** Alone, a digest is the id of an image that only this machine has. */
export function isDigest(text: string): boolean {
  return DIGEST.test(text);
}

/** The full name, which docker and podman read alike. A digest makes the tag needless. */
export function formatImage({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${digest ? `@${digest}` : `:${tag}`}`;
}
