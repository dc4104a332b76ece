// Every key of a job, in one table. The schema, the checks of values and expressions, the defaults, the settings that
// a runner gets and what the cache and build keys hold all follow from it. A new key needs a row here, a member with
// its comment in spec.ts, and the code that uses it; if one of the three is missing, the compiler or
// test/config/job-keys.test.ts says so.

import { posix } from 'node:path';
import * as z from 'zod';
import { imageProblem } from '../base/image-reference';
import { writeJson } from '../base/json';
import type { Value } from '../base/values';
import { indexNameProblem } from '../channel/layout';
import { renderProfilerConfig } from '../sagemaker';
import * as formats from './formats';
import { MAX_JOBS, MAX_RETRIES, MAX_SHARDS } from './limits';
import { computeProblem } from './machine';
import { type Scalar, sortedEntries } from './tree';

/** Any value, with nothing lost. */
export const anyValue = z.unknown().pipe(z.custom<Value>());
/** Text, a number or a boolean, with its spelling. */
export const anyScalar = z.unknown().pipe(z.custom<Scalar>());
/** One of those, or a list of them. */
export const matrixValue = z.unknown().pipe(z.custom<Scalar | Scalar[]>());

/** Wherever text is wanted, a number or a boolean is read as it was spelled. */
export const text = z.string();
const texts = z.array(text);
export const flag = z.boolean();
/** A flag that may differ between cells. The text is an expression. */
export const cellFlag = z.union([flag, text]);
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

const profiler = z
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

export type JobKind = 'wheel' | 'fixture' | 'test';

interface KeyBase {
  /** The kinds of job that have the key; all of them if absent. */
  readonly on?: readonly JobKind[];
  readonly shape: z.ZodType;
  /** What its expressions may name: the matrix; also the parameters; or all that a run knows. Nothing if absent. */
  readonly takes?: 'matrix' | 'parameters' | 'anything';
  /** The value shapes the stack, so it cannot hold a CDK token, which is known only at deployment. */
  readonly refusesTokens?: true;
  /** Checks each text in the value, once its expressions are filled in. */
  readonly format?: formats.Format;
  /** The value if none is written, or a function of the job's kind that gives it. */
  readonly default?: unknown;
}

/** A key that decides which cells there are, and when and where they run. It becomes a member of `Job`. */
interface PlanKey extends KeyBase {
  readonly use: 'plan';
}

/** A key that the runner acts on. It becomes a member of `JobSettings`, and counts in the cache key. */
interface SettingKey extends KeyBase {
  /** `work` bears on the job's commands. `finish` bears only on what is done to a wheel once it has been compiled. */
  readonly use: 'work' | 'finish';
  /** Whether another value may give a wheel other bytes. Such a key is part of the build key, which channels store. */
  readonly changesBytes: boolean;
  /** For a setting that is not just the written value. */
  readonly becomes?: { readonly shape: z.ZodType; convert(written: never): unknown };
}

export type KeyRules = PlanKey | SettingKey;

const plan = { use: 'plan' } as const;
const builds = { use: 'work', changesBytes: true } as const;
const works = { use: 'work', changesBytes: false } as const;
const checksWheel = { use: 'finish', changesBytes: false } as const;

const wheel = ['wheel'] as const;
const test = ['test'] as const;

const variable = text.regex(
  /^[A-Za-z_]\w*$/,
  'The name of a variable can hold only letters, digits and "_", and cannot start with a digit.',
);
export const variables = z.record(variable, text);
const hyperparameter = text.regex(/^[^=]+$/, 'The name becomes part of a variable, so it cannot be empty or hold "=".');
const matrixRules = z.array(z.record(name, matrixValue)).max(MAX_JOBS, `Give at most ${MAX_JOBS} entries.`);

/** Unlike `z.record`, this keeps a key named `__proto__`. */
const textsByName = z.custom<Record<string, string>>(
  (value) =>
    typeof value === 'object' && value !== null && Object.values(value).every((one) => typeof one === 'string'),
);

/** Sorted, so that the order in which names are written changes nothing. */
const eachAsText = <T>(write: (value: T) => string) => ({
  shape: textsByName,
  convert: (written: Record<string, T>) =>
    Object.fromEntries(sortedEntries(Object.entries(written)).map(([key, value]) => [key, write(value)])),
});

/**
 * YAML drops the CRs of a file from Windows, but JSON and code keep them, and the shell would read them as part of a
 * word.
 */
const script = { shape: text, convert: (written: string) => written.replaceAll('\r\n', '\n') };

