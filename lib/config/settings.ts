import { remembered } from '../base/collections';
import { InputError } from '../base/errors';
import { writeJson } from '../base/json';
import type { Value } from '../base/values';
import { envText, renderProfilerConfig } from '../sagemaker';
import { TEMPLATED_KEYS, type TemplatedKey, textsOf } from './cell-check';
import { type Expression, parseTemplate } from './expressions';
import { JOB_FORMATS } from './formats';
import type { Job, JobSettings, RunValues } from './pipeline';
import { fillText, fillValue, fixedValue } from './template';
import { sortedEntries } from './tree';
import { resolveExpression } from './variables';

interface Resolved {
  readonly value: Value;
  readonly written: string;
}

/** A job's settings in one run. What cannot be resolved, or resolves to nonsense, is a `bad-expression` error. */
export async function resolveSettings(job: Job, run: RunValues): Promise<JobSettings> {
  const given = job.template.description;
  const lookUp = await resolveAll(job, run);
  const fill = (key: TemplatedKey, text: string): string => {
    const filled = fillText(text, (expression) => lookUp(expression).written) ?? '';
    const problem = filled.includes('\0') ? 'The value holds a NUL character.' : JOB_FORMATS[key]?.(filled);
    if (problem) throw new InputError(`"${key}" of ${job.id}: ${problem}`, 'bad-expression');
    return filled;
  };
  const list = (key: TemplatedKey): string[] => Array.from(textsOf(given, key), ([text]) => fill(key, text));
  const one = (key: TemplatedKey): string | undefined => list(key)[0];

  return {
    image: one('image'),
    keepEntrypoint: given.keepEntrypoint ?? false,
    shmSize: one('shmSize'),
    python: one('python'),
    setup: script(given.setup),
    install: list('install'),
    command: script(given.command),
    env: mapSorted(given.env, (text) => fill('env', text)),
    gpus: given.gpus,
    gpuDevices: given.gpuDevices && list('gpuDevices'),
    hyperparameters: mapSorted(given.hyperparameters, (value) => writeJson(fillValue(value, lookUp))),
    profiler: given.profiler && renderProfilerConfig(given.profiler),
    artifacts: list('artifacts'),
    cacheDirs: list('cacheDirs'),
    module: one('module'),
    project: one('project'),
    isolation: given.isolation ?? true,
    framework: one('framework'),
    extras: list('extras'),
    results: given.results ?? (job.kind === 'test' ? 'junit' : 'exit-code'),
  };
}

async function resolveAll({ template }: Job, run: RunValues): Promise<(expression: Expression) => Resolved> {
  const results = new Map<string, Promise<Buffer | undefined>>();
  const readResult = (id: string) => remembered(results, id, () => run.readResult(id));
  const resolved = new Map<string, Resolved>();
  const texts = TEMPLATED_KEYS.flatMap((key) => Array.from(textsOf(template.description, key), ([text]) => text));
  for (const part of texts.flatMap(parseTemplate)) {
    if (typeof part === 'string' || part.kind === 'literal' || part.kind === 'matrix') continue;
    if (resolved.has(part.written)) continue;
    const value = await resolveExpression(part, template, { ...run, readResult });
    resolved.set(part.written, { value, written: envText(value) });
  }
  return (expression) => {
    const value = fixedValue(expression, template.matrix) ?? resolved.get(expression.written);
    if (!value) throw new InputError(`${expression.written} has no value.`, 'bad-expression');
    return value;
  };
}

/** YAML drops the CRs of a file from Windows, but JSON and code keep them, and the shell would take them for letters. */
function script(text: string | undefined): string | undefined {
  return text?.replaceAll('\r\n', '\n');
}

function mapSorted<T>(record: Record<string, T> | undefined, change: (value: T) => string): Record<string, string> {
  return Object.fromEntries(sortedEntries(Object.entries(record ?? {})).map(([key, value]) => [key, change(value)]));
}
