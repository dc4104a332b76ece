import { filter, valid } from '@renovatebot/pep440';
import { codeOf, InputError, messageOf } from '../../base/errors';
import { compareVersions, normalizeProject } from '../../wheels';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import { withoutCredentials } from '../http';
import type { PipSettings } from '../pip-config';
import type { PipSession } from './pip-session';
import { type Link, readFindLinks, readIndex } from './simple-index';

export interface Sdist extends Link {
  readonly version: string;
}

/** The sdist that pip would choose for a requirement such as `flash-attn==2.7.4`. */
export async function findSdist(
  requirement: string,
  pip: PipSettings,
  session: PipSession,
  { log, signal }: TaskContext,
): Promise<Sdist> {
  const [, name = '', specifiers = ''] = /^([\w.-]*)(.*)$/s.exec(requirement.replace(/\s/g, '')) ?? [];
  const project = normalizeProject(name);
  const problems: string[] = [];
  const ask = (place: string, reading: Promise<Link[]>): Promise<Link[]> =>
    reading.catch((error) => {
      signal.throwIfAborted();
      if (codeOf(error) !== 'ENOENT')
        problems.push(`Could not read ${withoutCredentials(place)}: ${messageOf(error)}.`);
      return [];
    });
  const pages = await Promise.all([
    ...pip.findLinks.map((place) => ask(place, readFindLinks(place, session))),
    ...pip.indexUrls.map((index) => ask(index, readIndex(index, project, session))),
  ]);
  const sdists = pages
    .flat()
    .flatMap((link) => asSdist(link, project) ?? [])
    .sort((a, b) => compareVersions(b.version, a.version) || Number(isZip(a)) - Number(isZip(b)));

  const chosen = choose(sdists, specifiers);
  if (chosen) {
    for (const problem of problems) log.line(problem);
    if (chosen.yanked !== undefined) log.line(`Warning: ${chosen.filename} is yanked. ${chosen.yanked}`.trim());
    return chosen;
  }
  if (problems.length === 0) throw new InputError(explainAbsence(requirement, sdists, pip));
  throw new JobFailure('infrastructure', [`Found no sdist of ${requirement}.`, ...problems].join('\n'));
}

/** As in pip, only an exact pin takes a yanked file, and a pre-release is taken if it is asked for or all there is. */
function choose(newestFirst: Sdist[], specifiers: string): Sdist | undefined {
  const best = (sdists: Sdist[]): Sdist | undefined => {
    const versions = sdists.map(({ version }) => version);
    const [version] = [...filter(versions, specifiers), ...filter(versions, specifiers, { prereleases: true })];
    return sdists.find((sdist) => sdist.version === version);
  };
  const exact = specifiers.split(',').some((specifier) => specifier.startsWith('==') && !specifier.endsWith('.*'));
  return best(newestFirst.filter(({ yanked }) => yanked === undefined)) ?? (exact ? best(newestFirst) : undefined);
}

/** Older sdists keep the dashes of their project's name, so any dash may be the one before the version. */
function asSdist(link: Link, project: string): Sdist | undefined {
  const stem = /^(.+)\.(?:tar\.gz|tgz|zip)$/i.exec(link.filename)?.[1] ?? '';
  const dash = [...stem.matchAll(/-/g)].find(({ index }) => normalizeProject(stem.slice(0, index)) === project);
  const version = dash && stem.slice(dash.index + 1);
  return version && valid(version) ? { ...link, version } : undefined;
}

export function isZip({ filename }: Link): boolean {
  return /\.zip$/i.test(filename);
}

function explainAbsence(requirement: string, newestFirst: Sdist[], { indexUrls, findLinks }: PipSettings): string {
  const places =
    [...indexUrls, ...findLinks].map(withoutCredentials).join(' or ') || 'any index: pip is set to use none';
  const versions = new Set(
    newestFirst.map(({ version, yanked }) => (yanked === undefined ? version : `${version} (yanked)`)),
  );
  const advice =
    versions.size > 0
      ? `The newest that have one: ${[...versions].slice(0, 8).join(', ')}.`
      : 'Check the name; for a project that publishes only wheels, give its git "url".';
  return `There is no sdist of ${requirement} in ${places}. ${advice}`;
}
