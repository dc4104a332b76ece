import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf } from '../base/errors';
import type { JobLog } from './log';
import { ProcessTree } from './process-tree';

/** The status that a shell gives for a program that is not installed. */
export const NOT_FOUND = 127;

const MAX_STDOUT = 256 << 20;
const MAX_STDERR = 64 << 10;
/** How long to wait for the output of a program that has exited, when a daemon of its own holds the pipes open. */
const DRAIN_MS = 2000;

/** Runs its arguments, and kills its whole process group if its input closes first. We hold that open while we live. */
const TETHER =
  'exec 3<&0; { read -r _ <&3; kill -9 0; } >/dev/null 2>&1 & watch=$!; ' +
  '"$0" "$@" </dev/null 3<&-; status=$?; kill $watch; exit $status';

export interface ProgramOptions {
  /** All of the program's variables: none is inherited. */
  readonly env: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly input?: string | Buffer;
  /** Ends the program and all that it started; the call then throws the signal's reason. */
  readonly signal?: AbortSignal;
  /** Kills the program if this process dies, even by SIGKILL. Such a program gets no `input`. */
  readonly endsWithUs?: boolean;
  /** Also gets the output, as it comes. */
  readonly log?: JobLog;
}

export interface ProgramResult {
  /** `NOT_FOUND` if there is no such program, and -1 if a signal ended it. */
  readonly code: number;
  readonly stdout: string;
  /** Only the last part of the program's stderr. Secrets in it are not masked. */
  readonly stderr: string;
}

/** Runs a program, with no shell and no terminal. A status other than 0 is the caller's to judge. */
export async function runProgram(
  program: string,
  args: readonly string[],
  { env, cwd, input, signal, endsWithUs, log }: ProgramOptions,
): Promise<ProgramResult> {
  signal?.throwIfAborted();
  const tree = endsWithUs
    ? new ProcessTree('/bin/sh', ['-c', TETHER, program, ...args], { cwd, env })
    : new ProcessTree(program, args, { cwd, env });
  const { child } = tree;
  const stdout = collect(child.stdout, MAX_STDOUT, log);
  const stderr = collect(child.stderr, MAX_STDERR, log);
  const closed = new Promise((resolve) => child.on('close', resolve));
  const stop = (): void => void tree.end();
  signal?.addEventListener('abort', stop);
  if (!endsWithUs) child.stdin.end(input);
  try {
    await once(child, 'exit');
    if (signal?.aborted) await tree.end();
    await Promise.race([closed, sleep(DRAIN_MS, undefined, { ref: false })]);
    signal?.throwIfAborted();
    return { code: child.exitCode ?? -1, stdout: stdout(), stderr: stderr() };
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    return { code: NOT_FOUND, stdout: '', stderr: `${program} is not installed (${messageOf(error)})` };
  } finally {
    signal?.removeEventListener('abort', stop);
    child.stdout.destroy();
    child.stderr.destroy();
  }
}

/** Keeps about the last `limit` bytes of a stream. */
export function collect(stream: Readable, limit: number, log?: JobLog): () => string {
  const logged = log?.stream();
  const chunks: Buffer[] = [];
  let size = 0;
  stream.on('data', (chunk: Buffer) => {
    logged?.write(chunk);
    chunks.push(chunk);
    size += chunk.length;
    while (size - (chunks[0]?.length ?? 0) >= limit) size -= chunks.shift()?.length ?? 0;
  });
  stream.on('end', () => logged?.end()).on('close', () => logged?.end());
  return () => Buffer.concat(chunks).toString();
}

/** The end of what a program said, which is where its reason for failing usually is. */
export function lastLines(text: string, count = 5): string {
  return text.trim().split('\n').slice(-count).join('\n');
}
