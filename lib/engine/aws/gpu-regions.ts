const SMALL = ['us-east-1', 'us-west-2', 'ca-central-1', 'eu-central-1', 'eu-west-1', 'eu-west-2', 'ap-northeast-1'];

/** Where CodeBuild is known to offer each on-demand GPU size. */
export const GPU_REGIONS: ReadonlyMap<string, readonly string[]> = new Map([
  ['gpu-small', SMALL],
  ['gpu-large', [...SMALL, 'us-east-2', 'ap-northeast-2', 'ap-southeast-2', 'cn-north-1', 'cn-northwest-1']],
]);

/** The Service Quotas codes of concurrently running builds. */
export const GPU_QUOTAS: ReadonlyMap<string, string> = new Map([
  ['gpu-small', 'L-F1FE1B52'],
  ['gpu-large', 'L-D906BEE7'],
]);
