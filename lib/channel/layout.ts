import type { Headers, Store, StoredFile } from '../store/store';
import { isSdist } from '../wheels/names';
import type { WheelInfo } from '../wheels/wheel-info';
import { type Release, type ReleaseRef, rankOf } from './records/release';

/** A variant index's name; undefined stands for the channel's own index. */
export type IndexName = string | undefined;

export interface ProjectRef {
  readonly index?: IndexName;
  readonly project: string;
}

export type IndexedWheel = WheelInfo & { readonly index?: IndexName };

/** A file of a job whose wheels go to `index`. An sdist serves every variant, so it is in the channel's own index. */
export const placed = (file: WheelInfo, index: IndexName): IndexedWheel => ({
  ...file,
  index: isSdist(file) ? undefined : index,
});

const compactDigits = (time: number) => new Date(time).toISOString().replace(/\D/g, '');
const within = (index: IndexName, key: string) => (index === undefined ? key : `${index}/${key}`);

/**
 * In S3, this folder holds each JSON page at the key of its HTML page. CloudFront looks here first, and so finds the
 * HTML page wherever there is no JSON page. No index can have this name.
 */
export const JSON_FOLDER = '_json';

/** Where each thing lies in a channel. A new top-level name must be reserved in `LAYOUT_FOLDERS`. */
export const channelKeys = {
  wheel: ({ index, sha256, filename }: IndexedWheel) => within(index, `files/${sha256}/${filename}`),
  sidecar: (wheel: IndexedWheel): string => `${channelKeys.wheel(wheel)}.metadata`,
  files: (index: IndexName) => within(index, 'files/'),
  name: ({ index, filename }: IndexedWheel) => within(index, `names/${filename}`),
  project: ({ index, project }: ProjectRef) => within(index, `projects/${project}.json`),
  projects: (index: IndexName) => within(index, 'projects/'),
  rootPage: (index: IndexName) => within(index, 'simple/'),
  projectPage: ({ index, project }: ProjectRef) => within(index, `simple/${project}/`),
  /** The overview page, which is for people and not for installers. */
  overview: 'index.html',
  index: (index: string) => `indexes/${index}`,
  indexes: 'indexes/',
  release: (id: string) => `releases/${encodeURIComponent(id)}.json`,
  releases: 'releases/',
  /** An empty file that marks a release as finished. Its name starts with the release's rank, written as a time. */
  dateMark: (release: ReleaseRef & { date: string }) =>
    `dates/${release.date}/${compactDigits(rankOf(release))}-${encodeURIComponent(release.id)}`,
  dateMarks: (date?: string) => (date === undefined ? 'dates/' : `dates/${date}/`),
  latest: 'latest.json',
  /** As `latest`, but it moves when a release gets its rank, and not when it is finished. */
  front: 'front.json',
  build: (buildKey: string) => `builds/${buildKey}.json`,
  lock: (sha256: string) => `builds/locks/${sha256}.json`,
  fixtures: (id: string) => `fixtures/${encodeURIComponent(id)}/`,
  allFixtures: 'fixtures/',
  latestFixtures: 'fixtures/latest.json',
  folderClaim: (folder: string) => `folders/${folder}`,
  inFolder: (folder: string, index: IndexName, name: string) => `${folder}/${within(index, name)}`,
};

/** A key as the path of a URL. S3 reads a bare "+" as a space. */
export const urlPathOf = (key: string): string => key.split('/').map(encodeURIComponent).join('/');

/** The releases that these keys mark as finished, by rank. */
export function releaseIdsOfMarks(keys: readonly string[]): string[] {
  const names = keys.map((key) => key.slice(key.lastIndexOf('/') + 1));
  return names.sort().map((name) => decodeURIComponent(name.replace(/^\d+-/, '')));
}

const FOR_EVER = 'max-age=31536000, immutable';

export const HEADERS = {
  wheel: { contentType: 'application/octet-stream', cacheControl: FOR_EVER },
  text: { contentType: 'text/plain; charset=utf-8', cacheControl: FOR_EVER },
  archive: { contentType: 'application/gzip', cacheControl: FOR_EVER },
  manifest: { contentType: 'application/json', cacheControl: FOR_EVER },
  page: { contentType: 'text/html; charset=utf-8', cacheControl: 'no-cache' },
  jsonPage: { contentType: 'application/vnd.pypi.simple.v1+json', cacheControl: 'no-cache' },
} satisfies Record<string, Headers>;

export function locateWheel(store: Store, wheel: IndexedWheel): { wheel: StoredFile; metadata: StoredFile } {
  return {
    wheel: { store, key: channelKeys.wheel(wheel), sha256: wheel.sha256, size: wheel.size },
    metadata: { store, key: channelKeys.sidecar(wheel), ...wheel.metadata },
  };
}

export function locateFixtures(
  store: Store,
  { id, fixtures }: Pick<Release, 'id' | 'fixtures'>,
): { archive: StoredFile; manifest: StoredFile } | undefined {
  return (
    fixtures && {
      archive: { store, key: `${channelKeys.fixtures(id)}fixtures.tar.gz`, ...fixtures.archive },
      manifest: { store, key: `${channelKeys.fixtures(id)}manifest.json`, ...fixtures.manifest },
    }
  );
}

/** By the id of the job. Jobs with the same lock share one file, in one release and across releases. */
export function locateLocks(store: Store, { provenance }: Pick<Release, 'provenance'>): Map<string, StoredFile> {
  return new Map(
    provenance?.locks?.map(({ job, ...lock }) => [job, { store, key: channelKeys.lock(lock.sha256), ...lock }]),
  );
}

/** The keys under a folder, less the folder's own name. */
export async function namesUnder(store: Store, folder: string): Promise<string[]> {
  const names: string[] = [];
  for await (const { key } of store.list(folder)) names.push(key.slice(folder.length));
  return names.filter(Boolean).sort();
}

/** How many small requests to have under way at once. */
export const REQUESTS = 16;

const LAYOUT_FOLDERS =
  'builds dates files fixtures folders front.json index.html indexes latest.json names projects releases simple'.split(
    ' ',
  );

/** Why `name` cannot be a variant index, which is a folder beside the channel's own; undefined if it can. */
export function indexNameProblem(name: string): string | undefined {
  if (!/^[A-Za-z0-9][\w.+-]{0,63}$/.test(name)) {
    return `"${name}" cannot name an index. Use up to 64 letters, digits, ".", "_", "+" and "-", starting with a letter or digit, such as "cu124".`;
  }
  if (LAYOUT_FOLDERS.includes(name.toLowerCase()) || /^\d{4}-\d\d-\d\d/.test(name)) {
    return `"${name}" cannot name an index, because a channel keeps its own files under that name. Choose another, such as "cu124".`;
  }
  return undefined;
}
