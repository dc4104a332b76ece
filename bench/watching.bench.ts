// What it costs to watch which files a job opens. The job builds a C extension with setuptools and every default, from a
// source with 50 or with 50,000 further files. It is run as a whole, with and without the listing that turns watching
// on. The figure is the processor time of the runner and of all that it starts: the two sides take turns, and the
// median of the pairs' ratios is judged. The watchers' own time is given too, since it is smaller than the noise.
// It needs Linux and a C compiler, and downloads setuptools from the machine's index.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parsePipeline } from '../lib/config/validate';
import { driveRun } from '../lib/engine/drive';
import { plan } from '../lib/plan/plan';
import type { JobTask, Task } from '../lib/records/task';
import { renderHtml } from '../lib/report/page';
import { performTask, runTask } from '../lib/runner/task';
import { openStore } from '../lib/store/open';
import { HISTORY } from '../lib/triage/history';
import { judge, median } from './support/figures';

const PAIRS = Number(process.env.PAIRS ?? 5);
const PIPELINE = 'name: bench\nsources: { demo: { path: . } }\nwheels: { demo: { source: demo } }';
const PROJECT = {
  'setup.py':
    'from setuptools import Extension, setup\n' +
    'setup(name="demo", version="1.0", packages=[], ext_modules=[Extension("demo", ["demo.c"])])',
  'demo.c':
    '#include <Python.h>\nstatic PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};\n' +
    'PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }',
};

const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));

/** The seconds of this process, and of each descendant that has ended. */
function processorSeconds(): number {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ')[1]?.split(' ').slice(11, 15) ?? [];
  return fields.reduce((total, ticks) => total + Number(ticks), 0) / 100;
}

/** Notes the processor time of each watcher for as long as it lives. */
function sampleWatchers(seconds: Map<string, number>): void {
  for (const pid of readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').match(/\d+/g) ?? []) {
    if (!readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('IN_OPEN')) continue;
    seconds.set(pid, Number(readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[0]) / 1e9);
  }
}

async function measure(count: number): Promise<void> {
  const source = join(folder, `source-${count}`);
  const others = Array.from({ length: count }, (_, n) => [
    `vendor/${Math.floor(n / 20)}/${n}.h`,
    `// ${n}\n`.repeat(200),
  ]);
  for (const [path = '', text = ''] of [...Object.entries(PROJECT), ...others]) {
    mkdirSync(dirname(join(source, path)), { recursive: true });
    writeFileSync(join(source, path), text);
  }
  const work = openStore(join(folder, `store-${count}`));
  const context = { work, openStore, now: () => new Date() };
  const description = parsePipeline(PIPELINE, 'pipeline.yaml').text;
  const place = { pathSources: { demo: source }, channels: {}, secrets: {} };
  const deployment = { host: 'local', description, ...place, untrusted: false, cpuOnly: false } as const;
  await plan(context, { runId: 'first', deployment, input: { publish: false } });
  const tasks: Task[] = [];
  const { reason, status } = await driveRun(context, 'first', {
    ...HISTORY,
    lanes: 1,
    renderReport: renderHtml,
    perform: (address, task) => {
      tasks.push(task);
      return runTask(work, address);
    },
  });
  if (status !== 'passed') throw new Error(reason);

  const watched = tasks[1] as JobTask;
  const sources = Object.entries(watched.sources).map(([name, one]) => [name, { ...one, listing: undefined }]);
  const plain = { ...watched, sources: Object.fromEntries(sources) };
  const time = async (task: JobTask): Promise<{ all: number; watchers: number }> => {
    const watchers = new Map<string, number>();
    const before = processorSeconds();
    const { failure, opened } = await performTask(work, task, { onPhase: () => sampleWatchers(watchers) });
    if (failure || !opened !== (task === plain)) throw new Error(failure?.message ?? 'The wrong side was watched.');
    // A watcher's time counts once its end has been noticed.
    await sleep(200);
    return { all: processorSeconds() - before, watchers: [...watchers.values()].reduce((a, b) => a + b, 0) };
  };
  const pairs: Record<'with' | 'without', Awaited<ReturnType<typeof time>>>[] = [];
  for (let pair = 0; pair < PAIRS; pair++) pairs.push({ without: await time(plain), with: await time(watched) });
  const seconds = (pick: (pair: (typeof pairs)[number]) => number): string => `${median(pairs.map(pick)).toFixed(2)} s`;
  console.log(
    `${count} files: ${seconds((pair) => pair.without.all)} without watching, and ${seconds((pair) => pair.with.all)} with it, ` +
      `of which the watchers took ${seconds((pair) => pair.with.watchers)}.`,
  );
  judge('Watched against not watched', median(pairs.map((pair) => pair.with.all / pair.without.all)), 'at most', 1.03);
}

async function main(): Promise<void> {
  for (const count of [50, 50_000]) await measure(count);
}

void main().finally(() => rmSync(folder, { recursive: true }));
