import type { Headers, Store } from '../../store/store';
import { channelKeys, HEADERS, type IndexName } from '../layout';
import { readProject } from '../records/project';
import { projectsOfRootPage, renderRootPage } from './html';
import { renderProjectJson, renderRootJson } from './json';

/**
 * A project's page, or without a project the index's root page, for a server that can run code. The JSON is made on
 * the spot, so it is there and current even where version 0.1.0 was the last to write.
 */
export async function readPage(
  store: Store,
  { index, project }: { index: IndexName; project?: string },
  prefersJson: boolean,
): Promise<{ text: string; headers: Headers } | undefined> {
  const record = prefersJson && project !== undefined && (await readProject(store, { index, project }));
  if (record) return { text: renderProjectJson(project, record), headers: HEADERS.jsonPage };

  const folder = project === undefined ? channelKeys.rootPage(index) : channelKeys.projectPage({ index, project });
  // Version 0.1.0 wrote no root page for a channel whose wheels were all in variants.
  const fallback = index === undefined && project === undefined ? renderRootPage([]) : undefined;
  const text = (await store.get(`${folder}index.html`))?.body.toString() ?? fallback;
  if (text === undefined) return undefined;
  return prefersJson && project === undefined
    ? { text: renderRootJson(projectsOfRootPage(text)), headers: HEADERS.jsonPage }
    : { text, headers: HEADERS.page };
}
