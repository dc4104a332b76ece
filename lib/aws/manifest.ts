import * as z from 'zod';
import { Machine } from '../config/machine';

/** The stack output whose key contains `Manifest`: all that the CLI needs to find a deployed pipeline. */
export const StackManifest = z.object({
  stateMachineArn: z.string(),
  /** The name of the Plan function, which can check an input before a run starts. */
  planFunction: z.string(),
  /** An `s3://` location. */
  workStore: z.string(),
  /** Holds a stream `<runId>/<attempt>-<ordinal>/<build uuid>` for each build, and `batch/...` for each Batch job. */
  logGroup: z.string(),
  channels: z.record(z.string(), z.object({ location: z.string(), indexUrl: z.string() })),
  /** The CodeBuild sizes and fleets that jobs run on. */
  computes: z.array(z.string()),
  /** The EC2 machines that jobs run on, if there are any. */
  instances: z.array(Machine.pick({ name: true, instance: true, spot: true })).optional(),
  /** The name or ARN of each secret that a run reads. */
  secrets: z.array(z.string()),
});
export type StackManifest = z.infer<typeof StackManifest>;
