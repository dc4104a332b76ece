import * as z from 'zod';
import { Architecture, INSTANCE_TYPE_NAME } from './instance-types';
import { anyScalar, count, flag, jobSchema, name, positive, someOf, text, variables } from './job-keys';
import type { PipelineSpec, TestJobSpec } from './spec';

const jobName = text.regex(
  /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]{0,63}$/u,
  'Start the name with a letter or digit, and use at most 64 letters, digits, ".", "_" and "-".',
);
const host = text.regex(
  /^[a-z0-9][a-z0-9.-]*(:\d+)?$/,
  'Give just the host, in lower case, such as nvcr.io or docker.io.',
);
const channelName = text.regex(
  /^[A-Za-z0-9][\w-]{0,63}$/,
  'Start the name of a channel with a letter or digit, and use at most 64 letters, digits, "_" and "-".',
);

const parameter = z.strictObject({
  type: z.enum(['integer', 'float', 'boolean', 'string']),
  default: anyScalar.optional(),
  allowed: someOf(anyScalar, 'value').optional(),
});

const source = z
  .strictObject({
    url: text,
    ref: text,
    secret: text,
    connection: text,
    sdist: text,
    path: text,
    paths: someOf(text, 'glob'),
  })
  .partial();

const channel = z
  .strictObject({ parameters: z.record(text, anyScalar), stamp: z.enum(['none', 'dev', 'local']), prereleases: flag })
  .partial();

const instanceTypeName = text.regex(INSTANCE_TYPE_NAME, 'Give the name that EC2 uses, such as g6.xlarge.');
const instanceType = z.strictObject({
  architecture: Architecture.optional(),
  vcpus: z.int().min(1, 'Give 1 or more.'),
  memoryGib: z.number().min(1, 'Give 1 or more.'),
  gpus: count.optional(),
  gpuModel: text.optional(),
  capability: text.regex(/^\d{1,2}\.\d$/, 'Give a compute capability, such as 8.9.').optional(),
  dollarsPerHour: positive.optional(),
});

export const pipelineSchema = z
  .strictObject({
    name: text.regex(/^\P{Cc}{1,200}$/u, 'Give a name of 1 to 200 characters, on one line.'),
    parameters: z.record(name, parameter),
    sources: z.record(name, source),
    env: variables,
    wheels: z.record(jobName, jobSchema('wheel')),
    fixtures: z.record(jobName, jobSchema('fixture')),
    tests: z.record(jobName, jobSchema('test')),
    channels: z.record(channelName, channel),
    publish: z.strictObject({ channel: channelName, fixtures: flag, datedFolders: flag }).partial(),
    registries: z.record(host, z.strictObject({ secret: text })),
    instanceTypes: z.record(instanceTypeName, instanceType),
    maxGpuMinutes: positive,
  })
  .partial();

/** A description whose every part has the right shape. */
export type Description = z.output<typeof pipelineSchema>;
export type SourceDescription = z.output<typeof source>;

type Bare<T> = T extends object ? { -readonly [Key in keyof T]: Bare<T[Key]> } : T;
type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** A fixture's type is `JobSpec` itself, so the type of a test has a key that only the other two kinds accept. */
type Accepted = Omit<PipelineSpec, 'tests'> & { tests?: Record<string, Omit<TestJobSpec, 'compilerCache'>> };
// If this fails, spec.ts and the schema differ. Assignability would miss an optional key that only one side has.
true satisfies Equal<Bare<z.input<typeof pipelineSchema>>, Bare<Accepted>>;
