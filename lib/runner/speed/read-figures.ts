// Reads the JSON that pytest-benchmark and Google Benchmark write.
import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { groupBy } from '../../base/collections';
import { messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import type { Figure } from '../../channel';
import { walk } from '../archives/walk';
import { JobFailure } from '../failure';

/** Every figure travels in the job's result, its cache entry and its release's record. */
const MAX_BENCHMARKS = 1000;
const MAX_MEGABYTES = 64;

const SECONDS_IN = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1 };

// Both programs may write NaN, so `JSON.parse` will not do. `parseJson` gives maps, and whole numbers as bigints.
const object = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess((value) => (value instanceof Map ? Object.fromEntries(value) : value), z.object(shape));
const time = z.union([z.number(), z.nan(), z.bigint()]).transform(Number);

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

/** The benchmarks in a folder's JSON files, by name. A name that comes more than once gets the median of its times. */
export async function readFigures(folder: string, redact: (text: string) => string): Promise<Figure[]> {
  const files = (existsSync(folder) ? walk(folder) : []).filter(
    ({ type, path }) => type === 'file' && /\.json$/i.test(path),
  );
  const all: Figure[][] = [];
  for (const { path } of files) {
    const figures = await readOne(join(folder, path)).catch((error: unknown) => {
      throw new JobFailure('bad-output', `Cannot read $BENCHMARK_DIR/${path}: ${messageOf(error)}.`);
    });
    all.push(figures.filter(({ seconds }) => seconds > 0));
  }
  const byName = groupBy(all.flat(), ({ name }) => redact(name));
  if (byName.size > MAX_BENCHMARKS) {
    const message = `$BENCHMARK_DIR has ${byName.size} benchmarks, and a job may record ${MAX_BENCHMARKS}. Split the job.`;
    throw new JobFailure('bad-output', message);
  }
  return [...byName]
    .map(([name, same]) => ({ name, seconds: Number(median(same.map(({ seconds }) => seconds)).toPrecision(6)) }))
    .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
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
    aggregate_name === 'median' && !row.error_occurred && !row.skipped
      ? { name: run_name, seconds: real_time * SECONDS_IN[row.time_unit] }
      : [],
  );
}

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const [lower = 0, upper = 0] = [Math.floor, Math.ceil].map((round) => sorted[round((sorted.length - 1) / 2)]);
  return (lower + upper) / 2;
}
