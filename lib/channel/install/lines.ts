// Every install line that we show is written here: in the terminal, in the report, on a channel's page and in the manual.
import { groupBy } from '../../base/collections';
import { shellWord } from '../../base/text';
import { torchIndexOf } from '../../wheels/checks/torch';
import type { IndexName } from '../layout';
import { type Choice, type Offer, type Selection, type Shelf, selections, torchNeeded } from './selection';

/** The address of each index of a channel, which ends in `simple/`. */
export type IndexUrls = (index: IndexName) => string;

/** Projects that each have many builds, and need each other, can be combined in more ways than anyone would read. */
const MOST_SELECTIONS = 100;

/**
 * A shell line that installs these builds, whatever is installed already and whichever indexes the user has set up.
 *
 * Its first command sees only the channel's page of each project, and replaces another build of the same version. The
 * second finds those installed, and adds what they need from the user's own indexes. `--extra-index-url` would let
 * PyPI's project of the same name win, and `--index-url` leaves the extra indexes of the user's settings in play.
 */
export function installLine({ choices, needsOthers }: Selection, urlOf: IndexUrls, tool: 'pip' | 'uv' = 'pip'): string {
  const pages = new Set(choices.map(({ index, project }) => projectPage(urlOf(index), project)));
  const ours = [...[...pages].flatMap((page) => ['-f', page]), ...new Set(choices.map(requirement))];
  const install = (...args: string[]): string =>
    commandLine(...(tool === 'uv' ? ['uv'] : []), 'pip', 'install', ...args);
  if (!needsOthers) return install('--force-reinstall', '--no-index', ...ours);
  return `${install('--force-reinstall', '--no-deps', '--no-index', ...ours)} && ${install(...ours, ...torchOf(choices))}`;
}

/** Each distinct way to install `wanted`. */
export function waysToInstall(wanted: readonly Offer[], channel: readonly Shelf[]): Selection[] {
  const ways = new Map<string, Selection>();
  let tries = 0;
  for (const selection of selections(wanted, channel)) {
    ways.set(installLine(selection, String), selection);
    if (++tries === MOST_SELECTIONS) break;
  }
  return [...ways.values()];
}

/** A pip line for each index. A project with several versions in an index, as for two torches, has a line for each. */
export function linesByIndex(offers: readonly Offer[], channel: readonly Shelf[], urlOf: IndexUrls): string[] {
  const groups = [...groupBy(offers, ({ index }) => index).values()].flatMap((inIndex) => {
    const projects = [...groupBy(inIndex, ({ project }) => project).values()];
    const together = projects.filter(({ length }) => length === 1).flat();
    const apart = inIndex.filter((offer) => !together.includes(offer));
    return [...(together.length > 0 ? [together] : []), ...apart.map((offer) => [offer])];
  });
  return groups.flatMap((group) => waysToInstall(group, channel)).map((selection) => installLine(selection, urlOf));
}

/**
 * What to say of each torch that built one of these wheels and was made for one CUDA or ROCm. No requirement can ask
 * for that build, since PyPI has only one for each version, without a label.
 */
export function torchAdvices(wheels: readonly { readonly audit?: { readonly torch?: string } }[]): string[] {
  return [...new Set(wheels.map(({ audit }) => audit?.torch))].flatMap((torch = '') => {
    const [label, index] = [torch.replace(/.*\+/, ''), torchIndexOf(torch)];
    if (!index || label === 'cpu') return [];
    const line = commandLine('pip', 'install', '--index-url', index, `torch==${torch}`);
    return `A wheel that was built with torch ${torch} needs a torch for ${label}. If you have none, first run: ${line}`;
  });
}

/** uv takes a folder for a folder of wheels, so on disk the page is named. */
const projectPage = (indexUrl: string, project: string): string =>
  `${indexUrl.replace(/\/?$/, '/')}${project}/${indexUrl.startsWith('file:') ? 'index.html' : ''}`;

function requirement({ project, versions, markers }: Choice): string {
  const condition = markers.length > 1 ? markers.map((marker) => `(${marker})`).join(' and ') : markers[0];
  return `${project}${versions}${condition ? `; ${condition}` : ''}`;
}

function torchOf(choices: readonly Choice[]): string[] {
  if (choices.some(({ project }) => project === 'torch')) return [];
  const needs = choices.flatMap(
    ({ offer, markers }) => (markers.length === 0 && torchNeeded(offer?.requires ?? [])) || [],
  );
  return needs.length > 0 ? [`torch${[...new Set(needs)].join(',')}`] : [];
}

/** A command to show, which works as it is pasted. Only the words that need quotes get them. */
function commandLine(...words: string[]): string {
  return words.map((word) => (/^[\w%+=:,./@-]+$/.test(word) ? word : shellWord(word))).join(' ');
}

/** One of our commands on a channel, in double quotes, for use in a sentence. */
export function channelCommand(name: string, location: string, ...flags: string[]): string {
  return `"${commandLine('gpu-wheels', name, location, ...flags)}"`;
}
