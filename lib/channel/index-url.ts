import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseS3Location } from '../store/location';
import { channelCommand } from './command-line';
import { channelKeys } from './layout';

/** What pip takes as an index: a `file://` URL for a directory, and the bucket's own endpoint for S3. */
export function indexUrlOf(location: string, index?: string, region = process.env.AWS_REGION): string {
  const page = channelKeys.rootPage(index);
  const s3 = parseS3Location(location);
  if (!s3) return `${pathToFileURL(resolve(location, page)).href}/`;
  return `${bucketUrl(s3.bucket, region)}/${s3.prefix.split('/').map(encodeURIComponent).join('/')}${page}`;
}

/** Whether `url` is S3's own, with no CloudFront or other proxy in front. */
export const isBucketUrl = (url: string): boolean => /^https:\/\/([^/]+\.)?s3\.[^/]*amazonaws\.com(\.cn)?\//.test(url);

export const privateIndexAdvice = (location: string): string =>
  `pip cannot sign S3 requests. Reach a private bucket through CloudFront, a VPC endpoint or ${channelCommand('serve', location)}.`;

function bucketUrl(bucket: string, region: string | undefined): string {
  const endpoint = process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL;
  if (endpoint) return `${endpoint.replace(/\/+$/, '')}/${bucket}`;
  const host = region ? `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}` : 's3.amazonaws.com';
  // S3's certificate does not cover the host name of a bucket that has dots in its name.
  return bucket.includes('.') ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}
