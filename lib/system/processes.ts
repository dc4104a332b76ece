import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { codeOf, messageOf } from '../base/errors';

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

/** Gives each output a stream of its own. */
interface ProgramLog {
  stream(): { write(chunk: Buffer): void; end(): void };
}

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
  readonly log?: ProgramLog;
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
export function collect(stream: Readable, limit: number, log?: ProgramLog): () => string {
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

const GRACE_MS = 3000;
const GIVE_UP_MS = 10_000;

interface Process {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly marked: boolean;
}

/**
 * A program and all that it starts. A process group misses a child that calls `setsid`, and parentage misses an
 * orphan, so members also inherit a variable whose name is unique to the tree.
 */
export class ProcessTree {
  readonly child: ChildProcessWithoutNullStreams;
  private readonly marker = `GPU_WHEELS_TREE_${randomBytes(8).toString('hex')}`;
  private ending?: Promise<void>;

  constructor(program: string, args: readonly string[], { cwd, env }: { cwd?: string; env: NodeJS.ProcessEnv }) {
    this.child = spawn(program, args, { cwd, env: { ...env, [this.marker]: '1' }, detached: true });
    // A program may exit without reading its input.
    this.child.stdin.on('error', () => {});
  }

  /** Asks every member to end, and kills those that are still there after a few seconds. */
  end(): Promise<void> {
    this.ending ??= this.endMembers();
    return this.ending;
  }

  private async endMembers(): Promise<void> {
    const started = Date.now();
    let members = new Set<number>();
    for (let pause = 1; Date.now() - started < GIVE_UP_MS; pause = Math.min(2 * pause, 20)) {
      const asked = members;
      members = await this.members(asked);
      if (members.size === 0) return;
      for (const pid of members) {
        if (Date.now() - started > GRACE_MS) send(pid, 'SIGKILL');
        else if (!asked.has(pid)) send(pid, 'SIGTERM');
      }
      await sleep(pause);
    }
  }

  private async members(known: ReadonlySet<number>): Promise<Set<number>> {
    const all = process.platform === 'linux' ? readProc(this.marker) : await readPs(this.marker);
    const direct = all.filter(({ pid, group, marked }) => marked || group === this.child.pid || known.has(pid));
    const members = new Set(direct.map(({ pid }) => pid));
    for (const member of members) {
      for (const { pid, parent } of all) if (parent === member) members.add(pid);
    }
    return members;
  }
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just ended, or it became another user's.
  }
}

function readProc(marker: string): Process[] {
  const read = (pid: string, file: string): string => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, 'latin1');
    } catch {
      return '';
    }
  };
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      const stat = read(pid, 'stat');
      const [state, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      // Only the kernel's own threads are in no group.
      if (!state || state === 'Z' || group === '0') return [];
      const marked = read(pid, 'environ').includes(marker);
      return [{ pid: Number(pid), parent: Number(parent), group: Number(group), marked }];
    });
}

async function readPs(marker: string): Promise<Process[]> {
  const columns = 'pid=,ppid=,pgid=,state=,command=';
  const { stdout } = await promisify(execFile)('/bin/ps', ['-AEww', '-o', columns], { maxBuffer: 1 << 28 });
  return [...stdout.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ](.*)$/gm)].map(([, pid, parent, group, rest = '']) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    marked: rest.includes(marker),
  }));
}
