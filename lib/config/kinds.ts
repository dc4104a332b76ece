import { InputError, type Validation } from '../base/errors';
import { JsonError, parseJson, writeJson } from '../base/json';
import { fromPlain, toPlain, type Value } from '../base/values';
import { validateProfiler, validateTraining } from '../sagemaker';
import { cellTexts } from './expressions/settings';
import type { Job, Pipeline } from './pipeline';
import { validatePipeline } from './validate';

export const CONFIG_KINDS = ['pipeline', 'profiler', 'training'] as const;
export type ConfigKind = (typeof CONFIG_KINDS)[number];

export function validateConfig(kind: ConfigKind, text: string, context?: unknown): Validation<Value> {
  if (kind === 'profiler') return validateProfiler(text, context);
  if (kind === 'training') return validateTraining(text, context);
  const { pipeline, diagnostics } = validatePipeline(text);
  return { valid: pipeline !== undefined, diagnostics, effective: pipeline ? effectivePipeline(pipeline) : null };
}

/**
 * The keys that identify each kind of file, in the order in which they are tried. Letter case is ignored: smdebug
 * ignores it too, and the other two validators give a better message for a key in the wrong case.
 */
const TELLING_KEYS: readonly (readonly [ConfigKind, RegExp])[] = [
  ['pipeline', /^(sources|wheels|fixtures|tests)$/i],
  ['profiler', /^(ProfilingParameters|DisableProfiler|ProfilingIntervalInMilliseconds|S3OutputPath)$/i],
  ['training', /^(hyperparameters|resourceConfig|inputDataConfig)$/i],
];

/** Tells the kinds apart by their keys. */
export function recogniseKind(text: string): ConfigKind {
  const keys = keysOf(text.trim());
  return TELLING_KEYS.find(([, telling]) => keys.some((key) => telling.test(key)))?.[0] ?? 'pipeline';
}

function keysOf(text: string): string[] {
  try {
    const document = parseJson(text, { readInt: () => 0n });
    return document instanceof Map ? [...document.keys()] : [];
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    // A broken file is best explained by the validator of the kind that it was meant to be.
    const key = /^\{/m.test(text) ? /["'“‘](\w+)["'”’]\s*:/g : /^(\w+):/gm;
    return Array.from(text.matchAll(key), ([, name = '']) => name);
  }
}

/** A pipeline as `validate` shows it: with its defaults filled in and its matrices expanded. */
function effectivePipeline({ text: _, jobs, ...pipeline }: Pipeline): Value {
  return fromPlain({ ...pipeline, jobs: jobs.map(effectiveJob) });
}

function effectiveJob({ template, readsResults: _, readsCommits: __, ...job }: Job): object {
  return { ...job, image: cellTexts({ template }, 'image')[0] };
}

/**
 * Answers JSON text with JSON text, and an object with an object. Only a malformed event throws: whatever is wrong
 * with its `text` is a diagnostic.
 */
export function handleValidateEvent(event: unknown): unknown {
  const request = decode(event);
  if (!(request instanceof Map)) throw badEvent('It must be an object with "kind" and "text".');
  const kind = CONFIG_KINDS.find((known) => known === request.get('kind'));
  if (!kind) throw badEvent(`"kind" must be one of ${CONFIG_KINDS.join(', ')}.`);
  const text = request.get('text');
  if (typeof text !== 'string') throw badEvent('"text" must be a string: the whole content of the file.');

  const { valid, diagnostics, effective } = validateConfig(kind, text, request.get('context'));
  const answer = new Map<string, Value>([
    ['valid', valid],
    ['diagnostics', fromPlain(diagnostics)],
    ['effective', effective],
  ]);
  return typeof event === 'string' ? writeJson(answer) : toPlain(answer);
}

function decode(event: unknown): Value {
  try {
    return typeof event === 'string' ? parseJson(event) : fromPlain(event);
  } catch (error) {
    throw error instanceof JsonError ? badEvent(`It is not JSON: ${error.message}.`) : error;
  }
}

function badEvent(problem: string): InputError {
  return new InputError(`The event cannot be used. ${problem}`, 'bad-value');
}
