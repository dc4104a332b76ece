// The parts of a run's records that say what earlier work may stand in for a job.
import * as z from 'zod';
import { Sha256 } from '../../wheels/wheel-info';

const texts = z.record(z.string(), z.string());
const Bytes = z.object({ sha256: Sha256, size: z.int() });

/** The hashes under which a job's work is found again. */
export const Keys = z.object({
  /** A hash of each thing that the cache key holds, by name, to tell the user which of them changed. */
  inputs: texts,
  /** Finds a pass in the cache. */
  cache: Sha256,
  /** Finds, in the cache, a wheel job's wheels as they were before their label and stamp. */
  compile: Sha256.optional(),
  /** In a replay: the same two without the pins, under which an ordinary run may have had these very packages. */
  unpinned: z.object({ cache: Sha256, compile: Sha256.optional() }).optional(),
  /** Finds a wheel job's wheels in a channel. */
  build: Sha256,
  /** The build key from the `formerIdentity` of sources, if any has one. It misses things that a build can see. */
  looseBuild: Sha256.optional(),
  /** The build keys under which the first release may have published the same wheels. */
  formerBuilds: z.array(Sha256).optional(),
});
export type Keys = z.infer<typeof Keys>;

/** What a wheel job compiled and repaired, before any label, stamp or pin was written into it. */
export const Compiled = z.object({
  /** Each is a blob. */
  wheels: z.array(
    Bytes.extend({
      filename: z.string(),
      /** A dependency that the job downloaded. It is never repaired, labelled or stamped. */
      foreign: z.boolean().optional(),
    }),
  ),
  /** The build file that mentions CUDA, if one does. A wheel without kernels is then refused. */
  cudaSource: z.string().optional(),
  /** The flag by which the build asked for the very processor of its machine, such as `-march=native`. */
  nativeFlag: z.string().optional(),
  /** The wheels come from the channel, so they are checked as they are. */
  published: z.boolean().optional(),
  /** The version of each needed wheel that was installed during the build, by project. A pin may name it. */
  against: texts,
  /** `$RESULT_FILE` */
  result: Bytes.optional(),
  /** The lock of the attempt that compiled them. */
  lock: Bytes.optional(),
});
export type Compiled = z.infer<typeof Compiled>;

/** What jobs take from the machine on which `prepare` ran. On AWS that is not the machine with the GPUs. */
export const HostFacts = z.object({
  platform: z.string(),
  python: z.string().optional(),
  /** The model of the GPUs. */
  gpu: z.string().optional(),
  gpuCount: z.int().optional(),
  driver: z.string().optional(),
  /** pip's indexes, without credentials. */
  indexUrls: z.array(z.string()),
  /** A hash of each variable that every job inherits and that says where packages come from. */
  packageVariables: texts.optional(),
  /** A hash of each variable and compiler that only a job with no image takes from the machine. */
  toolchain: texts.optional(),
  /** A hash of each file of the machine that a job's `env` tells pip or uv to read, by its path. */
  files: texts.optional(),
});
export type HostFacts = z.infer<typeof HostFacts>;
