import {
  BatchGetBuildsCommand,
  type Build,
  CodeBuildClient,
  paginateListBuildsForProject,
  StopBuildCommand,
} from '@aws-sdk/client-codebuild';
import { mapConcurrently } from '../../base/concurrency';
import { awsClientConfig } from '../../store/aws';

export async function stopLeftoverBuilds(projects: Iterable<string>, runId: string, since: Date): Promise<void> {
  const client = new CodeBuildClient({ ...awsClientConfig(), maxAttempts: 8 });
  await mapConcurrently(projects, 2, async (projectName) => {
    const leftovers: Build[] = [];
    // Pages come newest first.
    for await (const { ids = [] } of paginateListBuildsForProject({ client }, { projectName })) {
      if (ids.length === 0) break;
      const { builds = [] } = await client.send(new BatchGetBuildsCommand({ ids }));
      leftovers.push(...builds.filter((build) => build.buildStatus === 'IN_PROGRESS' && runOf(build) === runId));
      if (builds.some(({ startTime }) => startTime !== undefined && startTime < since)) break;
    }
    await mapConcurrently(leftovers, 4, ({ id }) => client.send(new StopBuildCommand({ id })));
  });
}

function runOf(build: Build): string | undefined {
  return build.environment?.environmentVariables?.find(({ name }) => name === 'GPU_WHEELS_RUN')?.value;
}
