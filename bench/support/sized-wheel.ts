import { createHash, randomBytes } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { ZipFile } from 'yazl';

/** Writes a valid wheel with this many MiB of payload that does not compress, never holding it in memory. */
export async function writeSizedWheel(folder: string, name: string, version: string, mebibytes = 0): Promise<string> {
  const blocks: Buffer[] = Array(mebibytes).fill(randomBytes(1 << 20));
  const distInfo = `${name}-${version}.dist-info`;
  const files = new Map([
    [`${name}/kernels.bin`, blocks],
    [`${distInfo}/METADATA`, [Buffer.from(`Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`)]],
    [`${distInfo}/WHEEL`, [Buffer.from('Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n')]],
  ]);
  const rows = [...files].map(([path, chunks]) => {
    const hash = chunks.reduce((sum, chunk) => sum.update(chunk), createHash('sha256')).digest('base64url');
    return `${path},sha256=${hash},${chunks.reduce((sum, chunk) => sum + chunk.length, 0)}\n`;
  });
  files.set(`${distInfo}/RECORD`, [Buffer.from(`${rows.join('')}${distInfo}/RECORD,,\n`)]);

  const zip = new ZipFile();
  for (const [path, chunks] of files) zip.addReadStream(Readable.from(chunks), path, { compress: false });
  zip.end();
  const path = join(folder, `${name}-${version}-py3-none-any.whl`);
  await pipeline(zip.outputStream, createWriteStream(path));
  return path;
}
