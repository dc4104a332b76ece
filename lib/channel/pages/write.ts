import { mapConcurrently } from '../../base/concurrency';
import { CodedError } from '../../base/errors';
import { untilSwapped, updateRecord, type Versioned } from '../../store/records';
import type { Body, Store } from '../../store/store';
import { channelCommand } from '../command-line';
import { channelKeys, HEADERS, type IndexName, type ProjectRef, REQUESTS } from '../layout';
import { Project, readProject } from '../records/project';
import { HEAD_BYTES, projectsOfRootPage, renderProjectPage, renderRootPage, revisionOfPage } from './html';

/** S3 serves exact keys only, so there a page is also stored under the URL that installers ask for. */
export function pageKeys(store: Store, folder: string): string[] {
  return store.kind === 's3' ? [`${folder}index.html`, folder] : [`${folder}index.html`];
}

/** Swaps a project's record, then brings its page up to date even if nothing changed: a crash may have left it behind. */
export async function changeProject<Next extends Project | undefined>(
  store: Store,
  ref: ProjectRef,
  change: (current: Project | undefined) => Next,
  seen?: Versioned<Project>,
): Promise<Next> {
  const project = await updateRecord(store, channelKeys.project(ref), Project, change, seen);
  if (project) await showProject(store, ref, project);
  return project;
}

/** A page is only ever replaced by a later revision, so a slow writer cannot bring an old one back. */
async function showProject(store: Store, ref: ProjectRef, project: Project): Promise<void> {
  let text: Buffer | undefined;
  const bringUpToDate: PageChange = async (head, key) => {
    const shown = revisionOfPage(head);
    if (shown === undefined && head.length > 0) await refuseForeignPage(store, key);
    if (shown !== undefined && shown > project.rev) await checkRecordReaches(store, ref, shown);
    if (shown !== undefined && shown >= project.rev) return undefined;
    text ??= Buffer.from(renderProjectPage(ref.project, project));
    return text;
  };
  await changePage(store, channelKeys.projectPage(ref), bringUpToDate, HEAD_BYTES);
}

/** As `showProject`, but also replaces a page that was edited, cut short or written by another tool. */
export async function rewriteProjectPage(store: Store, ref: ProjectRef): Promise<void> {
  await changePage(store, channelKeys.projectPage(ref), async (page) => {
    // Read after the page, the record is at least as new as it.
    const project = await readProject(store, ref);
    const text = project && renderProjectPage(ref.project, project);
    return text === page.toString() ? undefined : text;
  });
}

export async function addToRootPage(store: Store, index: IndexName, projects: readonly string[]): Promise<void> {
  await changePage(store, channelKeys.rootPage(index), async (page) => {
    const shown = projectsOfRootPage(page.toString());
    return page.length > 0 && projects.every((name) => shown.includes(name))
      ? undefined
      : renderRootPage([...shown, ...projects]);
  });
}

/** Gives undefined to leave the page alone. */
type PageChange = (page: Buffer, key: string) => Promise<Body | undefined>;

/** Swaps each copy of a page on its own, so each has the same guarantees. */
async function changePage(store: Store, folder: string, change: PageChange, firstBytes?: number): Promise<void> {
  await mapConcurrently(pageKeys(store, folder), REQUESTS, (key) =>
    untilSwapped(`${store.location}/${key}`, async () => {
      const object = await store.get(key, firstBytes);
      const next = await change(object?.body ?? Buffer.alloc(0), key);
      const stands = next === undefined || (await store.swap(key, object?.version, next, HEADERS.page));
      return stands ? { value: undefined } : undefined;
    }),
  );
}

/** A page that is ahead of its record would otherwise hide every publish until the record caught up. */
async function checkRecordReaches(store: Store, ref: ProjectRef, rev: number): Promise<void> {
  if (((await readProject(store, ref))?.rev ?? 0) >= rev) return;
  throw new CodedError(
    'bad-record',
    `${store.location}/${channelKeys.project(ref)} is older than the project's page, so it was deleted or rolled back. ` +
      `Restore it, or rewrite the page from it with ${channelCommand('verify', store.location, '--repair')}.`,
  );
}

async function refuseForeignPage(store: Store, key: string): Promise<void> {
  const page = (await store.get(key))?.body;
  if (!page || revisionOfPage(page) !== undefined || !/<a\s/i.test(page.toString())) return;
  throw new CodedError(
    'foreign-page',
    `${store.location}/${key} was written by another tool, and replacing it would drop its links. Publish to another location, ` +
      `or replace it with ${channelCommand('verify', store.location, '--repair')} and publish its wheels again.`,
  );
}
