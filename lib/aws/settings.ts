// What the stack tells its Lambda functions. The constructs write it and the handlers read it.
import * as z from 'zod';
import type { Diagnostic } from '../base/errors';
import { Machine } from '../config/machine';
import type { Pipeline } from '../config/pipeline';

/** JSON text with holes inside its strings. A number stands for a value that is known only once the stack is deployed. */
export const JsonTemplate = z.array(z.union([z.string(), z.int()]));
export type JsonTemplate = z.infer<typeof JsonTemplate>;

/** The file asset that Plan reads: `Deployment.description`, and the rest of the `Deployment`. */
export const DeploymentFile = z.object({ description: JsonTemplate, surroundings: JsonTemplate });
export type DeploymentFile = z.infer<typeof DeploymentFile>;

export type BackendName = Exclude<Machine['backend'], 'local'>;

/**
 * The key of a machine in `Targets`. Spot machines have their own queue, apart from on-demand ones of the same name.
 */
export const targetNameOf = ({ name, spot }: Machine): string => (spot ? `${name} spot` : name);

/** By backend and by `targetNameOf` a machine: the CodeBuild project or Batch queue that runs its attempts. */
export const Targets = z.record(z.string(), z.record(z.string(), z.string()));
export type Targets = z.infer<typeof Targets>;

export interface StepEnvironment {
  /** An `s3://` location. */
  readonly WORK_STORE: string;
  /** The bucket and key of the `DeploymentFile`. */
  readonly DEPLOYMENT_BUCKET: string;
  readonly DEPLOYMENT_KEY: string;
  /** `Targets`, as JSON. */
  readonly TARGETS: string;
  /** The most lanes that a run has. */
  readonly LANES: string;
  /** Letters and digits that tell this pipeline from every other of the account and region. */
  readonly PIPELINE_ID: string;
  /** What metrics call the pipeline, and its team. */
  readonly PIPELINE_NAME: string;
  readonly TEAM?: string;
  /** Whether the state machine is under the user's key. */
  readonly IS_ENCRYPTED?: 'true';
  readonly TOPIC_ARN?: string;
  readonly NOTIFY_ON_SUCCESS?: 'true';
}

/**
 * The environment variable that holds the value of a hole in a `JsonTemplate`. Each hole has its own, since
 * CloudFormation cannot escape a value for use inside JSON.
 */
export const bindingVariable = (hole: number): string => `BINDING_${hole}`;

export function fillTemplate(template: JsonTemplate, bindingOf: (hole: number) => string): string {
  return template
    .map((piece) => (typeof piece === 'string' ? piece : JSON.stringify(bindingOf(piece)).slice(1, -1)))
    .join('');
}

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
  /** Where each run reads its description, if that was not deployed, and the names of its further sources. */
  repository: z
    .object({ url: z.string(), branch: z.string().optional(), file: z.string(), sources: z.array(z.string()) })
    .optional(),
});
export type StackManifest = z.infer<typeof StackManifest>;

/** What the Plan function says of the text of a pipeline file. */
export interface StackOpinion {
  /** By the rules of the deployed release, and by the stack's limits. */
  readonly diagnostics: Diagnostic[];
  /** The stack has a deployed description, and it is not this one. */
  readonly runsAnother?: boolean;
}

export const METRIC_NAMESPACE = 'GpuWheels';
/** Each metric is recorded once under each of these, and under `Team` only if the pipeline has one. */
export type MetricDimension = 'Pipeline' | 'StateMachine' | 'Team';

export const METRIC_NAMES = [
  'Runs',
  'FailedRuns',
  'GpuMinutes',
  'SavedGpuMinutes',
  'CacheHits',
  'EstimatedDollars',
] as const;
export type MetricName = (typeof METRIC_NAMES)[number];

/** The names of the secrets that a pipeline reads, by what they are for. */
export function namedSecrets(pipeline: Pipeline): Record<'git' | 'registry' | 'job', string[]> {
  return {
    git: [...pipeline.sources.values()].flatMap((source) => (source.kind === 'git' && source.secret) || []),
    registry: [...pipeline.registries.values()],
    job: pipeline.jobs.flatMap(({ secrets }) => Object.values(secrets)),
  };
}