export const JOB_KEYS = {
  source: { ...plan, shape: text, takes: 'matrix', refusesTokens: true },
  subdirectory: {
    ...builds,
    shape: text,
    takes: 'anything',
    format: formats.subdirectory,
    becomes: { shape: text, convert: (path: string) => posix.join(path, '.').replace(/^\.$/, '') || undefined },
  },
  extraSources: { ...plan, shape: texts, takes: 'matrix', refusesTokens: true },
  needs: { ...plan, shape: texts, takes: 'matrix', refusesTokens: true },
  matrix: { ...plan, shape: z.record(name, someOf(matrixValue, 'value')) },
  matrixInclude: { ...plan, shape: matrixRules },
  matrixExclude: { ...plan, shape: matrixRules },
  compute: {
    ...plan,
    shape: text,
    takes: 'matrix',
    refusesTokens: true,
    format: computeProblem,
    default: (kind: JobKind) => (kind === 'wheel' ? 'cpu-medium' : 'gpu-small'),
  },
  spot: { ...plan, shape: flag, default: false },
  image: { ...builds, shape: text, takes: 'parameters', format: imageProblem },
  keepEntrypoint: { ...builds, shape: flag, default: false },
  shmSize: { ...works, shape: text, takes: 'anything', format: formats.memorySize },
  python: { ...builds, shape: text, takes: 'anything', format: formats.pythonVersion },
  setup: { ...builds, shape: text, becomes: script },
  install: { ...builds, shape: texts, takes: 'anything', format: formats.requirement, default: [] },
  command: { ...builds, shape: text, becomes: script },
  env: {
    ...builds,
    shape: variables,
    takes: 'anything',
    format: formats.variableValue,
    default: {},
    becomes: eachAsText<string>(String),
  },
  secrets: { ...plan, shape: variables, takes: 'matrix', format: formats.secretName, default: {} },
  awsCredentials: { ...plan, shape: flag, default: false },
  // PyTorch compiles for the GPUs that it sees, unless it is told otherwise.
  gpus: { ...builds, shape: count },
  gpuDevices: { ...builds, shape: someOf(text, 'GPU'), takes: 'anything', format: formats.gpuDevice },
  timeout: { ...plan, shape: text, takes: 'matrix', refusesTokens: true, format: formats.timeout, default: '60m' },
  // As in SageMaker's hyperparameters.json, each value becomes JSON text.
  hyperparameters: {
    ...builds,
    shape: z.record(hyperparameter, anyValue),
    takes: 'anything',
    default: {},
    becomes: eachAsText<Value>(writeJson),
  },
  // It becomes the text of profilerconfig.json.
  profiler: { ...works, shape: profiler, becomes: { shape: text, convert: renderProfilerConfig } },
  artifacts: { ...works, shape: texts, takes: 'anything', format: formats.innerPath, default: [] },
  cache: { ...plan, shape: flag, default: true },
  // Dependencies that are not pinned move, so a pass is believed only for a while.
  cacheFor: { ...plan, shape: text, takes: 'matrix', format: formats.cacheLifetime, default: '7d' },
  cacheDirs: { ...works, shape: texts, takes: 'anything', format: formats.folder, default: [] },
  compilerCache: {
    ...works,
    on: ['wheel', 'fixture'],
    shape: flag,
    becomes: { shape: flag, convert: (on: boolean) => on && undefined },
  },
  optional: { ...plan, shape: cellFlag, takes: 'matrix', refusesTokens: true, format: formats.flag, default: false },
  allow: { ...checksWheel, on: ['wheel', 'test'], shape: texts, takes: 'matrix', format: formats.findingCode },

  module: { ...works, on: wheel, shape: text, takes: 'matrix', format: formats.importName },
  project: { ...works, on: wheel, shape: text, takes: 'matrix', format: formats.projectName },
  isolation: { ...builds, on: wheel, shape: flag, default: true },
  index: { ...plan, on: wheel, shape: text, takes: 'matrix', format: indexNameProblem },
  cudaArchs: {
    ...builds,
    on: wheel,
    shape: texts,
    takes: 'anything',
    format: formats.cudaArchs,
    becomes: { shape: texts, convert: formats.spellCudaArchs },
  },
  repair: { ...builds, on: wheel, shape: flag, becomes: { shape: flag, convert: (on: boolean) => on || undefined } },
  repairExclude: { ...builds, on: wheel, shape: texts, takes: 'anything', format: formats.libraryName },
  repairPlatform: { ...builds, on: wheel, shape: text, takes: 'anything', format: formats.platformTag },
  label: {
    use: 'finish',
    changesBytes: true,
    on: wheel,
    shape: text,
    takes: 'anything',
    format: formats.label,
    becomes: { shape: text, convert: (label: string) => label || undefined },
  },
  sdist: {
    ...checksWheel,
    on: wheel,
    shape: flag,
    becomes: { shape: flag, convert: (on: boolean) => on || undefined },
  },
  checkInstall: { ...checksWheel, on: wheel, shape: flag },

  framework: { ...works, on: test, shape: text, takes: 'anything', format: formats.importName },
  extras: { ...works, on: test, shape: texts, takes: 'anything', format: formats.extraName, default: [] },
  results: {
    ...works,
    on: test,
    shape: z.enum(['junit', 'exit-code']),
    default: (kind: JobKind) => (kind === 'test' ? 'junit' : 'exit-code'),
  },
  minPassed: { ...works, on: test, shape: count },
  maxSkipped: {
    ...works,
    on: test,
    shape: text as z.ZodType<string, string | number>,
    takes: 'anything',
    format: formats.countOrShare,
    becomes: { shape: text, convert: (limit: string) => limit.replaceAll(' ', '') },
  },
  // A cached pass is judged again by its figures, so the limit is in no key.
  maxSlowdown: { ...plan, on: test, shape: text, takes: 'matrix', format: formats.slowdown },
  requireGpuUse: { ...works, on: test, shape: flag },
  shards: { ...plan, on: test, shape: count.max(MAX_SHARDS, `Give at most ${MAX_SHARDS}.`), default: 1 },
  retries: {
    ...plan,
    on: test,
    shape: z.int().min(0, 'Give 0 or more.').max(MAX_RETRIES, `Give at most ${MAX_RETRIES}.`),
    default: 0,
  },
} as const satisfies Record<string, KeyRules>;

