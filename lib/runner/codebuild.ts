import type { JobResult } from '../engine/records';

/** The CodeBuild build that the runner is in, if it is in one. */
export function currentBuild(env: NodeJS.ProcessEnv): JobResult['build'] {
  const id = env.CODEBUILD_BUILD_ID;
  if (!id) return undefined;
  const region = env.AWS_DEFAULT_REGION ?? env.AWS_REGION ?? '';
  const host = region.startsWith('cn-')
    ? 'amazonaws.cn'
    : region.startsWith('us-gov-')
      ? 'amazonaws-us-gov.com'
      : 'aws.amazon.com';
  return { id, url: `https://${region}.console.${host}/codebuild/home?region=${region}#/builds/${id}/view/new` };
}
