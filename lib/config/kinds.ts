import type { Validation } from '../base/diagnostics';
import { JsonError, parseJson } from '../base/json';
import type { Value } from '../base/values';
import { validateProfiler, validateTraining } from '../sagemaker';
import { effectivePipeline } from './expand/effective';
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
