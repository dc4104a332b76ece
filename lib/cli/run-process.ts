// Which process is carrying out a local run, and whether it still lives.
import { spawnSync } from 'node:child_process';
import { readFileSync, readlinkSync } from 'node:fs';
import { mkdir, readFile, rename, rm, rmdir, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { remembered } from '../base/collections';

/** The system reuses pids, so a process is known by its pid together with `birth`, the time at which it started. */
const RunProcess = z.object({
  pid: z.int().positive(),
  host: z.string(),
  birth: z.string().optional(),
  /** See `pidSpace`. */
  space: z.string().optional(),
});
export type RunProcess = z.infer<typeof RunProcess>;

/** A process touches its record this often. That is the only sign of life that another machine or container can see. */
const HEARTBEAT_MS = 5000;
const DEAD_AFTER_MS = 60_000;

/** By the file of the record. */
const heartbeats = new Map<string, NodeJS.Timeout>();

const folderOf = (store: string, runId: string): string => join(store, 'runs', runId);
const fileOf = (store: string, runId: string): string => join(folderOf(store, runId), 'process.json');

/** Records this process as the one that carries out the run. */
export async function adoptRun(store: string, runId: string): Promise<void> {
  const file = fileOf(store, runId);
  const record: RunProcess = { pid: process.pid, host: hostname(), birth: birthOf(process.pid), space: pidSpace() };
  await mkdir(folderOf(store, runId), { recursive: true });
  await writeFile(`${file}.new`, JSON.stringify(record));
  await rename(`${file}.new`, file);
  const beat = (): Promise<void> => utimes(file, new Date(), new Date()).catch(() => {});
  remembered(heartbeats, file, () => setInterval(beat, HEARTBEAT_MS).unref());
}

export async function leaveRun(store: string, runId: string): Promise<void> {
  const file = fileOf(store, runId);
  clearInterval(heartbeats.get(file));
  heartbeats.delete(file);
  for (const ending of ['', '.new']) await rm(file + ending, { force: true });
  // The folder is empty if the run's input was refused.
  await rmdir(folderOf(store, runId)).catch(() => {});
}

/** The run's process, if it still lives. */
export async function livingProcess(store: string, runId: string): Promise<RunProcess | undefined> {
  const file = fileOf(store, runId);
  const recorded = await readFile(file, 'utf8')
    .then((text) => RunProcess.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (!recorded) return undefined;
  if (isHere(recorded))
    return recorded.birth !== undefined && recorded.birth === birthOf(recorded.pid) ? recorded : undefined;
  const lastBeat = (await stat(file).catch(() => undefined))?.mtimeMs ?? 0;
  return Date.now() - lastBeat < DEAD_AFTER_MS ? recorded : undefined;
}

/** Whether the process's pid means the same to this process. A host name can change, and containers can share one. */
export function isHere({ host, space }: RunProcess): boolean {
  return space === undefined ? host === hostname() : space === pidSpace();
}

/** On Linux, names the set of processes that this one can see: this boot of the kernel, and the pid namespace. */
function pidSpace(): string | undefined {
  try {
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${readlinkSync('/proc/self/ns/pid')}`;
  } catch {
    return undefined;
  }
}

/** When a process started, in the system's own terms. Undefined if it has ended, even if nobody has reaped it. */
function birthOf(pid: number): string | undefined {
  const [state = 'Z', ...birth] = process.platform === 'linux' ? fromProc(pid) : fromPs(pid);
  return state.startsWith('Z') ? undefined : birth.join(' ');
}

function fromProc(pid: number): (string | undefined)[] {
  try {
    // The program's name comes in brackets, and may itself hold spaces and brackets.
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return [fields[0], fields[19]];
  } catch {
    return [];
  }
}

function fromPs(pid: number): string[] {
  const env = { PATH: process.env.PATH, LC_ALL: 'C', TZ: 'UTC' };
  const { stdout } = spawnSync('ps', ['-o', 'stat=,lstart=', '-p', String(pid)], { env, encoding: 'utf8' });
  return stdout?.match(/\S+/g) ?? [];
}
