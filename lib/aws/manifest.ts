import * as z from 'zod';

/** The stack output whose key contains `Manifest`: all that the CLI needs to find a deployed pipeline. */
export const StackManifest = z.object({
  stateMachineArn: z.string(),
  /** The name of the Plan function, which can check an input before a run starts. */
  planFunction: z.string(),
  /** An `s3://` location. */
  workStore: z.string(),
  /** Holds a stream `<runId>/<attempt>-<ordinal>/<build uuid>` for each build. */
  logGroup: z.string(),
  channels: z.record(z.string(), z.object({ location: z.string(), indexUrl: z.string() })),
  /** The sizes and fleets that jobs run on. */
  computes: z.array(z.string()),
  /** The name or ARN of each secret that a run reads. */
  secrets: z.array(z.string()),
});
export type StackManifest = z.infer<typeof StackManifest>;
