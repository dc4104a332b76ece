import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import * as yauzl from 'yauzl';
import { CodedError, codeOf, messageOf } from '../../base/errors';
import { Destination } from './destination';

const UNIX_TYPE = 0o170000;
const UNIX_LINK = 0o120000;

export async function unpackZip(file: string, folder: string): Promise<void> {
  const destination = new Destination(folder);
  try {
    const zip = await promisify<string, yauzl.Options, yauzl.ZipFile>(yauzl.open)(file, { lazyEntries: true });
    const open = promisify<yauzl.Entry, Readable>(zip.openReadStream.bind(zip));
    await new Promise((resolve, reject) => {
      zip.on('error', reject).on('end', resolve);
      zip.on('entry', (entry) => unpackEntry(destination, entry, open).then(() => zip.readEntry(), reject));
      zip.readEntry();
    }).finally(() => zip.close());
  } catch (error) {
    const code = codeOf(error);
    if (code && !code.startsWith('Z_')) throw error;
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  }
}

async function unpackEntry(
  destination: Destination,
  entry: yauzl.Entry,
  open: (entry: yauzl.Entry) => Promise<Readable>,
): Promise<void> {
  // An archive made on Windows has no modes.
  const mode = entry.externalFileAttributes >>> 16;
  if (entry.fileName.endsWith('/')) return destination.addFolder(entry.fileName, mode || 0o755);
  if ((mode & UNIX_TYPE) === UNIX_LINK) return destination.addLink(entry.fileName, await text(await open(entry)));
  const file = destination.addFile(entry.fileName, mode || 0o644, entry.getLastModDate({ timezone: 'UTC' }));
  try {
    for await (const chunk of await open(entry)) file.write(chunk);
  } finally {
    file.close();
  }
}
