// What the commands that work on a channel have in common.

import { Argument } from 'commander';
import { InputError } from '../base/errors';
import { fileSize } from '../base/text';
import { Channel } from '../channel/channel';
import { torchAdvices } from '../channel/install/lines';
import { indexUrlOf, pipLines, privateIndexAdvice } from '../channel/install/published';
import type { TransferProgress } from '../channel/operations/transfers';
import type { ListedWheel } from '../channel/operations/yank';
import type { Release } from '../channel/records/release';
import { openStore } from '../store/open';
import { note, print, printJson } from './output';

export const LOCATION_HELP = 'a directory, or s3://bucket[/prefix]';
export const DEFAULT_PORT = 8080;
export const JSON_HELP = 'print one JSON document';

export const locationArgument = () => new Argument('<location>', `the channel: ${LOCATION_HELP}`);
const openChannel = (location: string) => new Channel(openStore(location));

/** Opens a channel that must exist, so that a mistyped location is an error and not an empty result. */
export async function openExistingChannel(location: string): Promise<Channel> {
  const channel = openChannel(location);
  if (await channel.exists()) return channel;
  throw new InputError(
    `Nothing has been published to ${channel.store.location}. Either no run has passed yet, or the channel is elsewhere. A channel's folder is the one that holds "simple/".`,
  );
}

/** Opens a channel to write to. It refuses a channel's `simple/` folder, where it would start a second channel. */
export async function openTargetChannel(location: string): Promise<Channel> {
  const channel = openChannel(location);
  const { store } = channel;
  if (!/[/\\]simple$/.test(store.location) || !(await store.head('index.html'))) return channel;
  throw new InputError(`${store.location} holds the pages of an index. Give the location without "/simple".`);
}

const LONG_TRANSFER_BYTES = 16 << 20;
const PROGRESS_INTERVAL_MS = 2000;

/** Reports on large files only: a line every few seconds, and one when each is through. */
export function progressNotes(verb: string): (progress: TransferProgress) => void {
  let lastNoteAt = 0;
  return ({ name, bytes, size }) => {
    if (size < LONG_TRANSFER_BYTES || (bytes < size && Date.now() - lastNoteAt < PROGRESS_INTERVAL_MS)) return;
    lastNoteAt = Date.now();
    note(`${verb} ${name}: ${Math.floor((100 * bytes) / size)}% of ${fileSize(size)}`);
  };
}

export function wheelLabel({ index, filename }: Pick<ListedWheel, 'index' | 'filename'>): string {
  return index === undefined ? filename : `${index}/${filename}`;
}

/** Says what a publish or a promotion listed, and how to install it. */
export async function showRelease(channel: Channel, release: Release, json: boolean | undefined): Promise<void> {
  const { id, wheels, warnings = [] } = release;
  const { store } = channel;
  const region = await store.region?.();
  const urlOf = (index?: string) => indexUrlOf(store.location, index, region);
  const indexes = [...new Set(wheels.map(({ index }) => index))];
  const install = await pipLines(store, wheels, urlOf);

  for (const warning of warnings) note(`Warning: ${warning}`);
  if (json) {
    const published = wheels.map(({ filename, sha256, index }) => ({ filename, sha256, index }));
    printJson({
      release: id,
      published,
      indexUrl: urlOf(indexes.length === 1 ? indexes[0] : undefined),
      install,
      warnings,
    });
    return;
  }
  print(`Release ${id} is in ${store.location}:`);
  for (const wheel of wheels) print(`  ${wheelLabel(wheel)}`);
  if (release.fixtures) print(`  fixtures (${fileSize(release.fixtures.archive.size)})`);
  if (install.length === 0) return;
  print(`\n${[...torchAdvices(wheels), ...install].join('\n')}`);
  if (store.kind !== 's3') return;
  const root = urlOf().replace(/simple\/$/, '');
  note(`\n${privateIndexAdvice(store.location)} While that command runs, install with:`);
  note(install.join('\n').replaceAll(root, `http://127.0.0.1:${DEFAULT_PORT}/`));
}
