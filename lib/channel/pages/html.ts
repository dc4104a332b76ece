// The HTML form of the simple repository API: PEP 503, with 592 (yanks), 629 (version) and 658/714 (sidecars).
import { type Entry, isListed, type Project } from '../records/project';

export function renderProjectPage(name: string, { rev, entries }: Project): string {
  const head = [`<meta name="gpu-wheels:rev" content="${rev}">`, `<title>Links for ${name}</title>`];
  return renderPage(head, entries.filter(isListed).map(renderLink));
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
export const fileLink = ({ sha256, filename }: Entry): string =>
  `../../files/${sha256}/${encodeURIComponent(filename)}`;

function renderLink(entry: Entry): string {
  const { filename, sha256, requiresPython, metadata, uploadedAt, yanked } = entry;
  const href = `${fileLink(entry)}#sha256=${sha256}`;
  const sidecar = `"sha256=${metadata.sha256}"`;
  return (
    `<a href="${href}"${textAttribute('data-requires-python', requiresPython)}` +
    ` data-core-metadata=${sidecar} data-dist-info-metadata=${sidecar} data-upload-time="${uploadedAt}"` +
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
