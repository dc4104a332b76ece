// The regions that offer CodeBuild's GPU sizes, and the quota that limits each size.
import type { Machine } from '../../config';
import type { Quota } from '../quotas';

const SMALL = ['us-east-1', 'us-west-2', 'ca-central-1', 'eu-central-1', 'eu-west-1', 'eu-west-2', 'ap-northeast-1'];

/** Where CodeBuild is known to offer each on-demand GPU size. */
export const GPU_REGIONS: ReadonlyMap<string, readonly string[]> = new Map([
  ['gpu-small', SMALL],
  ['gpu-large', [...SMALL, 'us-east-2', 'ap-northeast-2', 'ap-southeast-2', 'cn-north-1', 'cn-northwest-1']],
]);

/** The Service Quotas code of concurrently running builds, for each on-demand size. A new account may have 0 of any. */
const QUOTA_CODES: ReadonlyMap<string, string> = new Map([
  ['cpu-small', 'L-9D07B6EF'],
  ['cpu-medium', 'L-2DC20C30'],
  ['cpu-large', 'L-4DDC4A99'],
  ['cpu-xlarge', 'L-04E5CA62'],
  ['cpu-2xlarge', 'L-0397D009'],
  ['arm-small', 'L-5ED1D25B'],
  ['arm-medium', 'L-DF544FF3'],
  ['arm-large', 'L-596BEAB4'],
  ['arm-xlarge', 'L-8D06F3EA'],
  ['arm-2xlarge', 'L-1E43FDE0'],
  ['gpu-small', 'L-F1FE1B52'],
  ['gpu-large', 'L-D906BEE7'],
]);

/**
 * The quota of an on-demand size. No quota can keep a build on a fleet from starting, since its machines exist already.
 */
export function quotasOf({ size = '' }: Machine): Quota[] {
  const code = QUOTA_CODES.get(size);
  return code
    ? [{ name: size, service: 'codebuild', code, unit: 'builds', needed: 1, regions: GPU_REGIONS.get(size) }]
    : [];
}
