// The pages of the simple repository API: PEP 503, with 592 (yanks), 629 (version) and 658/714 (sidecars).
import { type Entry, isListed, type Project } from './project';

export function renderProjectPage(name: string, { rev, entries }: Project): string {
  const head = [`<meta name="gpu-wheels:rev" content="${rev}">`, `<title>Links for ${name}</title>`];
  return renderPage(head, entries.filter(isListed).map(renderLink));
}

export function renderRootPage(projects: Iterable<string>): string {
  const links = [...new Set(projects)].sort().map((name) => `<a href="${name}/">${name}</a>`);
  return renderPage(['<title>Simple index</title>'], links);
}

/** Undefined for a page that we did not write. */
export function revisionOfPage(page: string): number | undefined {
  const match = /<meta name="gpu-wheels:rev" content="(\d+)">/.exec(page);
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

function renderLink({ filename, sha256, requiresPython, metadata, uploadedAt, yanked }: Entry): string {
  const attributes = Object.entries({
    // Encoded, because S3 reads a bare "+" as a space.
    href: `../../files/${sha256}/${encodeURIComponent(filename)}#sha256=${sha256}`,
    'data-requires-python': requiresPython,
    'data-core-metadata': `sha256=${metadata.sha256}`,
    'data-dist-info-metadata': `sha256=${metadata.sha256}`,
    'data-upload-time': uploadedAt,
    'data-yanked': yanked,
  }).flatMap(([name, value]) => (value === undefined ? [] : `${name}="${escapeHtml(value)}"`));
  return `<a ${attributes.join(' ')}>${escapeHtml(filename)}</a>`;
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

/** Gives ASCII, since pip has no header to tell it the encoding of a page in a directory. */
function escapeHtml(text: string): string {
  return text.replace(/[&<>"]|[^ -~]/gu, (char) => ENTITIES[char] ?? `&#${char.codePointAt(0)};`);
}
