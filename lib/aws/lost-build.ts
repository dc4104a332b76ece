import * as z from 'zod';
import { QUOTA_CODES } from './availability';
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

/** The runner ends a job well before the timeout that we ask for, so one that CodeBuild ends was likely given less. */
const TIME_CAP =
  'AWS holds the builds of some new accounts to 45 minutes, whatever their timeout; AWS Support can lift that.';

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
  const capped = build.Phases.some(
    ({ PhaseType, PhaseStatus }) => PhaseType === 'BUILD' && PhaseStatus === 'TIMED_OUT',
  );
  const cap = capped ? ` ${TIME_CAP}` : '';
  const log = build.Logs?.DeepLink ? ` Its log: ${build.Logs.DeepLink}` : '';
  return `The ${compute} build left no result. It ended as ${build.BuildStatus}${failedPhase(build)}.${cap}${log}`;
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
  const size = compute === 'prepare' ? PREPARE_COMPUTE : compute;
  const code = QUOTA_CODES.get(size);
  if (!code) return `the capacity of the fleet "${compute}"`;
  return `the CodeBuild quota ${code} (concurrently running ${size} builds) with Service Quotas`;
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
