// The witness is Python code that runs in every Python process of a job's command. This starts it and reads its notes.

import { createReadStream, existsSync, realpathSync } from 'node:fs';
import { chmod, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, normalize } from 'node:path';
import { createInterface } from 'node:readline';
import * as z from 'zod';
import { tryJson } from '../../base/json';
import { firstOf } from '../../base/text';
import type { JobResult } from '../../records/result';
import { Share } from '../../records/result';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import FILES from '../python/gpu_wheels_files.py';
import FORWARD from '../python/gpu_wheels_forward.py';
import LOCK from '../python/gpu_wheels_lock.py';
import PLUGIN from '../python/gpu_wheels_pytest.py';
import UNITTEST from '../python/gpu_wheels_unittest.py';
import WITNESS from '../python/gpu_wheels_witness.py';
import SITECUSTOMIZE from '../python/sitecustomize.py';
import type { Removed } from './shadows';

/** What the witness looks out for. Folders are named as the job knows them. */
export interface Watch {
  readonly wheels: readonly NeededWheel[];
  /** Where the wheels were installed and found intact. */
  readonly sites: readonly string[];
  /** The job's sources, each with a final slash. */
  readonly checkouts: readonly string[];
  readonly removed: Removed;
  readonly framework?: string;
}

export interface LoadedModule {
  readonly name: string;
  readonly path: string;
  /** Its SHA-256, or `intact` for a file of the job's own installation that the command had not touched. */
  readonly content: string;
}

/** A module that was loaded under one of the wheels' names. */
export interface Load extends LoadedModule {
  /** It was loaded by an installed program that runs no tests, such as a linter, as that program's dependency. */
  readonly byTool: boolean;
  /** The file was written after this process had begun to import the wheels, as by a package that compiles itself. */
  readonly builtByWheel: boolean;
}

const SessionSummary = z.object({
  passed: z.int(),
  failed: z.int(),
  skips: z.array(z.tuple([z.string(), z.int()])),
  failures: z.array(z.object({ name: z.string(), message: z.string() })),
  /** Why the call did not run all of its tests, as a clause such as "was interrupted". */
  trouble: z.string().nullable(),
  /** False for calls such as `--help` and `--collect-only`. */
  meantToRun: z.boolean(),
  /** The files that it would have taken tests from, had they not been removed with their package. */
  leftOut: z.array(z.string()),
});

/** One call of pytest or unittest. It has no summary if it died. */
export interface Session {
  /** The program and its arguments. */
  call: string;
  started: boolean;
  summary?: z.infer<typeof SessionSummary>;
}

/** What the processes of a command noted, each thing once. */
export interface Testimony {
  readonly loads: Load[];
  /** The modules of the sources that were loaded under other names than the wheels'. */
  readonly fromCheckout: LoadedModule[];
  /** The paths of the shared libraries that were loaded from the sources. */
  readonly checkoutLibraries: string[];
  /** The names within the wheels' packages that an import looked for and did not find. */
  readonly absent: string[];
  /** The wheels' packages that some process still held as it ended, which shows that their import succeeded. */
  readonly kept: string[];
  /** The folders, other than the job's own, from which a module was loaded that had a wheel's metadata beside it. */
  readonly installations: string[];
  readonly frameworks: { path: string; version: string; build: string }[];
  /** The loaded files that have the name of one of the wheels' libraries, each with its `content` or nothing. */
  readonly libraries: [path: string, content: string][];
  /** The files with such a name that failed to load, each with its error. */
  readonly unloadable: Map<string, string>;
  /** The values of CUDA_VISIBLE_DEVICES, or `ALL_DEVICES`, under which a wheel was imported or a session ran. */
  readonly devices: Set<string>;
  readonly sessions: Session[];
  /** The scripts that died of an exception, each with the exception's class. */
  readonly crashes: { script: string; error: string }[];
  /** The names of the doctests that failed in a script. */
  readonly failedDoctests: string[];
  /** How each call of pytest was divided among the shards, and the seconds that this shard's tests took. */
  readonly calls: Share['calls'];
  readonly durations: Record<string, number>;
  readonly groups: NonNullable<JobResult['groups']>;
}

