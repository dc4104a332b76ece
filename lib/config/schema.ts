import * as z from 'zod';
import type { Value } from '../base/values';
import { MAX_JOBS, MAX_RETRIES } from './limits';
import type { PipelineSpec } from './spec';
import type { Scalar } from './tree';

/** Any value, with nothing lost. */
export const anyValue = z.unknown().pipe(z.custom<Value>());
/** Text, a number or a boolean, with its spelling. */
export const anyScalar = z.unknown().pipe(z.custom<Scalar>());

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const flag = z.boolean().optional();
const count = z.int().min(1, 'Give 1 or more, or leave the key out.').optional();

const name = z
  .string()
  .regex(/^[A-Za-z_][\w-]{0,63}$/, 'Start the name with a letter, and use at most 64 letters, digits, "_" and "-".');
const jobName = z
  .string()
  .regex(
    /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]{0,63}$/u,
    'Start the name with a letter or digit, and use at most 64 letters, digits, ".", "_" and "-".',
  );
const variable = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'Name a variable with letters, digits and "_", and no digit first.');
const hyperparameter = z
  .string()
  .regex(/^[^=]+$/, 'The name becomes part of a variable: it cannot be empty or hold "=".');
const host = z
  .string()
  .regex(/^[a-z0-9][a-z0-9.-]*(:\d+)?$/, 'Give just the host, in lower case, such as nvcr.io or docker.io.');
const channelName = z
  .string()
  .regex(/^[A-Za-z0-9][\w-]{0,63}$/, 'Name a channel with at most 64 letters, digits, "_" and "-", a letter first.');

const matrixRules = z.array(z.record(name, anyScalar)).max(MAX_JOBS, `Give at most ${MAX_JOBS} entries.`).optional();

const positive = z.number().positive('Give more than 0, or leave the key out.').optional();

const profilerWindow = z.strictObject({
  startStep: z.int().min(0, 'Give 0 or more.').optional(),
  numSteps: count,
  startTime: positive,
  durationSeconds: positive,
});

const profiler = z.strictObject({
  enabled: flag,
  localPath: text,
  maxFileSizeBytes: count,
  closeIntervalSeconds: positive,
  fileOpenFailThreshold: count,
  detailed: profilerWindow.optional(),
  dataloader: profilerWindow.extend({ metricsRegex: text }).optional(),
  python: profilerWindow.extend({ profilerName: text, cprofileTimer: text }).optional(),
  smdataparallel: profilerWindow.optional(),
});

const job = z.strictObject({
  source: text,
  extraSources: texts,
  needs: texts,
  matrix: z.record(name, z.array(anyScalar).min(1, 'List at least one value, or remove the key.')).optional(),
  matrixInclude: matrixRules,
  matrixExclude: matrixRules,
  compute: text,
  image: text,
  keepEntrypoint: flag,
  shmSize: text,
  python: text,
  setup: text,
  install: texts,
  command: text,
  env: z.record(variable, z.string()).optional(),
  secrets: z.record(variable, z.string()).optional(),
  awsCredentials: flag,
  gpus: count,
  gpuDevices: z.array(z.string()).min(1, 'List at least one GPU, or remove the key.').optional(),
  timeout: text,
  hyperparameters: z.record(hyperparameter, anyValue).optional(),
  profiler: profiler.optional(),
  artifacts: texts,
  cache: flag,
  cacheDirs: texts,
  optional: flag,
});

const wheelJob = job.extend({ module: text, project: text, isolation: flag, index: text });

const testJob = job.extend({
  framework: text,
  extras: texts,
  results: z.enum(['junit', 'exit-code']).optional(),
  retries: z.int().min(0, 'Give 0 or more.').max(MAX_RETRIES, `Give at most ${MAX_RETRIES}.`).optional(),
});

const parameter = z.strictObject({
  type: z.enum(['integer', 'float', 'boolean', 'string']),
  default: anyScalar.optional(),
  allowed: z.array(anyScalar).min(1, 'List at least one value, or remove the key.').optional(),
});

const source = z.strictObject({
  url: text,
  ref: text,
  secret: text,
  connection: text,
  sdist: text,
  path: text,
  paths: z.array(z.string()).min(1, 'List at least one glob, or remove the key.').optional(),
});

const channel = z.strictObject({
  parameters: z.record(z.string(), anyScalar).optional(),
  stamp: z.enum(['none', 'dev', 'local']).optional(),
  prereleases: flag,
});

export const pipelineSchema = z.strictObject({
  name: z
    .string()
    .regex(/^\P{Cc}{1,200}$/u, 'Give a name of 1 to 200 characters, on one line.')
    .optional(),
  parameters: z.record(name, parameter).optional(),
  sources: z.record(name, source).optional(),
  wheels: z.record(jobName, wheelJob).optional(),
  fixtures: z.record(jobName, job).optional(),
  tests: z.record(jobName, testJob).optional(),
  channels: z.record(channelName, channel).optional(),
  publish: z.strictObject({ channel: channelName.optional(), fixtures: flag, datedFolders: flag }).optional(),
  registries: z.record(host, z.strictObject({ secret: z.string() })).optional(),
  maxGpuMinutes: positive,
});

/** A description whose every part has the right shape. */
export type Description = z.output<typeof pipelineSchema>;
export type JobDescription = z.output<typeof wheelJob> & z.output<typeof testJob>;
export type SourceDescription = z.output<typeof source>;

type Bare<T> = T extends object ? { -readonly [Key in keyof T]: Bare<T[Key]> } : T;
type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
// Assignability would miss an optional key that only one side has.
true satisfies Equal<Bare<z.input<typeof pipelineSchema>>, Bare<PipelineSpec>>;
