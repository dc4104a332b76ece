// What the commands that work on a channel have in common.
import { Argument } from 'commander';
import { InputError } from '../base/errors';
import { Channel, indexUrlOf, type ListedWheel, type Progress, type Release, type ReleasedWheel } from '../channel';
import { openStore } from '../store/open';
import { compareVersions } from '../wheels';
import { note, print, printJson } from './output';

export const LOCATION_HELP = 'a directory, or s3://bucket[/prefix]';
export const JSON_HELP = 'print one JSON document';

export const locationArgument = () => new Argument('<location>', `the channel: ${LOCATION_HELP}`);
export const openChannel = (location: string) => new Channel(openStore(location));

/** For commands that would otherwise answer a mistyped folder with "nothing to do". */
export async function openExistingChannel(location: string): Promise<Channel> {
  const channel = openChannel(location);
  if (await channel.exists()) return channel;
  throw new InputError(
    `Nothing has been published to ${channel.store.location}. Give the folder that holds "simple/".`,
  );
}

const LONG_TRANSFER_BYTES = 16 << 20;
const PROGRESS_INTERVAL_MS = 2000;

/** Reports on large files only: a line every few seconds, and one when each is through. */
export function progressNotes(verb: string): (progress: Progress) => void {
  let lastNoteAt = 0;
  return ({ name, bytes, size }) => {
    if (size < LONG_TRANSFER_BYTES || (bytes < size && Date.now() - lastNoteAt < PROGRESS_INTERVAL_MS)) return;
    lastNoteAt = Date.now();
    note(`${verb} ${name}: ${Math.floor((100 * bytes) / size)}% of ${fileSize(size)}`);
  };
}

export function fileSize(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  if (bytes < 1e6) return `${(bytes / 1e3).toFixed(1)} kB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

export const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? '' : 's'}`;

export function wheelLabel({ index, filename }: Pick<ListedWheel, 'index' | 'filename'>): string {
  return index === undefined ? filename : `${index}/${filename}`;
}

/** Says what a publish or a promotion listed, and how to install it. */
export function showRelease({ store }: Channel, release: Release, json: boolean | undefined): void {
  const { id, wheels, warnings = [] } = release;
  const indexes = [...new Set(wheels.map(({ index }) => index))];
  const install = indexes.map((index) =>
    pipCommand(
      indexUrlOf(store.location, index),
      wheels.filter((wheel) => wheel.index === index),
    ),
  );
  for (const warning of warnings) note(`Warning: ${warning}`);
  if (json) {
    const published = wheels.map(({ filename, sha256, index }) => ({ filename, sha256, index }));
    const indexUrl = indexUrlOf(store.location, indexes.length === 1 ? indexes[0] : undefined);
    printJson({ release: id, published, indexUrl, install, warnings });
    return;
  }
  print(`Release ${id} is in ${store.location}:`);
  for (const wheel of wheels) print(`  ${wheelLabel(wheel)}`);
  if (release.fixtures) print(`  fixtures (${fileSize(release.fixtures.archive.size)})`);
  if (install.length === 0) return;
  print(`\n${install.join('\n')}`);
  if (store.kind === 's3') {
    note(`\npip cannot sign S3 requests. For a private bucket, use its CloudFront URL, or run:`);
    note(`gpu-wheels serve ${shellWord(store.location)}`);
  }
}

/** An extra index, so that dependencies still come from the usual one; exact pins, so that pre-releases need no flag. */
function pipCommand(indexUrl: string, wheels: readonly ReleasedWheel[]): string {
  const ascending = wheels.toSorted((a, b) => compareVersions(a.version, b.version));
  const pins = new Map(ascending.map(({ project, version }) => [project, `${project}==${version}`]));
  const { protocol, hostname, host } = new URL(indexUrl);
  const isDistrusted = protocol === 'http:' && !['localhost', '127.0.0.1', '[::1]'].includes(hostname);
  const trust = isDistrusted ? ['--trusted-host', host] : [];
  return ['pip', 'install', '--extra-index-url', indexUrl, ...trust, ...pins.values()].map(shellWord).join(' ');
}

function shellWord(text: string): string {
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
