import { buildLink, jobLink } from '../base/aws-console';
import type { JobResult } from '../run/records';

/** The CodeBuild build or the Batch job that the runner is in, if it is in one. */
export function currentBuild(env: NodeJS.ProcessEnv): JobResult['build'] {
  const { CODEBUILD_BUILD_ID: build, AWS_BATCH_JOB_ID: job } = env;
  const region = env.AWS_DEFAULT_REGION ?? env.AWS_REGION ?? '';
  if (build) return { id: build, url: buildLink(region, build) };
  return job ? { id: job, url: jobLink(region, job) } : undefined;
}
