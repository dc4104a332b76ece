// Links into the AWS console.

function site(region: string): string {
  if (region.startsWith('cn-')) return `https://${region}.console.amazonaws.cn`;
  return `https://${region}.console.${region.startsWith('us-gov-') ? 'amazonaws-us-gov.com' : 'aws.amazon.com'}`;
}

export const buildLink = (region: string, buildId: string): string =>
  `${site(region)}/codebuild/home?region=${region}#/builds/${buildId}/view/new`;

export const jobLink = (region: string, jobId: string): string =>
  `${site(region)}/batch/home?region=${region}#jobs/detail/${jobId}`;

export const executionLink = (region: string, executionArn: string): string =>
  `${site(region)}/states/home?region=${region}#/v2/executions/details/${executionArn}`;

export const objectLink = (region: string, bucket: string, key: string): string =>
  `${site(region)}/s3/object/${bucket}?region=${region}&prefix=${encodeURIComponent(key)}`;

/**
 * CodeBuild clones a source that has a `connection` as one of a build's secondary sources. The stack declares it under
 * this identifier, and the runner finds the clone by it.
 */
export const secondarySourceId = (source: string): string => `source_${source.replaceAll('-', '_')}`;
