import {
  BatchGetBuildsCommand,
  type Build,
  CodeBuildClient,
  paginateListBuildsForProject,
  StopBuildCommand,
} from '@aws-sdk/client-codebuild';
import { mapConcurrently } from '../../base/concurrency';
import { attemptName } from '../../run';
import type { MachineTime } from '../../run/account';
import { awsClientConfig } from '../../store/aws';
import { UNBILLED_PHASES } from './limits';

export async function stopLeftoverBuilds(
  projects: Iterable<string>,
  runId: string,
  since: Date,
): Promise<MachineTime[]> {
  const client = new CodeBuildClient({ ...awsClientConfig(), maxAttempts: 8 });
  const times = await mapConcurrently(projects, 2, async (projectName) => {
    const own: Build[] = [];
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
function machineTimeOf(build: Build): MachineTime {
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

function variableOf(build: Build, variable: string): string | undefined {
  return build.environment?.environmentVariables?.find(({ name }) => name === variable)?.value;
}
