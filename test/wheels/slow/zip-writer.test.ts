import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { type PackedEntry, withContent, zipArchive } from '../../../lib/wheels/zip-writer';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';

const ZEROS = Buffer.alloc(2 ** 24);
const blank = {
  lastModFileDate: 33,
  lastModFileTime: 0,
  versionMadeBy: 0x314,
  externalFileAttributes: 0,
} as PackedEntry;
const entry = (fileName: string) => withContent({ ...blank, fileName }, Buffer.from(fileName));

/** What Python's zipfile makes of the archive. Runs of zeros are left as holes, so gigabytes take no room. */
async function readBack(entries: PackedEntry[]) {
  const path = join(tempFolder(), 'archive.zip');
  const file = openSync(path, 'w');
  let position = 0;
  for await (const chunk of zipArchive(entries)) {
    if (chunk !== ZEROS) writeSync(file, chunk, 0, chunk.length, position);
    position += chunk.length;
  }
  closeSync(file);
  const script = `
import json, sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
files = archive.infolist()
print(json.dumps({"count": len(files), "firstSize": files[0].file_size, "last": archive.read(files[-1]).decode()}))`;
  return JSON.parse(await mustRun(pythonTool('python'), ['-c', script, path]));
}

test('writes files and offsets past 4 GB', async () => {
  const size = 257 * ZEROS.length;
  const huge = { ...entry('huge'), compressedSize: size, uncompressedSize: size, packed: Array(257).fill(ZEROS) };
  expect(await readBack([huge, entry('après')])).toEqual({ count: 2, firstSize: size, last: 'après' });
});
