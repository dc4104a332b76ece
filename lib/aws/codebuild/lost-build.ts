import * as z from 'zod';
import type { Machine } from '../../config';
import type { Loss } from '../../run';
import type { CaughtError } from '../backend';
import { quotasOf } from './availability';
import { QUOTA_ERROR, START_ERRORS, UNBILLED_PHASES, ZERO_QUOTA } from './limits';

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

/** The `Cause` of a failed build's error describes the build, either directly or under the key `Build`. */
const BuildCause = z.union([Build, z.object({ Build }).transform((cause) => cause.Build)]);

/**
 * The runner ends a job well before the timeout that we ask for. So if CodeBuild ends it, AWS has probably cut that
 * timeout.
 */
const TIME_CAP =
  'AWS holds the builds of some new accounts to 45 minutes, whatever their timeout; AWS Support can lift that.';

export function explainLostBuild(error: CaughtError, machine: Machine, region: string): Loss {
  if (error.Error === QUOTA_ERROR) return explainRefusal(error.Cause ?? '', machine, region);
  const lost = `The ${machine.name} build left no result.`;
  const build = buildIn(error.Cause ?? '');
  if (!build) {
    const message = `${lost} ${error.Error}: ${error.Cause || 'no cause was given.'}`;
    return { message, seconds: START_ERRORS.includes(error.Error) ? 0 : undefined };
  }
  const timedOutIn = (phase: string): boolean =>
    build.Phases.some(({ PhaseType, PhaseStatus }) => PhaseType === phase && PhaseStatus === 'TIMED_OUT');
  const cap = timedOutIn('BUILD') ? ` ${TIME_CAP}` : '';
  const log = build.Logs?.DeepLink ? ` Its log: ${build.Logs.DeepLink}` : '';
  return {
    message: `${lost} It ended as ${build.BuildStatus}${failedPhase(build)}.${cap}${log}`,
    seconds: billedSeconds(build),
    kind: timedOutIn('QUEUED') ? 'crowded' : undefined,
  };
}

function explainRefusal(cause: string, machine: Machine, region: string): Loss {
  const [quota] = quotasOf(machine);
  const limit = quota
    ? `the CodeBuild quota ${quota.code} (concurrently running ${quota.name} builds) with Service Quotas`
    : `the capacity of the fleet "${machine.name}"`;
  const fix = `Raise ${limit} in ${region}`;
  if (cause.includes(ZERO_QUOTA)) {
    const message = `This account may run no ${machine.name} builds in ${region}: its quota is 0. ${fix}.`;
    return { message, seconds: 0, kind: 'no-quota' };
  }
  const message = `CodeBuild kept refusing to start the build: ${cause}. Other builds of the account fill its queue. ${fix}.`;
  return { message, seconds: 0, kind: 'crowded' };
}

/** For how long a build had a machine, if CodeBuild says. */
function billedSeconds({ Phases }: Build): number | undefined {
  const billed = Phases.filter(({ PhaseType }) => !UNBILLED_PHASES.includes(PhaseType));
  const durations = billed.flatMap(({ DurationInSeconds }) => DurationInSeconds ?? []);
  if (Phases.length === 0 || durations.length < billed.length) return undefined;
  return durations.reduce((total, seconds) => total + seconds, 0);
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
