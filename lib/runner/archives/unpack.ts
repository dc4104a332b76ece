import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Parser, type ReadEntry } from 'tar';
import { CodedError, codeOf, messageOf } from '../../base/errors';
import { Destination, type FileWriter } from './destination';

/** Unpacks a gzipped tar archive as it arrives. tar's own extractor would rewrite or drop links that leave the folder. */
export async function unpackTar(gzipped: AsyncIterable<Buffer>, folder: string): Promise<void> {
  const destination = new Destination(folder);
  let writing: FileWriter | undefined;
  const finishFile = (): void => {
    const file = writing;
    writing = undefined;
    file?.close();
  };

  // Every listener is synchronous, so the parser holds nothing back, and what a listener throws comes out of `write`.
  const parser = new Parser({ strict: true });
  parser.on('entry', (entry: ReadEntry) => {
    writing = begin(destination, entry);
    entry.on('end', finishFile).on('data', (chunk) => writing?.write(chunk));
  });
  parser.on('error', (error) => {
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  });

  try {
    await pipeline(gzipped, createGunzip({ chunkSize: 1 << 20 }), async (chunks) => {
      for await (const chunk of chunks) parser.write(chunk);
      parser.end();
    });
  } catch (error) {
    if (!codeOf(error)?.startsWith('Z_')) throw error;
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  } finally {
    finishFile();
  }
}

function begin(destination: Destination, entry: ReadEntry): FileWriter | undefined {
  const { path, type, mode = 0o644, linkpath = '', mtime = new Date() } = entry;
  if (type === 'File' || type === 'OldFile' || type === 'ContiguousFile') return destination.addFile(path, mode, mtime);
  if (type === 'Directory') destination.addFolder(path, mode);
  if (type === 'SymbolicLink') destination.addLink(path, linkpath);
  if (type === 'Link') destination.addHardLink(path, linkpath);
  return undefined;
}
