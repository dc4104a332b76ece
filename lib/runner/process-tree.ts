import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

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
    while (Date.now() - started < GIVE_UP_MS) {
      const asked = members;
      members = await this.members(asked);
      if (members.size === 0) return;
      for (const pid of members) {
        if (Date.now() - started > GRACE_MS) send(pid, 'SIGKILL');
        else if (!asked.has(pid)) send(pid, 'SIGTERM');
      }
      await sleep(20);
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
      if (!state || state === 'Z') return [];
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
