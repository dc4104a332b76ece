import { once } from 'node:events';
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Digest } from '../base/digest';
import { digestFile, sha256 } from '../base/hash';
import { checkPackaging } from './checks/packaging';
import { readHeader, readHeaders } from './headers';
import { type Members, readMembers } from './members';
import { parseTags, type Tags } from './names';
import type { Library } from './native/library';
import { digestRequirements, MAX_REQUIREMENT, parseRequirement, type Requirement } from './requirements';
import { withWheel } from './wheel-file';
import type { Finding, WheelInfo } from './wheel-info';
import { isExecutable } from './zip-reader';

/** All that one pass over a wheel learns, before anything is expected of it. */
export interface Contents {
  readonly info: Omit<WheelInfo, 'audit'>;
  readonly metadata: Buffer;
  readonly tags: Tags;
  readonly paths: readonly string[];
  /** The requirements that need no extra, including those that apply only on some platforms. */
  readonly requirements: readonly Requirement[];
  /** Those that only an extra brings. */
  readonly optionalRequirements: readonly Requirement[];
  readonly libraries: readonly Library[];
  /** The paths of the files that installers make executable. */
  readonly executables: ReadonlySet<string>;
  readonly unreadable: Members['unreadable'];
  /** Some binary could not be read whole, so nothing is certain of what the wheel lacks. */
  readonly isIncomplete: boolean;
  /** What is wrong with the archive and its metadata. */
  readonly findings: readonly Finding[];
}

/** Throws an `InputError` for a file that is no wheel, or is damaged. */
export function readContents(path: string): Promise<Contents> {
  return withWheel(path, async (wheel) => {
    const { filename, metadata } = wheel;
    const [digest, members] = await digestAside(path, () => readMembers(wheel));
    const requiresPython = readHeader(metadata, 'Requires-Python');
    const lines = readHeaders(metadata, 'Requires-Dist');
    const parsed = new Map(
      lines.flatMap((line) => (line.length > MAX_REQUIREMENT ? [] : [[line, parseRequirement(line)]])),
    );
    const badRequirement = lines.find((line) => parsed.has(line) && !parsed.get(line));
    const requirements = [...parsed.values()].flatMap((requirement) => requirement ?? []);
    return {
      info: {
        filename: basename(path),
        ...digest,
        project: filename.project,
        version: filename.version,
        ...(requiresPython && { requiresPython }),
        metadata: { sha256: sha256(metadata), size: metadata.length },
        requiresDigest: digestRequirements(lines),
      },
      metadata,
      tags: parseTags(filename.tag),
      paths: [...wheel.zip.entries.keys()],
      requirements: requirements.filter(({ isOptional }) => !isOptional),
      optionalRequirements: requirements.filter(({ isOptional }) => isOptional),
      executables: new Set([...wheel.zip.entries.values()].filter(isExecutable).map(({ fileName }) => fileName)),
      libraries: members.libraries,
      unreadable: members.unreadable,
      isIncomplete: members.unreadable.length > 0,
      findings: await checkPackaging(basename(path), wheel, members, badRequirement),
    };
  });
}

/** For a smaller file, starting a thread takes longer than it saves. */
const LEAST_BYTES = 16 * 2 ** 20;

const THREAD = `
const { openSync, readSync } = require('node:fs');
const { parentPort, workerData } = require('node:worker_threads');
const [file, hash, chunk] = [openSync(workerData), require('node:crypto').createHash('sha256'), Buffer.alloc(1 << 20)];
let size = 0;
for (let read; (read = readSync(file, chunk)) > 0; size += read) hash.update(chunk.subarray(0, read));
parentPort.postMessage({ sha256: hash.digest('hex'), size });`;

/** Hashes a file on another thread while `work` goes on, since hashing a wheel's members keeps this one busy. */
export async function digestAside<T>(path: string, work: () => Promise<T>): Promise<[Digest, T]> {
  if ((await stat(path)).size < LEAST_BYTES) return [await digestFile(path), await work()];
  const thread = new Worker(THREAD, { eval: true, workerData: path, execArgv: [] });
  try {
    return await Promise.all([once(thread, 'message').then(([digest]): Digest => digest), work()]);
  } finally {
    await thread.terminate();
  }
}
