// The modules named s3-*.ts are left out, because they load the AWS SDK. `openStore` loads them when it needs them.
export { awsClientConfig } from './aws';
export { blobKey, fetchBlob, fetchFile, locateBlob, putBlob, readBlob, streamBlob, streamFile } from './blobs';
export { parseS3Location } from './location';
export { openStore } from './open';
export * from './records';
export type * from './store';