type Table = typeof JOB_KEYS;
export type JobKey = keyof Table;
type KeysLike<Rules> = { [Key in JobKey]: Table[Key] extends Rules ? Key : never }[JobKey];
type Defaulted = KeysLike<{ default: unknown }>;
export type Setting = KeysLike<{ use: SettingKey['use'] }>;

/** The table's rows, in its order. */
export const KEY_RULES = Object.entries(JOB_KEYS) as readonly (readonly [JobKey, KeyRules])[];
export const SETTING_RULES = KEY_RULES.filter((row): row is [Setting, SettingKey] => row[1].use !== 'plan');

export function rulesOf(key: JobKey): KeyRules {
  return JOB_KEYS[key];
}

/** A job of any kind, as it was written. */
export type JobDescription = { [Key in JobKey]?: z.output<Table[Key]['shape']> };

type KeyOn<Kind, Key extends JobKey> = Table[Key] extends { on: readonly (infer On)[] }
  ? Kind extends On
    ? Key
    : never
  : Key;
type ShapesOn<Kind> = { [Key in JobKey as KeyOn<Kind, Key>]: z.ZodOptional<Table[Key]['shape']> };

export function jobSchema<Kind extends JobKind>(kind: Kind): z.ZodObject<ShapesOn<Kind>, z.core.$strict> {
  const own = KEY_RULES.filter(([, { on }]) => on?.includes(kind) ?? true);
  return z.strictObject(Object.fromEntries(own.map(([key, { shape }]) => [key, shape.optional()])) as ShapesOn<Kind>);
}

export function defaultOf(key: JobKey, kind: JobKind): unknown {
  const given = rulesOf(key).default;
  return typeof given === 'function' ? given(kind) : given;
}

export function withDefaults(
  job: JobDescription,
  kind: JobKind,
): JobDescription & Required<Pick<JobDescription, Defaulted>> {
  const defaults = KEY_RULES.map(([key]) => [key, defaultOf(key, kind)]).filter(([, value]) => value !== undefined);
  return { ...Object.fromEntries(defaults), ...job };
}

type SettingValue<Key extends JobKey> = z.output<
  Table[Key] extends { becomes: { shape: infer Shape } } ? Shape : Table[Key]['shape']
>;

/** What the runner needs to know of a job, with every expression resolved. A key with no default may be absent. */
export type JobSettings = { [Key in Setting & Defaulted]: SettingValue<Key> } & {
  [Key in Exclude<Setting, Defaulted>]?: SettingValue<Key>;
};

export const JobSettings = z.object(
  Object.fromEntries(
    SETTING_RULES.map(([key, rules]) => {
      const { shape } = rules.becomes ?? rules;
      return [key, rules.default === undefined ? shape.optional() : shape];
    }),
  ),
) as unknown as z.ZodType<JobSettings, JobSettings>;
