import { groupBy } from '../../../base/collections';
import { type Content, html, type Markup } from '../../../base/markup';
import { fileSize } from '../../../base/text';
import { GPU_GROUPS } from '../../../wheels/gpus';
import { driverBranch, driverNeeded } from '../../../wheels/native/driver';
import { builtFor, runsOn } from '../../../wheels/runs-on';
import { isPrerelease } from '../../../wheels/version';
import { installLine, torchAdvices, waysToInstall } from '../../install/lines';
import { type Choice, type Offer, type Shelf, torchNeeded } from '../../install/selection';
import { channelKeys, type IndexName, type ProjectRef, urlPathOf } from '../../layout';
import { gpuLabel } from '../../records/evidence';
import { type Asked, platformsOf, pythonsOf, suitedAnswers } from './fit';
import type { BuildSummary, ProjectSummary } from './summary';

const DESKTOP_GPUS: Record<string, string> = { '7.5': 'RTX 20', '8.6': 'RTX 30', '8.9': 'RTX 40', '12.0': 'RTX 50' };

const SHORT_NAME = 6;

/** Each compute capability, with the GPUs that have it. */
export const GPU_KINDS = GPU_GROUPS.map(({ capability, names }) => ({
  capability,
  names: names.concat(DESKTOP_GPUS[capability] ?? []),
}));

/** What a card has to know of the rest of its page. */
export interface Surroundings {
  readonly channel: readonly Shelf[];
  readonly questions: readonly Asked[];
  readonly hasVariants: boolean;
  /** The place of the build's version among those of its project, from 0 for the one that users should prefer. */
  readonly place: number;
}

export function buildCard(ref: ProjectRef, build: BuildSummary, surroundings: Surroundings): Markup {
  const { channel, questions, hasVariants, place } = surroundings;
  const { version, audit, tags, requiresPython, size, commits, releasedAt } = build;
  const architectures = builtFor(audit).join(', ');
  const facts: [string, Content][] = [
    ['Tested on', testedOn(build)],
    ['Built for', architectures],
    ['Driver', !architectures && audit?.driverCuda && driverLabel(audit.driverCuda)],
    ['Python', pythonsOf(tags, requiresPython)],
    ['torch', torchNeeded(build.requires ?? [])],
    ['Platform', platformsOf(tags, build.symbolTags)],
    ['Released', html`${releasedAt.slice(0, 10)}, ${fileSize(size)}<p>${commitList(commits)}</p>`],
  ];
  const name = hasVariants ? html`${ref.index ?? 'Main index'} <small>${version}</small>` : version;
  const remark = build.isOlder ? 'For machines that newer builds do not suit' : isPrerelease(version) && 'Pre-release';
  const suits = questions.length > 0 && html` data-suits="${suitedAnswers(build, questions)}"`;
  return html`<article class="card build" data-key="${cardKey(ref, version)}" data-place="${place}"${suits}${!architectures && floorData(audit?.driverCuda)}>
<div class="top"><div><h3>${name}</h3>${remark && html`<small>${remark}</small>`}<p class="verdict"></p></div>${architectures && gpuBoxes(build)}</div>
${cardLines(ref, build, channel)}
<dl>${facts.map(([label, value]) => value && html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>
</article>`;
}

export function commitList(commits: Readonly<Record<string, string>>): Content {
  return Object.entries(commits).map(
    ([source, commit], nth) => html`${nth > 0 && ', '}${source} <code title="${commit}">${commit.slice(0, 10)}</code>`,
  );
}

function testedOn({ testing, neverImported, gpus }: BuildSummary): Content {
  const caution = (text: string) => html`<span class="caution">${text}</span>`;
  if (neverImported) return caution('Installed by its tests, but never imported');
  const names = gpus.map((gpu) => html`<p>${gpuLabel(gpu)}</p>`);
  if (testing === 'untested') return [names, caution(names.length > 0 ? 'Some files are untested' : 'Untested')];
  if (names.length > 0) return names;
  return testing === 'cpu-only' ? caution('A CPU, in place of a GPU') : 'A CPU';
}

/** `550+`, or the CUDA version itself if it is newer than any that we know the driver of. */
function driverLabel(cuda: string): string {
  const branch = driverBranch(cuda);
  return branch === undefined ? `CUDA ${cuda}+` : `${branch}+`;
}

function gpuBoxes({ audit, gpus }: BuildSummary): Markup {
  const boxes = GPU_KINDS.map(({ capability, names }) => {
    // A box has room for a short name only: "RTX 50", and not "RTX PRO 6000".
    const name = names.find(({ length }) => length <= SHORT_NAME);
    const support = runsOn(audit, capability) ?? 'no';
    const cuda = driverNeeded(audit, capability);
    const driver = cuda && driverLabel(cuda);
    const text = {
      yes: driver ? html`<small>driver</small> ${driver}` : 'yes',
      jit: `JIT ${driver ?? ''}`,
      partly: 'partly',
      no: 'no',
    }[support];
    const isTested = gpus.some((gpu) => gpu.capability === capability);
    return html`<li class="${support}" data-gpu="${capability}"${floorData(cuda)}${isTested && html` data-tested`}
><span>${name} <small>${capability}</small></span> <b>${text}</b></li>`;
  });
  return html`<ul class="gpus" aria-label="GPUs, and the oldest driver for each">${boxes}</ul>`;
}

const floorData = (cuda: string | undefined): Content =>
  cuda && html` data-cuda="${cuda}" data-driver="${driverBranch(cuda) ?? 'unknown'}"`;

/** The page's script puts in the address, which only the browser knows. */
const urlOf = (index: IndexName): string => `CHANNEL/${urlPathOf(channelKeys.rootPage(index))}`;

/** How the page's script knows the cards of one version. */
const cardKey = ({ index = '', project }: ProjectRef, version = ''): string => `${index}/${project}/${version}`;

export function offerOf({ index, project }: ProjectRef, builds: readonly BuildSummary[]): Offer {
  const { version, hasLabelledTwin } = builds[0] as BuildSummary;
  const all = (member: 'requires' | 'releases') => [...new Set(builds.flatMap((build) => build[member]))];
  return { index, project, version, hasLabelledTwin, requires: all('requires'), releases: all('releases') };
}

export function shelfOf(summary: ProjectSummary): Shelf {
  const { index, project, builds } = summary;
  const versions = groupBy(builds, ({ version }) => version).values();
  return { index, project, offers: Array.from(versions, (same) => offerOf(summary, same)) };
}

/** An index that has only a project's sdists is no place to install it from. */
export function shelvesOf(projects: readonly ProjectSummary[]): Shelf[] {
  return projects.filter(({ wheels, sdists }) => wheels > 0 || !sdists).map(shelfOf);
}

/** A pip line and a uv line; or a pair for each variant of a project that the build needs. */
function cardLines(ref: ProjectRef, build: BuildSummary, channel: readonly Shelf[]): Markup {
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
