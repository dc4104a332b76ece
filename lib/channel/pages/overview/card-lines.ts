// The install lines on a build's card.
import { groupBy } from '../../../base/collections';
import { html, type Markup } from '../../../base/markup';
import { installLine, torchAdvices, waysToInstall } from '../../install/lines';
import type { Choice, Offer, Shelf } from '../../install/selection';
import { channelKeys, type IndexName, type ProjectRef } from '../../layout';
import type { BuildSummary, ProjectSummary } from './summary';

/** The page's script puts in the address, which only the browser knows. */
const urlOf = (index: IndexName): string => `CHANNEL/${channelKeys.rootPage(index)}`;

/** How the page's script knows the cards of one version. */
export const cardKey = ({ index = '', project }: ProjectRef, version = ''): string => `${index}/${project}/${version}`;

export function offerOf({ index, project }: ProjectRef, builds: readonly BuildSummary[]): Offer {
  const { version, hasLabelledTwin } = builds[0] as BuildSummary;
  const all = (member: 'requires' | 'releases') => [...new Set(builds.flatMap((build) => build[member] ?? []))];
  return { index, project, version, hasLabelledTwin, requires: all('requires'), releases: all('releases') };
}

export function shelfOf(summary: ProjectSummary): Shelf {
  const { index, project, builds } = summary;
  const versions = groupBy(builds, ({ version }) => version).values();
  return { index, project, offers: Array.from(versions, (same) => offerOf(summary, same)) };
}

/** A pip line and a uv line; or a pair for each variant of a project that the build needs. */
export function cardLines(ref: ProjectRef, build: BuildSummary, channel: readonly Shelf[]): Markup {
  const ways = waysToInstall([offerOf(ref, [build])], channel);
  const keyOf = (choice: Choice): string => cardKey(choice, choice.offer?.version);
  const isInAll = (choice: Choice): boolean => ways.every(({ choices }) => choices.map(keyOf).includes(keyOf(choice)));
  const pairs = ways.map((way) => {
    const own = way.choices.filter((choice) => !isInAll(choice));
    const names = own.map(({ project, offer, index }) =>
      [project, offer?.version, 'from', index ?? 'the main index'].filter(Boolean).join(' '),
    );
    const lines = (['pip', 'uv'] as const).map(
      (tool) =>
        html`<div class="line"><code>${installLine(way, urlOf, tool).replace(' && ', ' &&\n')}</code><button type="button" aria-label="Copy the ${tool} line" hidden>Copy</button></div>`,
    );
    return html`<div class="lines" data-with="${own.map(keyOf).join(' ')}">${names.length > 0 && html`<small>With ${names.join(' and ')}:</small>`}${lines}</div>`;
  });
  const [advice] = torchAdvices([build]);
  return html`${advice && html`<p class="torch">${advice}</p>`}${pairs}`;
}
