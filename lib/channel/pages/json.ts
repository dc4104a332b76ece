// The JSON form of the simple repository API: PEP 691, with the sizes and upload times of PEP 700.
import * as z from 'zod';
import { type Entry, isListed, type Project } from '../records/project';
import { fileLink } from './html';

const META = { 'api-version': '1.1' };

export function renderProjectJson(name: string, { rev, entries }: Project): string {
  const listed = entries.filter(isListed);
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
  try {
    return RootPage.parse(JSON.parse(page)).projects.map(({ name }) => name);
  } catch {
    return [];
  }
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
    'core-metadata': { sha256: metadata.sha256 },
    yanked: yanked === '' || yanked,
  };
}
