import * as z from 'zod';
import { InputError, suggest } from '../base/errors';
import { Change } from './lock';
import { Gate } from './speed';

/** In a run's input: gives each job the sources, the image and the packages that it had in an earlier run. */
export const Replay = z.strictObject({
  /** The id of a run that has ended. */
  run: z.string(),
  /** Takes these commits, packages and images from a second run instead. The input's `refs` override both. */
  mix: z.strictObject({ run: z.string(), changes: z.array(Change.omit({ from: true, to: true })) }).optional(),
  /** The job that is being examined. It runs even if the cache has a pass, and pytest runs only its `tests`, if given. */
  probe: z
    .strictObject({
      job: z.string(),
      tests: z.array(z.string()).min(1).optional(),
      /** How often its command is to run, as far as there is time for that. */
      rounds: z.int().positive().optional(),
      /** Any text by which whoever started the probe finds it again. */
      tag: z.string().optional(),
      /** Takes the place of the job's own speed gate. */
      gate: Gate.optional(),
      /** What is left of the bisection's budget. */
      maxGpuMinutes: z.number().optional(),
    })
    .optional(),
});
export type Replay = z.infer<typeof Replay>;

/** What whoever starts a run may choose. On AWS it is the input of the execution. */
export const RunInput = z.strictObject({
  /** JSON numbers lose their spelling on the way to a Lambda, so `3.10` has to be given as a string. */
  parameters: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  refs: z.record(z.string(), z.string()).optional(),
  channel: z.string().optional(),
  publish: z.boolean().optional(),
  only: z.union([z.string(), z.array(z.string())]).optional(),
  /** Builds only these wheel jobs. Unlike `only`, it runs all of their tests, and so may publish. */
  wheels: z.union([z.string(), z.array(z.string())]).optional(),
  noCache: z.boolean().optional(),
  /** A benchmark that is slower than `maxSlowdown` allows gives a warning, and the run goes on. */
  acceptSlowdown: z.boolean().optional(),
  from: z.string().optional(),
  replay: Replay.optional(),
  /** Names the event that started the run. Of several runs with one `triggerId`, only the first does anything. */
  triggerId: z.string().optional(),
  scheduledTime: z.iso.datetime({ offset: true }).optional(),
});
export type RunInput = z.infer<typeof RunInput>;

export function parseRunInput(input: unknown): RunInput {
  const parsed = RunInput.safeParse(input ?? {});
  if (parsed.success) return parsed.data;
  const mistakes = parsed.error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys' && issue.path.length === 0
      ? issue.keys.map((key) => `There is no key "${key}". ${suggest(key, Object.keys(RunInput.shape))}`)
      : [`${issue.path.join('.') || 'The input'}: ${issue.message}.`],
  );
  throw new InputError(`The input of the run is not valid. ${mistakes.join(' ')}`);
}
