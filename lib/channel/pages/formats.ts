// The pages of the simple repository API. In HTML: PEP 503, with 592 (yanks), 629 (version) and 658/714 (sidecars).
// In JSON: PEP 691, with the sizes and upload times of PEP 700.

import * as z from 'zod';
import { tryJson } from '../../base/json';
import type { Headers, Store } from '../../store/store';
import { eachTag, isSdist, parseWheelFilename, wheelsAmong } from '../../wheels/names';
import { admits, compareVersions, isPrerelease } from '../../wheels/version';
import { channelKeys, HEADERS, type IndexName } from '../layout';
import { type Entry, isInstallable, isListed, type Project, readProject } from '../records/project';

export function renderProjectPage(name: string, { rev, entries }: Project): string {
  const head = [`<meta name="gpu-wheels:rev" content="${rev}">`, `<title>Links for ${name}</title>`];
  return renderPage(head, shownAmong(entries).map(renderLink));
}

const HELD_BACK =
  'This channel has wheels that may spare you the compile, in an earlier version or in a variant index.';

/**
 * Installers take the highest version, even if they must compile it and a lower one has a wheel. So an sdist is offered
 * only beside wheels that serve everyone whom older ones did. Any other is shown as yanked, which leaves it to exact pins.
 */
function shownAmong(entries: readonly Entry[]): Entry[] {
  const listed = entries.filter(isListed);
  if (!listed.some(isSdist)) return listed;
  const wheels = wheelsAmong(listed.filter(isInstallable));
  // Some users take pre-releases, and most do not.
  const [ofAll, ofFinal] = [highestByTag(wheels), highestByTag(wheels.filter(({ version }) => !isPrerelease(version)))];
  const isOffered = (sdist: Entry): boolean =>
    sparesCompile(ofAll, sdist) && (isPrerelease(sdist.version) || sparesCompile(ofFinal, sdist));
  return listed.map((entry) =>
    isSdist(entry) && !isOffered(entry) ? { ...entry, yanked: entry.yanked ?? HELD_BACK } : entry,
  );
}

/** The entries are in version order, so each tag ends up with its highest version. */
function highestByTag(wheels: readonly Entry[]): Map<string, string> {
  const tagsOf = ({ filename }: Entry): string[] => eachTag(parseWheelFilename(filename).tag);
  return new Map(wheels.flatMap((wheel) => tagsOf(wheel).map((tag) => [tag, wheel.version])));
}

/** Whether everyone whom some wheel serves has one that is as new as the sdist. */
function sparesCompile(highest: ReadonlyMap<string, string>, { version, requiresPython = '' }: Entry): boolean {
  const behind = [...highest.keys()].filter((tag) => compareVersions(highest.get(tag) ?? '', version) < 0);
  const isRuledOut = (tag: string): boolean => {
    const [, major, minor] = /^cp(\d)(\d+)-cp/.exec(tag) ?? [];
    return minor !== undefined && !admits(requiresPython, `${major}.${minor}.99`);
  };
  const servesAll = highest.has('py3-none-any') && !behind.includes('py3-none-any');
  return servesAll || (behind.length < highest.size && behind.every(isRuledOut));
}

export function renderRootPage(projects: Iterable<string>): string {
  const links = [...new Set(projects)].sort().map((name) => `<a href="${name}/">${name}</a>`);
  return renderPage(['<title>Simple index</title>'], links);
}

/** A page says its revision within this many bytes of its start. */
export const HEAD_BYTES = 1024;

/** Undefined for a page that we did not write. */
export function revisionOfPage(page: Buffer): number | undefined {
  const match = /<meta name="gpu-wheels:rev" content="(\d+)">/.exec(page.toString('utf8', 0, HEAD_BYTES));
  return match ? Number(match[1]) : undefined;
}

export function projectsOfRootPage(page: string): string[] {
  return page.match(/(?<=<a href=")[a-z0-9-]+(?=\/")/g) ?? [];
}

function renderPage(head: string[], links: string[]): string {
  return [
    '<!DOCTYPE html>',
    '<html lang="en">',
    '<head>',
    '<meta charset="utf-8">',
    '<meta name="pypi:repository-version" content="1.0">',
    ...head,
    '</head>',
    '<body>',
    ...links.map((link) => `${link}<br>`),
    '</body>',
    '</html>',
    '',
  ].join('\n');
}

