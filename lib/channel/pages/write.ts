// Keeps the pages that installers read in step with the records, even with other writers at work or after a crash.
import { mapConcurrently } from '../../base/collections';
import { CodedError } from '../../base/errors';
import { untilSwapped, updateRecord, type Versioned } from '../../store/records';
import type { Body, Headers, Store } from '../../store/store';
import { channelCommand } from '../install/lines';
import { channelKeys, HEADERS, type IndexName, JSON_FOLDER, type ProjectRef, REQUESTS } from '../layout';
import { Project, readProject } from '../records/project';
import {
  HEAD_BYTES,
  projectsOfRootJson,
  projectsOfRootPage,
  renderProjectJson,
  renderProjectPage,
  renderRootJson,
  renderRootPage,
  revisionOfJson,
  revisionOfPage,
} from './formats';

/** One of the two forms in which the pages of an index are stored. */
export interface PageForm {
  readonly headers: Headers;
  /** The copies of the page whose URL is `folder`. */
  keys(store: Store, folder: string): string[];
  renderProject(name: string, project: Project): string;
  revisionOf(page: Buffer): number | undefined;
  renderRoot(projects: Iterable<string>): string;
  projectsOf(rootPage: string): string[];
}

const JSON_FORM: PageForm = {
  headers: HEADERS.jsonPage,
  keys: (store, folder) => [
    `${folder}index.json`,
    ...(store.kind === 's3' ? [`${JSON_FOLDER}/${folder}index.html`] : []),
  ],
  renderProject: renderProjectJson,
  revisionOf: revisionOfJson,
  renderRoot: renderRootJson,
  projectsOf: projectsOfRootJson,
};

export const HTML_FORM: PageForm = {
  headers: HEADERS.page,
  // S3 serves exact keys only, so there the page is also stored under the URL that installers ask for.
  keys: (store, folder) => (store.kind === 's3' ? [`${folder}index.html`, folder] : [`${folder}index.html`]),
  renderProject: renderProjectPage,
  revisionOf: revisionOfPage,
  renderRoot: renderRootPage,
  projectsOf: projectsOfRootPage,
};

export const PAGE_FORMS = [JSON_FORM, HTML_FORM];

/**
 * Changes a project's record, then updates its pages even if the record is the same: a crash may have left them stale.
 */
export async function changeProject<Next extends Project | undefined>(
  store: Store,
  ref: ProjectRef,
  change: (current: Project | undefined) => Next,
  seen?: Versioned<Project>,
): Promise<Next> {
  const project = await updateRecord(store, channelKeys.project(ref), Project, change, seen);
  if (project) for (const form of PAGE_FORMS) await showProject(store, form, ref, project);
  return project;
}

/** A page is only ever replaced by a later revision, so a slow writer cannot bring an old one back. */
async function showProject(store: Store, form: PageForm, ref: ProjectRef, project: Project): Promise<void> {
  let text: Buffer | undefined;
  const bringUpToDate: PageChange = async (head, key) => {
    const shown = form.revisionOf(head);
    if (shown === undefined && head.length > 0) await protectForeignPage(store, form, key);
    if (shown !== undefined && shown > project.rev) await checkRecordReaches(store, ref, shown);
    if (shown !== undefined && shown >= project.rev) return undefined;
    text ??= Buffer.from(form.renderProject(ref.project, project));
    return text;
  };
  await changePage(store, form.keys(store, channelKeys.projectPage(ref)), form.headers, bringUpToDate, HEAD_BYTES);
}

/** As `showProject`, but also replaces a page that was edited, cut short or written by another tool. */
export async function rewriteProjectPages(store: Store, ref: ProjectRef): Promise<void> {
  // Pages are only made from a record of today's format.
  await updateRecord(store, channelKeys.project(ref), Project, (same) => same);
  for (const form of PAGE_FORMS) {
    await changePage(store, form.keys(store, channelKeys.projectPage(ref)), form.headers, async (page) => {
      // The record is read after the page, so it is at least as new as the page.
      const project = await readProject(store, ref);
      const text = project && form.renderProject(ref.project, project);
      return text === page.toString() ? undefined : text;
    });
  }
}

/** Writes the root pages of an index if they are absent, and adds the projects that they lack. */
export async function addToRootPages(store: Store, index: IndexName, projects: readonly string[]): Promise<void> {
  for (const form of PAGE_FORMS) {
    await changePage(store, form.keys(store, channelKeys.rootPage(index)), form.headers, async (page) => {
      const shown = new Set(form.projectsOf(page.toString()));
      const isWhole = page.length > 0 && projects.every((name) => shown.has(name));
      return isWhole ? undefined : form.renderRoot([...shown, ...projects]);
    });
  }
}

/** Is given the page as it stands, which is empty if it is absent. Gives undefined to leave it alone. */
type PageChange = (page: Buffer, key: string) => Promise<Body | undefined>;

/**
 * Applies `change` to each copy of a page separately, and tries again if another writer changed that copy meanwhile.
 */
export async function changePage(
  store: Store,
  keys: readonly string[],
  headers: Headers,
  change: PageChange,
  firstBytes?: number,
): Promise<void> {
  await mapConcurrently(keys, REQUESTS, (key) =>
    untilSwapped(`${store.location}/${key}`, async () => {
      const object = await store.get(key, firstBytes);
      const next = await change(object?.body ?? Buffer.alloc(0), key);
      const stands = next === undefined || (await store.swap(key, object?.version, next, headers));
      return stands ? { value: undefined } : undefined;
    }),
  );
}

/**
 * Throws if the record is older than the page's revision, since no publish would show until the record had caught up.
 */
async function checkRecordReaches(store: Store, ref: ProjectRef, rev: number): Promise<void> {
  if (((await readProject(store, ref))?.rev ?? 0) >= rev) return;
  throw new CodedError(
    'bad-record',
    `${store.location}/${channelKeys.project(ref)} is older than the project's page, so it was deleted or rolled back. ` +
      `Restore it, or rewrite the page from it with ${channelCommand('verify', store.location, '--repair')}.`,
  );
}

async function protectForeignPage(store: Store, form: PageForm, key: string): Promise<void> {
  const page = (await store.get(key))?.body;
  if (!page || form.revisionOf(page) !== undefined || !/<a\s|"filename"/i.test(page.toString())) return;
  throw new CodedError(
    'foreign-page',
    `${store.location}/${key} was written by another tool, and replacing it would drop its links. Publish to another location, ` +
      `or replace it with ${channelCommand('verify', store.location, '--repair')} and publish its wheels again.`,
  );
}
