// Which process is carrying out a local run, and whether it still lives.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { mkdir, readFile, rename, rm, rmdir, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';

/** The system reuses pids, so a process is known by its pid together with `birth`, the time at which it started. */
const RunProcess = z.object({ pid: z.int().positive(), host: z.string(), birth: z.string().optional() });
export type RunProcess = z.infer<typeof RunProcess>;

const folderOf = (store: string, runId: string): string => join(store, 'runs', runId);
const fileOf = (store: string, runId: string): string => join(folderOf(store, runId), 'process.json');

/** Records this process as the one that carries out the run. */
export async function adoptRun(store: string, runId: string): Promise<void> {
  const file = fileOf(store, runId);
  const record: RunProcess = { pid: process.pid, host: hostname(), birth: birthOf(process.pid) };
  await mkdir(folderOf(store, runId), { recursive: true });
  await writeFile(`${file}.new`, JSON.stringify(record));
  await rename(`${file}.new`, file);
}

export async function leaveRun(store: string, runId: string): Promise<void> {
  for (const ending of ['', '.new']) await rm(fileOf(store, runId) + ending, { force: true });
  // The folder is empty if the run's input was refused.
  await rmdir(folderOf(store, runId)).catch(() => {});
}

/** The run's process, if it still lives. A process on another machine cannot be checked, and is taken to be alive. */
export async function livingProcess(store: string, runId: string): Promise<RunProcess | undefined> {
  const recorded = await readFile(fileOf(store, runId), 'utf8')
    .then((text) => RunProcess.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (!recorded || recorded.host !== hostname()) return recorded;
  return recorded.birth !== undefined && recorded.birth === birthOf(recorded.pid) ? recorded : undefined;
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
