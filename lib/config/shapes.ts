// The shapes that the schema of a description and the table of job keys are both made of.
import * as z from 'zod';
import type { Value } from '../base/values';
import type { Scalar } from './tree';

/** Any value, with nothing lost. */
export const anyValue = z.unknown().pipe(z.custom<Value>());
/** Text, a number or a boolean, with its spelling. */
export const anyScalar = z.unknown().pipe(z.custom<Scalar>());

/** Wherever text is wanted, a number or a boolean is read as it was spelled. */
export const text = z.string();
export const texts = z.array(text);
export const flag = z.boolean();
export const count = z.int().min(1, 'Give 1 or more, or leave the key out.');
export const positive = z.number().positive('Give more than 0, or leave the key out.');

/** The name of a source, a parameter or a matrix key. */
export const name = text.regex(
  /^[A-Za-z_][\w-]{0,63}$/,
  'Start the name with a letter, and use at most 64 letters, digits, "_" and "-".',
);

export function someOf<Item extends z.ZodType>(item: Item, what: string): z.ZodArray<Item> {
  return z.array(item).min(1, `List at least one ${what}, or remove the key.`);
}

const profilerWindow = z
  .strictObject({
    startStep: z.int().min(0, 'Give 0 or more.'),
    numSteps: count,
    startTime: positive,
    durationSeconds: positive,
  })
  .partial();

export const profiler = z
  .strictObject({
    enabled: flag,
    localPath: text,
    maxFileSizeBytes: count,
    closeIntervalSeconds: positive,
    fileOpenFailThreshold: count,
    detailed: profilerWindow,
    dataloader: profilerWindow.extend({ metricsRegex: text.optional() }),
    python: profilerWindow.extend({ profilerName: text.optional(), cprofileTimer: text.optional() }),
    smdataparallel: profilerWindow,
  })
  .partial();