/** Relative to the project's page. The name is encoded, because S3 reads a bare "+" as a space. */
const fileLink = ({ sha256, filename }: Entry): string => `../../files/${sha256}/${encodeURIComponent(filename)}`;

function renderLink(entry: Entry): string {
  const { filename, sha256, requiresPython, metadata, uploadedAt, yanked } = entry;
  const href = `${fileLink(entry)}#sha256=${sha256}`;
  const sidecar = `"sha256=${metadata.sha256}"`;
  // An sdist's PKG-INFO may leave out what its build requires of users.
  const sidecars = isSdist(entry) ? '' : ` data-core-metadata=${sidecar} data-dist-info-metadata=${sidecar}`;
  return (
    `<a href="${href}"${textAttribute('data-requires-python', requiresPython)}` +
    `${sidecars} data-upload-time="${uploadedAt}"` +
    `${textAttribute('data-yanked', yanked)}>${escapeHtml(filename)}</a>`
  );
}

function textAttribute(name: string, text: string | undefined): string {
  return text === undefined ? '' : ` ${name}="${escapeHtml(text)}"`;
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

/** Gives ASCII, since pip has no header to tell it the encoding of a page in a directory. */
function escapeHtml(text: string): string {
  return text.replace(/[&<>"]|[^ -~]/gu, (char) => ENTITIES[char] ?? `&#${char.codePointAt(0)};`);
}

const META = { 'api-version': '1.1' };

export function renderProjectJson(name: string, { rev, entries }: Project): string {
  const listed = shownAmong(entries);
  const versions = [...new Set(listed.map(({ version }) => version))];
  // The standard leaves keys that start with "_" to the server.
  return `${JSON.stringify({ meta: { _rev: rev, ...META }, name, versions, files: listed.map(describeFile) })}\n`;
}

export function renderRootJson(projects: Iterable<string>): string {
  return `${JSON.stringify({ meta: META, projects: [...new Set(projects)].sort().map((name) => ({ name })) })}\n`;
}

/** Reads the start of a project's page. Undefined for a page that we did not write. */
export function revisionOfJson(page: Buffer): number | undefined {
  const match = /^\{"meta":\{"_rev":(\d+),/.exec(page.toString('utf8', 0, 64));
  return match ? Number(match[1]) : undefined;
}

const RootPage = z.object({ projects: z.array(z.object({ name: z.string() })) });

/** None for a page that is absent or damaged. */
export function projectsOfRootJson(page: string): string[] {
  return RootPage.safeParse(tryJson(page)).data?.projects.map(({ name }) => name) ?? [];
}

function describeFile(entry: Entry) {
  const { filename, sha256, size, requiresPython, metadata, uploadedAt, yanked } = entry;
  return {
    filename,
    url: fileLink(entry),
    hashes: { sha256 },
    size,
    'upload-time': uploadedAt,
    'requires-python': requiresPython,
    // The older name of this key, which the HTML form also has, is left out: in JSON it crashes some versions of pip
    // (PEP 714).
    'core-metadata': isSdist(entry) ? undefined : { sha256: metadata.sha256 },
    yanked: yanked === '' || yanked,
  };
}

/**
 * A project's page, or without a project the index's root page, for a server that can run code. The JSON is made on
 * the spot, so a channel that has not been migrated has it too.
 */
export async function readPage(
  store: Store,
  { index, project }: { index: IndexName; project?: string },
  prefersJson: boolean,
): Promise<{ text: string; headers: Headers } | undefined> {
  const record = prefersJson && project !== undefined && (await readProject(store, { index, project }));
  if (record) return { text: renderProjectJson(project, record), headers: HEADERS.jsonPage };

  const folder = project === undefined ? channelKeys.rootPage(index) : channelKeys.projectPage({ index, project });
  // An empty channel has no root page.
  const fallback = index === undefined && project === undefined ? renderRootPage([]) : undefined;
  const text = (await store.get(`${folder}index.html`))?.body.toString() ?? fallback;
  if (text === undefined) return undefined;
  return prefersJson && project === undefined
    ? { text: renderRootJson(projectsOfRootPage(text)), headers: HEADERS.jsonPage }
    : { text, headers: HEADERS.page };
}
