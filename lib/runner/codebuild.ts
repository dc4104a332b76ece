import { buildLink } from '../base/aws-console';
import type { JobResult } from '../run/records';

/** The CodeBuild build that the runner is in, if it is in one. */
export function currentBuild(env: NodeJS.ProcessEnv): JobResult['build'] {
  const id = env.CODEBUILD_BUILD_ID;
  return id ? { id, url: buildLink(env.AWS_DEFAULT_REGION ?? env.AWS_REGION ?? '', id) } : undefined;
}
