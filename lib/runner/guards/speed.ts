import { existsSync, statSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { cpus, machine } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { groupBy } from '../../base/collections';
import { messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import { count, firstOf } from '../../base/text';
import type { Figure } from '../../channel/records/evidence';
import { median } from '../../engine/gates';
import { judgeSpeed, nameWithFile } from '../../records/speed';
import { walk } from '../../system/walk';
import { JobFailure } from '../context';
import { type JobContext, type Observed, warn } from '../job/job';

/** Records the benchmarks of a test that has otherwise passed, and fails it if its speed gate finds them too slow. */
export async function guardSpeed(job: JobContext, observed: Observed): Promise<void> {
  const { task, run, folders, log } = job;
  const reading = readFigures(folders.benchmarks, (name) => log.secrets.redact(name));
  const { figures: benchmarks, untimed } = await reading.catch((error): Reading => {
    if ((task.gate && !task.gate.lacksGpu) || !(error instanceof JobFailure)) throw error;
    warn(job, observed, 'benchmarks-unread', error.message);
    return { figures: [], untimed: [] };
  });
  if (untimed.length > 0) {
    const message = `No figure was recorded for ${firstOf(untimed, 3)}, which gave an error, or a time such as 0 or NaN.`;
    warn(job, observed, 'benchmarks-unread', message);
  }
  if (benchmarks.length > 0) {
    // Node knows no model for some Arm processors.
    const hardware = observed.gpu?.model ?? (cpus()[0]?.model.trim() || machine());
    observed.speed = { hardware, measuredIn: run.id, benchmarks };
    log.line(`Recorded ${count(benchmarks.length, 'benchmark')} on ${observed.speed.hardware}`);
  }
  if (!task.gate) return;
  const { speed, warnings, failure } = judgeSpeed(observed.speed, task.gate);
  observed.speed = speed;
  for (const { code, message } of warnings) warn(job, observed, code, message);
  if (failure) throw new JobFailure(failure.code, failure.message);
}

// Reads the JSON that pytest-benchmark and Google Benchmark write.

/** Every figure travels in the job's result, its cache entry and its release's record. */
const MAX_BENCHMARKS = 1000;
const MAX_MEGABYTES = 64;

const SECONDS_IN = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1 };

// Both programs may write NaN, so `JSON.parse` will not do. `parseJson` gives maps, and whole numbers as bigints.
const object = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess((value) => (value instanceof Map ? Object.fromEntries(value) : value), z.object(shape));
const time = z.custom((value) => value === null || ['number', 'bigint'].includes(typeof value)).transform(Number);

const PytestFile = object({
  benchmarks: z.array(object({ fullname: z.string().optional(), name: z.string(), stats: object({ median: time }) })),
});

const GoogleFile = object({
  benchmarks: z
    .array(
      object({
        name: z.string(),
        run_name: z.string().optional(),
        aggregate_name: z.string().optional(),
        // This is absent from the rows in which Google Benchmark estimates complexity (Big O).
        real_time: time.optional(),
        time_unit: z.enum(['ns', 'us', 'ms', 's']).default('ns'),
        error_occurred: z.boolean().optional(),
        skipped: z.boolean().optional(),
      }),
    )
    .refine((rows) => rows.some(({ real_time }) => real_time !== undefined)),
});

/** How the runner's plugin names the file of each call of pytest. */
const OF_PLUGIN = /^[0-9a-f]{32}\.json$/;

export interface Reading {
  readonly figures: Figure[];
  /** The benchmarks that ran and gave no time: they reported an error, or a time such as 0 or NaN. */
  readonly untimed: string[];
}

/** The benchmarks in a folder's JSON files, by name. A name that a file has more than once gets the median of its times. */
export async function readFigures(folder: string, redact: (text: string) => string): Promise<Reading> {
  const rows = (await readRows(folder)).map(({ name, file, seconds }) => ({
    name: redact(name),
    file: redact(file),
    seconds,
  }));
  const all = [...groupBy(rows, ({ name }) => name)].flatMap(([name, same]) => {
    const byFile = groupBy(same, ({ file }) => file);
    return [...byFile].map(([file, ofFile]) => {
      const times = ofFile.map(({ seconds }) => seconds).filter((seconds) => seconds > 0 && Number.isFinite(seconds));
      return {
        name: byFile.size > 1 ? nameWithFile(name, file) : name,
        file,
        seconds: Number(median(times).toPrecision(6)),
      };
    });
  });
  all.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  const figures = all.filter(({ seconds }) => seconds > 0);
  if (figures.length > MAX_BENCHMARKS) {
    const message = `$BENCHMARK_DIR has ${figures.length} benchmarks, and a job may record ${MAX_BENCHMARKS}. Split the job.`;
    throw new JobFailure('bad-output', message);
  }
  return { figures, untimed: all.filter(({ seconds }) => seconds === 0).map(({ name }) => name) };
}

async function readRows(folder: string): Promise<(Figure & { file: string })[]> {
  const paths = (existsSync(folder) ? walk(folder) : []).flatMap(({ type, path }) =>
    type === 'file' && /\.json$/i.test(path) ? path : [],
  );
  const writtenAt = (path: string): number => statSync(join(folder, path)).mtimeMs;
  const calls = paths.filter((path) => OF_PLUGIN.test(path)).sort((a, b) => writtenAt(a) - writtenAt(b));
  const read = async (path: string, file: string) => {
    const figures = await readOne(join(folder, path)).catch((error: unknown) => {
      throw new JobFailure('bad-output', `Cannot read $BENCHMARK_DIR/${path}: ${messageOf(error)}.`);
    });
    return figures.map((figure) => ({ ...figure, file }));
  };
  const ofUser = [];
  for (const path of paths) if (!calls.includes(path)) ofUser.push(await read(path, path));
  const ofPlugin = await Promise.all(calls.map((path, at) => read(path, `pytest call ${at + 1}`)));
  // With --benchmark-json, a call's figures are there twice.
  const keyOf = ({ name, seconds }: Figure): string => `${seconds} ${name}`;
  const known = new Set(ofUser.flat().map(keyOf));
  return [...ofUser.flat(), ...ofPlugin.flat().filter((figure) => !known.has(keyOf(figure)))];
}

async function readOne(path: string): Promise<Figure[]> {
  if ((await stat(path)).size > MAX_MEGABYTES * 1e6) {
    throw new Error(`it is larger than ${MAX_MEGABYTES} MB. Leave out --benchmark-json, which writes every round`);
  }
  const text = new TextDecoder().decode(await readFile(path));
  // Both programs leave an empty file if no benchmark ran.
  if (text.trim() === '') return [];
  const document = parseJson(text);
  const pytest = PytestFile.safeParse(document).data;
  if (pytest)
    return pytest.benchmarks.map(({ name, fullname = name, stats }) => ({ name: fullname, seconds: stats.median }));
  const google = GoogleFile.safeParse(document).data;
  if (!google) throw new Error('it is not the JSON of pytest-benchmark or of Google Benchmark');
  return google.benchmarks.flatMap(({ name, run_name = name, aggregate_name = 'median', real_time = 0, ...row }) =>
    // A file may hold both the repetitions and their median. Keeping both does not change the median.
    aggregate_name === 'median' && !row.skipped
      ? { name: run_name, seconds: row.error_occurred ? 0 : real_time * SECONDS_IN[row.time_unit] }
      : [],
  );
}
