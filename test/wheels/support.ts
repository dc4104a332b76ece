import { type Expectations, inspectContents, type inspectWheel } from '../../lib/wheels/audit';
import { readContents } from '../../lib/wheels/contents';
import { readBinary } from '../../lib/wheels/native/library';
import { makeWheel, type WheelOptions } from '../support/wheels';

export const MANYLINUX = 'cp311-cp311-manylinux_2_28_x86_64';

type Files = NonNullable<WheelOptions['files']>;

export const demoWheel = (files: Files, options: Partial<WheelOptions> = {}) =>
  makeWheel({ name: 'demo', version: '1.0', tag: MANYLINUX, files, ...options });

export async function auditOf(files: Files, options: Partial<WheelOptions> & Expectations = {}) {
  return inspectContents([await readContents(await demoWheel(files, options))], options)[0].audit;
}

/** Each finding as `severity code: message`. */
export const told = ({ findings }: Awaited<ReturnType<typeof inspectWheel>>['audit']) =>
  findings.map(({ severity, code, message }) => `${severity} ${code}: ${message}`);

export const matching = (patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

export const readBuffer = (file: Buffer) =>
  readBinary('a.so', { size: file.length, read: (offset, length) => file.subarray(offset, offset + length) });
