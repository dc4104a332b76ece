import { closeSync, openSync, readSync } from 'node:fs';
import { codeOf, InputError, messageOf } from '../../base/errors';
import { MAX_DESCRIPTION_BYTES } from '../limits';

/** The text of a file. Of one past the size limit, just enough is read for it to be refused. */
export function readConfigFile(path: string): string {
  // Four bytes more, so that the text is past the limit even when its last character is cut off.
  const buffer = Buffer.allocUnsafe(MAX_DESCRIPTION_BYTES + 4);
  let size = 0;
  let file: number | undefined;
  try {
    file = openSync(path, 'r');
    for (let read = -1; read !== 0; size += read) read = readSync(file, buffer, size, buffer.length - size, null);
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(buffer.subarray(0, size), {
      stream: size === buffer.length,
    });
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${READ_PROBLEMS.get(codeOf(error)) ?? messageOf(error)}`);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

const READ_PROBLEMS = new Map<string | undefined, string>([
  ['ENOENT', 'there is no such file.'],
  ['EISDIR', 'it is a folder. Name the file in it, such as pipeline.yaml.'],
  [
    'ERR_ENCODING_INVALID_ENCODED_DATA',
    'it is not UTF-8 text. Save it as UTF-8; the ">" of Windows PowerShell writes UTF-16.',
  ],
]);
