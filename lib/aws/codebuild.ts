import { DescribeLogStreamsCommand } from '@aws-sdk/client-cloudwatch-logs';
import {
  BatchGetBuildsCommand,
  CodeBuildClient,
  type Build as ListedBuild,
  paginateListBuildsForProject,
  StopBuildCommand,
} from '@aws-sdk/client-codebuild';
import * as z from 'zod';
import { secondarySourceId } from '../base/aws-names';
import { mapConcurrently } from '../base/collections';
import { tryJson } from '../base/json';
import type { Machine } from '../config/machine';
import type { MachineTime } from '../engine/account';
import type { Loss } from '../engine/attempts';
import { type AttemptAddress, attemptName } from '../records/layout';
import { awsClientConfig } from '../store/aws';
import { type Backend, type CaughtError, followStream, runnerVariables, type Start } from './backend';
import {
  codeBuildQuotas,
  MARGIN_MINUTES,
  MAX_BUILD_MINUTES,
  QUOTA_ERROR,
  START_ERRORS,
  UNBILLED_PHASES,
  ZERO_QUOTA,
} from './limits';

function buildLog(logGroupName: string, address: AttemptAddress): () => AsyncIterable<Buffer> {
  const logStreamNamePrefix = `${address.runId}/${attemptName(address)}/`;
  return followStream(logGroupName, async (client) => {
    const { logStreams = [] } = await client.send(new DescribeLogStreamsCommand({ logGroupName, logStreamNamePrefix }));
    return logStreams.sort((a, b) => (b.creationTime ?? 0) - (a.creationTime ?? 0))[0]?.logStreamName;
  });
}

async function stopLeftoverBuilds(projects: Iterable<string>, runId: string, since: Date): Promise<MachineTime[]> {
  const client = new CodeBuildClient({ ...awsClientConfig(), maxAttempts: 8 });
  const times = await mapConcurrently(projects, 2, async (projectName) => {
    const own: ListedBuild[] = [];
    // Pages come newest first.
    for await (const { ids = [] } of paginateListBuildsForProject({ client }, { projectName })) {
      if (ids.length === 0) break;
      const { builds = [] } = await client.send(new BatchGetBuildsCommand({ ids }));
      own.push(...builds.filter((build) => variableOf(build, 'GPU_WHEELS_RUN') === runId));
      if (builds.some(({ startTime }) => startTime !== undefined && startTime < since)) break;
    }
    const leftovers = own.filter(({ buildStatus }) => buildStatus === 'IN_PROGRESS');
    await mapConcurrently(leftovers, 4, ({ id }) => client.send(new StopBuildCommand({ id })));
    return own.map(machineTimeOf);
  });
  return times.flat();
}

/** A build starts when it is asked for, and has no machine while it waits in the queue. */
function machineTimeOf(build: ListedBuild): MachineTime {
  const { endTime: end = new Date(), startTime: start = end, phases = [] } = build;
  const waits = phases.filter(({ phaseType }) => phaseType === 'SUBMITTED' || phaseType === 'QUEUED');
  const hadMachine = phases.length === 0 || phases.some(({ phaseType = '' }) => !UNBILLED_PHASES.includes(phaseType));
  const from = Math.max(start.getTime(), ...waits.map(({ endTime = start }) => endTime.getTime()));
  const attempt = attemptName({
    attempt: Number(variableOf(build, 'GPU_WHEELS_ATTEMPT')),
    ordinal: Number(variableOf(build, 'GPU_WHEELS_ORDINAL')),
  });
  return { attempt, seconds: hadMachine ? Math.max(0, end.getTime() - from) / 1000 : 0 };
}

function variableOf(build: ListedBuild, variable: string): string | undefined {
  return build.environment?.environmentVariables?.find(({ name }) => name === variable)?.value;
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
  const build = BuildCause.safeParse(tryJson(error.Cause ?? '')).data;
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
  const [quota] = codeBuildQuotas(machine);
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

function failedPhase({ Phases }: Build): string {
  const phase = Phases.find(({ PhaseStatus }) => PhaseStatus !== undefined && PhaseStatus !== 'SUCCEEDED');
  if (!phase) return '';
  const messages = phase.Contexts.map(({ StatusCode, Message }) => Message || StatusCode).filter(Boolean);
  return ` in the phase ${phase.PhaseType}${messages.length > 0 ? ` (${messages.join('; ')})` : ''}`;
}

/** What the state that starts a build reads from the lane's `order`. */
export interface BuildOrder {
  readonly project: string;
  readonly timeoutMinutes: number;
  readonly variables: readonly { Name: string; Type: 'PLAINTEXT'; Value: string }[];
  readonly logStream: string;
  /** Whether the run has no other build on this machine. */
  readonly alone: boolean;
  /** What CodeBuild checks out for the sources that have a `connection`. Never empty. */
  readonly sourceVersions?: readonly { SourceIdentifier: string; SourceVersion: string }[];
}

function buildOrder({ address, task, alone }: Start, project: string): BuildOrder {
  const sourceVersions = Object.entries(task.kind === 'prepare' ? task.sources : {}).flatMap(([name, source]) =>
    source.kind === 'git' && source.connection !== undefined && source.ref !== undefined
      ? [{ SourceIdentifier: secondarySourceId(name), SourceVersion: source.ref }]
      : [],
  );
  return {
    project,
    timeoutMinutes: Math.min(MAX_BUILD_MINUTES, Math.ceil(task.timeoutSeconds / 60) + MARGIN_MINUTES),
    variables: Object.entries(runnerVariables(address)).map(([Name, Value]) => ({ Name, Type: 'PLAINTEXT', Value })),
    logStream: `${address.runId}/${attemptName(address)}`,
    alone,
    ...(sourceVersions.length > 0 && { sourceVersions }),
  };
}

export const codeBuild: Backend = {
  order: buildOrder,
  explainLoss: explainLostBuild,
  stopLeftovers: stopLeftoverBuilds,
  liveLog: buildLog,
  quotas: codeBuildQuotas,
};
