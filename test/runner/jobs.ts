// Runs single jobs as Next would hand them over, against a directory store.

import { chmodSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Digest } from '../../lib/base/digest';
import { machineOf } from '../../lib/config/machine';
import type { JobSettings } from '../../lib/config/pipeline';
import type { JobTask, RunFacts } from '../../lib/records/task';
import { restoreFolder, saveFolder, saveTree } from '../../lib/runner/archive';
import { Port } from '../../lib/runner/port';
import { performTask, type TaskOptions } from '../../lib/runner/task';
import { openStore } from '../../lib/store/open';
import { inspectWheel } from '../../lib/wheels/audit';
import { ROOT, sitePackages, tempFolder } from '../support/paths';
import { RUN } from '../support/task-context';
import { makeWheel, type WheelOptions } from '../support/wheels';

type Files = Record<string, string | Buffer>;

export const work = openStore(tempFolder());
export const port = new Port(work);
export const COMMIT = 'c0ffee'.padEnd(40, '0');
const HASH = '0'.repeat(64);

export interface JobOptions extends Partial<JobSettings> {
  /** The files of the source `core`, which is the working folder. */
  files?: Files;
  task?: Partial<JobTask>;
  run?: Partial<RunFacts>;
  /** Added to the runner's variables. */
  hostEnv?: NodeJS.ProcessEnv;
  options?: TaskOptions;
}

export async function snapshot(files: Files, commit = COMMIT) {
  return { archive: await saveFolder(port, tempFolder(files), tempFolder()), identity: HASH, commit };
}

export async function taskOf({ files, task, run, hostEnv, options, ...settings }: JobOptions): Promise<JobTask> {
  return {
    run: { ...RUN, ...run },
    ordinal: 1,
    id: 'job',
    kind: 'fixture',
    machine: machineOf('cpu-small', { host: 'local' }),
    timeoutSeconds: 200,
    attempt: 1,
    settings: {
      keepEntrypoint: false,
      install: [],
      env: {},
      hyperparameters: {},
      artifacts: [],
      cacheDirs: [],
      isolation: true,
      extras: [],
      results: 'junit',
      ...settings,
    },
    matrix: {},
    gpu: false,
    secrets: {},
    registries: {},
    awsCredentials: false,
    source: files && 'core',
    sources: files ? { core: await snapshot(files) } : {},
    wheels: [],
    fixtures: [],
    keys: { inputs: {}, cache: HASH, build: HASH },
    ...task,
  };
}

/** The runner's variables. No index is reached, and the Python is the tests' own, which no shim slows down. */
export function hostEnv(more: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  const path = [more.PATH, join(ROOT, '.venv', 'bin'), process.env.PATH].filter(Boolean).join(':');
  return { ...process.env, PIP_NO_INDEX: '1', PIP_FIND_LINKS: undefined, ...more, PATH: path };
}

/** A fixture job unless `task.kind` says otherwise. */
export async function runJob(job: JobOptions) {
  const chunks: Buffer[] = [];
  const options = { env: hostEnv(job.hostEnv), onOutput: (chunk: Buffer) => chunks.push(chunk), ...job.options };
  const result = await performTask(work, await taskOf(job), options);
  return { ...result, text: Buffer.concat(chunks).toString() };
}

export async function mustPass(job: JobOptions) {
  const result = await runJob(job);
  if (result.failure) throw new Error(`${result.failure.code}: ${result.failure.message}\n${result.text}`);
  return result;
}

export async function neededWheel(options: WheelOptions & { module?: string; job?: string }) {
  const path = await makeWheel(options);
  await port.store(path);
  return { ...(await inspectWheel(path)).info, job: options.job ?? basename(path), module: options.module };
}

export async function fixture(name: string, files: Files, job = name) {
  return { ...(await saveTree(port, tempFolder(files), tempFolder())), name, job };
}

/** Unpacks an archive, and gives its folder and a reader of its files. */
export async function unpack(blob: Digest | undefined) {
  const folder = tempFolder();
  await restoreFolder(port, blob!, folder);
  return { folder, read: (path: string) => readFileSync(join(folder, path), 'utf8') };
}

/** A folder of shell scripts, to go on PATH. */
export function programs(scripts: Record<string, string>) {
  const folder = tempFolder();
  for (const [name, script] of Object.entries(scripts)) {
    writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`);
    chmodSync(join(folder, name), 0o755);
  }
  return folder;
}

/**
 * Ends a command by writing its variables to `$OUTPUT_DIR/env`, which `variablesOf` reads. They are written byte by
 * byte, since a fixture that shows a secret fails its job.
 */
export const SAVE_VARIABLES = 'od -An -v -tx1 /proc/self/environ > "$OUTPUT_DIR/env"';

export async function variablesOf(result: Awaited<ReturnType<typeof runJob>>): Promise<Record<string, string>> {
  const hex = (await unpack(result.outputs.fixture?.archive)).read('env').replace(/\s/g, '');
  const pairs = Buffer.from(hex, 'hex').toString().split('\0').filter(Boolean);
  return Object.fromEntries(pairs.map((pair) => [pair.slice(0, pair.indexOf('=')), pair.slice(pair.indexOf('=') + 1)]));
}

export function isAlive(pid: number | string) {
  const stat = `/proc/${String(pid).trim()}/stat`;
  return existsSync(stat) && !/\) Z /.test(readFileSync(stat, 'utf8'));
}

/** Four V100s, whose driver gives no compute capability. They are idle, but for what the file $LOAD says of the second. */
export const NVIDIA_SMI = `case "$*" in
  --query-gpu=uuid,memory.used,utilization.gpu\\ *)
    load=$(cat "$LOAD" 2>/dev/null && rm "$LOAD" || echo 0, 0)
    printf 'GPU-%s\\n' '0a, 0, 0' "1a, $load" '2a, 0, 0' '3a, 0, 0' ;;
  --query-gpu=uuid\\ *) printf 'GPU-%sa\\n' 0 1 2 3 ;;
  --query-gpu=name\\ *) printf 'Tesla V100-SXM2-16GB\\n%.0s' 1 2 3 4 ;;
  --query-gpu=compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  --query-gpu*) printf 'Tesla V100-SXM2-16GB, 535.183.01\\n%.0s' 1 2 3 4 ;;
  *) echo '| NVIDIA-SMI 535.183.01             Driver Version: 535.183.01   CUDA Version: 12.2     |' ;;
esac`;

const PYTEST =
  /^(?:_?pytest(?!_benchmark)|py\.py|pluggy|iniconfig|packaging|pygments|xdist|execnet|exceptiongroup|tomli|typing_ext)/i;

/** A folder for PYTHONPATH that lends a job the tests' pytest, which is much quicker than installing it. */
export function lentPytest(...plugins: string[]) {
  const site = sitePackages();
  const folder = tempFolder();
  const isLent = (name: string) => PYTEST.test(name) || plugins.some((start) => name.startsWith(start));
  for (const name of readdirSync(site).filter(isLent)) {
    // pip would take over from uv if the runner saw these projects. Python still finds their metadata in capitals.
    symlinkSync(join(site, name), join(folder, name.replace(/dist-info$/, 'DIST-INFO')));
  }
  return folder;
}
