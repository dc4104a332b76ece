// The part of `verify` that compares the pages with the records.
import type { Store } from '../../store/store';
import { channelKeys, type IndexName, type ProjectRef } from '../layout';
import { renderOverview } from '../pages/overview/page';
import { isForeignPage, readOverview, rebuildOverview } from '../pages/overview/update';
import { addToRootPages, changeProject, HTML_FORM, JSON_FORM, PAGE_FORMS, rewriteProjectPages } from '../pages/write';
import { allIndexes, type KnownProject } from '../records/project';
import { check, type Problem } from './problem';

/** `refs` are all the projects, and `projects` those whose record can be read. */
export async function surveyPages(store: Store, refs: ProjectRef[], projects: KnownProject[]): Promise<Problem[]> {
  return [
    ...(await check(projects, (project) => checkProjectPages(store, project))),
    ...(await check(await allIndexes(store), (index) => checkRootPages(store, index, refs, projects))),
    ...(await checkOverview(store, projects)),
  ];
}

const textAt = async (store: Store, key: string) => (await store.get(key))?.body.toString();

async function checkProjectPages(store: Store, { ref, record }: KnownProject): Promise<Problem[]> {
  const folder = channelKeys.projectPage(ref);
  const problems = await check(record.allPages ? PAGE_FORMS : [HTML_FORM], (form) => {
    const expected = form.renderProject(ref.project, record);
    return check(form.keys(store, folder), async (key) => {
      const page = await textAt(store, key);
      if (page === expected) return [];
      const message = page === undefined ? 'The page is missing.' : "The page differs from the project's record.";
      return [{ key, message, repair: () => rewriteProjectPages(store, ref) }];
    });
  });
  if (record.allPages) return problems;
  const message = 'An older version of cdk-gpu-wheels wrote this project last, so it has no current JSON page.';
  const repair = () => changeProject(store, ref, (current) => current);
  return [...problems, { key: `${folder}index.json`, message, repair, isHarmless: true }];
}

function checkRootPages(store: Store, index: IndexName, refs: ProjectRef[], known: KnownProject[]): Promise<Problem[]> {
  const projects = refs.filter((ref) => ref.index === index).map(({ project }) => project);
  const hasAllPages = (name: string) =>
    known.some(({ ref, record }) => ref.index === index && ref.project === name && record.allPages);
  return check(PAGE_FORMS, (form) =>
    check(form.keys(store, channelKeys.rootPage(index)), async (key) => {
      const shown = form.projectsOf((await textAt(store, key)) ?? '');
      const absent = projects.filter((project) => !shown.includes(project));
      const unknown = shown.filter((project) => !projects.includes(project));
      const isHarmless = form === JSON_FORM && !absent.some(hasAllPages);
      const repair = () => addToRootPages(store, index, absent);
      return [
        absent.length > 0 ? { key, message: `The page does not list ${absent.join(', ')}.`, repair, isHarmless } : [],
        unknown.length > 0
          ? { key, message: `The page lists ${unknown.join(', ')}, of which there is no record.` }
          : [],
      ].flat();
    }),
  );
}

async function checkOverview(store: Store, projects: KnownProject[]): Promise<Problem[]> {
  const key = channelKeys.overview;
  const page = (await textAt(store, key)) ?? '';
  if (projects.length === 0 || isForeignPage(page)) return [];
  const overview = readOverview(page);
  const shown = new Map(overview?.projects.map((summary) => [channelKeys.project(summary), summary.rev]));
  const stale = projects.filter(({ ref, record }) => shown.get(channelKeys.project(ref)) !== record.rev);
  const repair = () => rebuildOverview(store);
  if (stale.length > 0) {
    const message = page ? "The page differs from the projects' records." : 'The page is missing.';
    return [{ key, message, repair, isHarmless: !stale.some(({ record }) => record.allPages) }];
  }
  if (overview && renderOverview(overview) === page) return [];
  return [
    { key, message: 'The page was edited, or another version of cdk-gpu-wheels wrote it.', repair, isHarmless: true },
  ];
}
