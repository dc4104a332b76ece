import * as z from 'zod';
import { computeSize } from '../../config/compute';
import { GPU_QUOTAS } from './gpu-regions';
import { PREPARE_COMPUTE, QUOTA_ERROR, START_ERRORS, ZERO_QUOTA } from './limits';

/** What Step Functions hands to a catcher. */
export interface CaughtError {
  readonly Error: string;
  readonly Cause?: string;
}

const Build = z.object({
  BuildStatus: z.string(),
  Phases: z
    .array(
      z.object({
        PhaseType: z.string(),
        PhaseStatus: z.string().optional(),
        DurationInSeconds: z.number().optional(),
        Contexts: z.array(z.object({ StatusCode: z.string().optional(), Message: z.string().optional() })).default([]),
      }),
    )
    .default([]),
  Logs: z.object({ DeepLink: z.string().optional() }).optional(),
});
type Build = z.infer<typeof Build>;

/** The cause of a build that ended badly is that build, and it has been met both bare and wrapped. */
const BuildCause = z.union([Build, z.object({ Build }).transform((cause) => cause.Build)]);

const UNBILLED_PHASES = ['SUBMITTED', 'QUEUED', 'COMPLETED'];

/** Says why a build left no result. */
export function explainLostBuild(error: CaughtError, compute: string, region: string): string {
  if (error.Error === QUOTA_ERROR) {
    const fix = `Raise ${quotaOf(compute)} in ${region}`;
    return error.Cause?.includes(ZERO_QUOTA)
      ? `This account may run no ${compute} builds in ${region}: its quota is 0. ${fix}.`
      : `CodeBuild kept refusing to start the build: ${error.Cause}. ${fix}, or lower maxConcurrency.`;
  }
  const build = buildIn(error.Cause ?? '');
  if (!build) return `The ${compute} build left no result. ${error.Error}: ${error.Cause || 'no cause was given.'}`;
  const log = build.Logs?.DeepLink ? ` Its log: ${build.Logs.DeepLink}` : '';
  return `The ${compute} build left no result. It ended as ${build.BuildStatus}${failedPhase(build)}.${log}`;
}

/** For how long a build that left no result had a machine, if CodeBuild says. */
export function billedSeconds(error: CaughtError): number | undefined {
  if (START_ERRORS.includes(error.Error)) return 0;
  const phases = buildIn(error.Cause ?? '')?.Phases ?? [];
  const billed = phases.filter(({ PhaseType }) => !UNBILLED_PHASES.includes(PhaseType));
  const durations = billed.flatMap(({ DurationInSeconds }) => DurationInSeconds ?? []);
  if (phases.length === 0 || durations.length < billed.length) return undefined;
  return durations.reduce((total, seconds) => total + seconds, 0);
}

function quotaOf(compute: string): string {
  const code = GPU_QUOTAS.get(compute);
  if (code) return `the CodeBuild quota ${code} (concurrently running ${compute} builds) with Service Quotas`;
  if (compute !== 'prepare' && !computeSize(compute)) return `the capacity of the fleet "${compute}"`;
  return `the CodeBuild quota of concurrently running ${compute === 'prepare' ? PREPARE_COMPUTE : compute} builds`;
}

function buildIn(cause: string): Build | undefined {
  try {
    return BuildCause.parse(JSON.parse(cause));
  } catch {
    return undefined;
  }
}

function failedPhase({ Phases }: Build): string {
  const phase = Phases.find(({ PhaseStatus }) => PhaseStatus !== undefined && PhaseStatus !== 'SUCCEEDED');
  if (!phase) return '';
  const messages = phase.Contexts.map(({ StatusCode, Message }) => Message || StatusCode).filter(Boolean);
  return ` in the phase ${phase.PhaseType}${messages.length > 0 ? ` (${messages.join('; ')})` : ''}`;
}