export function checkoutsOf({ task, folders }: JobContext, environment: Environment): string[] {
  const sources = Object.keys(task.sources).map(folders.source).filter(existsSync);
  // Python knows its working folder by the real path, and PYTHONPATH as it was given.
  const spellings = sources.flatMap((source) => [
    environment.inside(source),
    ...(task.settings.image ? [] : [realpathSync(source)]),
  ]);
  return [...new Set(spellings)].map((folder) => `${folder}/`);
}

/** Puts the witness and the pytest plugin in a folder, from which a Python that has it on its path starts them. */
export async function writeWitness(folder: string, watch: Watch, kind: string, junit: string): Promise<void> {
  const settings = {
    kind,
    junit,
    roots: watch.wheels.flatMap(({ roots }) => roots.map((root) => `${root}.`)),
    libraries: watch.wheels.flatMap(({ libraries }) => libraries),
    distInfos: watch.wheels.map(({ distInfo }) => distInfo),
    sites: watch.sites.map((site) => `${site}/`),
    checkouts: watch.wheels.length > 0 ? watch.checkouts : [],
    forwarded: watch.removed.forwarded,
    framework: watch.framework ?? '',
  };
  const files = {
    'gpu_wheels_files.py': FILES,
    'gpu_wheels_forward.py': FORWARD,
    'gpu_wheels_lock.py': LOCK,
    'gpu_wheels_pytest.py': PLUGIN,
    'gpu_wheels_unittest.py': UNITTEST,
    'gpu_wheels_witness.py': WITNESS,
    // This is kept out of settings.json, because every process reads that file as it starts.
    'removed-tests.json': JSON.stringify(watch.removed.tests),
    'sitecustomize.py': SITECUSTOMIZE,
    notes: '',
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  // In a container, a command may run its tests as another user.
  await chmod(join(folder, 'notes'), 0o666);
  await mkdir(join(folder, WHEREABOUTS), { recursive: true });
  await chmod(join(folder, WHEREABOUTS), 0o777);
  await writeFile(join(folder, 'settings.json'), JSON.stringify(settings));
}

/** From now on, every Python process of the job is witnessed, and every pytest call reports its tests. */
export async function startWitness(
  { folders, task }: JobContext,
  environment: Environment,
  watch: Watch,
): Promise<void> {
  await writeWitness(folders.helpers, watch, task.kind, environment.inside(folders.junit));
  // PYTHONPATH reaches any Python that the command installs. The job's own Python also has a .pth file for this.
  await environment.prepend('PYTHONPATH', environment.inside(folders.helpers));
  await environment.prepend('PYTEST_PLUGINS', 'gpu_wheels_pytest', ',');
}

/** Reads the notes in the witness's folder. Processes that start after this are not witnessed. */
export async function hearWitness(folder: string): Promise<Testimony> {
  await rm(join(folder, 'settings.json'), { force: true });
  const notes = new Notes();
  for await (const line of createInterface(createReadStream(join(folder, 'notes')))) notes.add(line);
  return notes.finish();
}

const WHEREABOUTS = 'whereabouts';

/**
 * A sentence on where pytest was when it crashed or was ended, or nothing if no call of it was cut short in a test. The
 * whole stack goes to the log.
 */
export async function lastWhereabouts({ folders, log }: JobContext): Promise<string> {
  const folder = join(folders.helpers, WHEREABOUTS);
  for (const name of await readdir(folder).catch(() => [])) {
    const [first = '', ...lines] = (await readFile(join(folder, name), 'utf8').catch(() => '')).split('\n');
    const tests = z.array(z.string()).safeParse(tryJson(first)).data ?? [];
    const stack = lines.join('\n').trim();
    if (stack)
      log.line(`${tests.length > 0 ? `While pytest ran ${tests.join(', ')}:` : 'When pytest ended:'}\n${stack}`);
    if (tests.length === 0) continue;
    const file = tests[0]?.split('::')[0] ?? '';
    const frame = [...stack.matchAll(/File "(.*)", line (\d+) in (\S+)/g)].find(([, path]) => path?.endsWith(file));
    const place = frame ? `, at line ${frame[2]} in ${frame[3]}. The log has the stack` : '';
    return ` pytest was running ${firstOf(tests, 3)}${place}.`;
  }
  return '';
}

class Notes {
  private readonly testimony: Testimony = {
    loads: [],
    fromCheckout: [],
    checkoutLibraries: [],
    absent: [],
    kept: [],
    frameworks: [],
    installations: [],
    libraries: [],
    unloadable: new Map(),
    devices: new Set(),
    sessions: [],
    crashes: [],
    failedDoctests: [],
    calls: [],
    durations: {},
    groups: [],
  };
  private readonly seen = new Set<string>();
  /** The session that each process is running, by pid. */
  private readonly open = new Map<string, Session>();
  /**
   * The libraries that failed to load, by pid and path. An entry is removed if the same process later loads the file.
   */
  private readonly failed = new Map<string, [path: string, error: string]>();

  add(line: string): void {
    const [pid = '', kind = '', ...fields] = line.split('\t');
    const [first = '', second = ''] = fields;
    const session = this.open.get(pid);
    if (kind === 'session') {
      // The witness and then the pytest plugin both announce the same call, which must count as one session.
      const next = session && !session.started ? session : { call: first, started: false };
      if (next !== session) this.testimony.sessions.push(next);
      this.open.set(pid, next);
    } else if (kind === 'session-started' && session) {
      session.started = true;
    } else if (kind === 'session-ended' && session) {
      session.summary = SessionSummary.nullable().parse(JSON.parse(first)) ?? undefined;
      this.open.delete(pid);
    } else if (kind === 'unloadable') {
      this.failed.set(`${pid} ${first}`, [normalize(first), second]);
    } else {
      if (kind === 'library') this.failed.delete(`${pid} ${first}`);
      if (!this.seen.has(line.slice(pid.length))) this.addFact(kind, fields);
      this.seen.add(line.slice(pid.length));
    }
  }

  finish(): Testimony {
    for (const [path, error] of this.failed.values()) this.testimony.unloadable.set(path, error);
    return this.testimony;
  }

  private addFact(kind: string, [first = '', second = '', third = '', fourth]: string[]): void {
    const { loads, fromCheckout, checkoutLibraries, absent, installations, libraries, frameworks, devices, crashes } =
      this.testimony;
    if (kind === 'module') {
      const [byTool, builtByWheel] = [fourth === 'tool', fourth === 'built'];
      loads.push({ name: first, path: normalize(second), content: third, byTool, builtByWheel });
    }
    if (kind === 'kept') this.testimony.kept.push(first);
    if (kind === 'checkout') fromCheckout.push({ name: first, path: normalize(second), content: third });
    if (kind === 'checkout-library') checkoutLibraries.push(first);
    if (kind === 'absent') absent.push(first);
    if (kind === 'crash') crashes.push({ script: first, error: second });
    if (kind === 'doctest') this.testimony.failedDoctests.push(first);
    if (kind === 'installation') installations.push(normalize(first));
    if (kind === 'library') libraries.push([normalize(first), second]);
    if (kind === 'framework') frameworks.push({ path: first, version: second, build: third });
    if (kind === 'devices') devices.add(first);
    if (kind === 'shard') this.testimony.calls.push(Share.shape.calls.element.parse(JSON.parse(first)));
    if (kind === 'durations') Object.assign(this.testimony.durations, JSON.parse(first));
    if (kind === 'group') this.testimony.groups.push({ group: Number(first), of: Number(second) });
  }
}
