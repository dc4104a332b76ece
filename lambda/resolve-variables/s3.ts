// A bundle of its own, so that an event without results never loads the AWS SDK.
export { readS3Object } from '../../lib/store/s3-reader';
