import * as z from 'zod';
import { ReleasedWheel } from '../channel/records/release';
import { Machine } from '../config/machine';
import { Failure } from './codes';
import { Commit } from './commits';
import { runRecord } from './layout';
import { Change } from './lock';
import { Frozen, JobResult, Prepared } from './result';
import { SpeedHistory } from './speed';

/** What a failed job is told about the last run in which it passed. */
export const SinceLastPass = z.object({
  runId: z.string(),
  /** When that run started. */
  startedAt: z.iso.datetime(),
  changes: z.array(Change),
  /** Whether packages and settings could be compared. An attempt that was lost or refused has no lock. */
  compared: z.boolean(),
  /** For each git source whose new commit descends from its old one: how many commits came, and the newest of them. */
  commits: z.array(
    z.object({ source: z.string(), count: z.int(), newest: z.array(Commit.pick({ hash: true, subject: true })) }),
  ),
  /** The failed tests that did not fail in the cell's previous result. */
  newlyFailing: z.array(z.string()),
});
export type SinceLastPass = z.infer<typeof SinceLastPass>;

/** How a cell ended in one run. `lost` is a failure of the machine, which says nothing about the cell. */
export const PastResult = z.object({
  runId: z.string(),
  startedAt: z.iso.datetime(),
  status: z.enum(['passed', 'flaky', 'failed', 'lost']),
});
export type PastResult = z.infer<typeof PastResult>;

const OneJob = z.object({
  id: z.string(),
  name: z.string(),
  kind: z.enum(['prepare', 'wheel', 'fixture', 'test']),
  matrix: z.record(z.string(), z.string()),
  compute: z.string(),
  /** What `compute` stood for. Absent in a summary of format 1. */
  machine: Machine.optional(),
  gpu: z.boolean(),
  optional: z.boolean(),
  /** `waiting` and `running` occur only while the run does. */
  status: z.enum(['waiting', 'running', 'passed', 'failed', 'cached', 'skipped']),
  /** One sentence on why it failed, was skipped, was not rebuilt, or is flaky. */
  reason: z.string().optional(),
  failure: Failure.optional(),
  /** It failed by its own fault, and then passed. */
  flaky: z.boolean(),
  /** Where the result of a cached job was found. From the cache, its `startedAt` is when the job passed. */
  origin: Frozen.shape.origin,
  /** Pinned by digest. */
  image: z.string().optional(),
  /** Spent in this run, over all attempts. */
  seconds: z.number(),
  /** With the run's id, `attempt` and `ordinal` are the attempt's address. */
  attempts: z.array(z.object({ attempt: z.int(), ordinal: z.int(), result: JobResult.optional() })),
  /** The result that counts: the last attempt's, or the cached one. */
  result: JobResult.optional(),
  /** The cell's last ten results, oldest first. This run's is among them, unless it was cached or skipped. */
  history: z.array(PastResult).optional(),
  /** For a failed job that once passed. */
  sinceLastPass: SinceLastPass.optional(),
  /** For a job that measured benchmarks. */
  speedHistory: SpeedHistory.optional(),
});

/** A cell that has shards sums them up. Its `attempts` are those of the first shard that failed, or else of the first. */
export const JobSummary = OneJob.extend({ shards: z.array(OneJob).optional() });
export type JobSummary = z.infer<typeof JobSummary>;

/** What ran on machines of its own: the cell's shards, or else the cell. */
export const partsOf = (job: JobSummary): JobSummary[] => job.shards ?? [job];

/** `runs/<id>/summary.json`: all that the CLI, the report and the notification say about a run. */
export const RunSummary = runRecord(
  z.object({
    id: z.string(),
    pipeline: z.string(),
    host: z.enum(['local', 'aws']),
    status: z.enum(['running', 'passed', 'failed', 'stopped', 'timed-out']),
    /** One sentence on why it did not pass, or why it published nothing. */
    reason: z.string().optional(),
    startedAt: z.iso.datetime(),
    endedAt: z.iso.datetime().optional(),
    /** The run is a probe, which only looks for the cause of a failure. */
    probe: z.object({ job: z.string(), tag: z.string().optional() }).optional(),
    /**
     * For a pipeline file that was read from the source `repository`: its path there, and a hash of what it says. A
     * file that was refused has no hash.
     */
    description: z.object({ file: z.string(), hash: z.string().optional() }).optional(),
    channel: z.string(),
    cpuOnly: z.boolean(),
    parameters: z.record(z.string(), z.string()),
    sources: Prepared.shape.sources,
    jobs: z.array(JobSummary),
    /** When the oldest of the passes that came from the cache was made. */
    oldestPassAt: z.iso.datetime().optional(),
    published: z.array(
      ReleasedWheel.omit({ job: true, buildKey: true, alsoBuiltBy: true, testedBy: true }).extend({
        indexUrl: z.string().optional(),
      }),
    ),
    /** The channel listed every one of the `published` wheels before this run. */
    nothingNew: z.boolean().optional(),
    /** Wheels that a failed optional job, or the lack of any test, kept out of the channel. */
    withheld: z.array(z.object({ filename: z.string(), reason: z.string() })),
    releaseId: z.string().optional(),
    indexUrl: z.string().optional(),
    /** A shell line for each index, which installs what was published to it. */
    install: z.array(z.string()).optional(),
    warnings: z.array(z.string()),
    /** Minutes as CodeBuild bills them. `dollars` leaves out the compute named in `unpriced`. */
    usage: z.object({
      gpuMinutes: z.number(),
      savedGpuMinutes: z.number(),
      cacheHits: z.int(),
      dollars: z.number(),
      unpriced: z.array(z.string()),
    }),
  }),
);
export type RunSummary = z.infer<typeof RunSummary>;
