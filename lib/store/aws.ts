import { messageOf } from '../base/errors';

/** The settings that every AWS SDK client of ours starts from. Region, credentials and endpoint are the SDK's to find. */
export function awsClientConfig() {
  // The SDK is bundled at a version that supports Node 20, so its advice to upgrade is of no use to our users.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  return {
    ...(process.env.AWS_MAX_ATTEMPTS ? {} : { maxAttempts: 5 }),
    // Without these the SDK waits for ever on a connection that has gone quiet.
    requestHandler: { connectionTimeout: 30_000, socketTimeout: 300_000 },
  };
}

/** As `awsClientConfig`, for S3. Emulators and most S3-compatible servers have no host name for each bucket. */
export function s3ClientConfig() {
  return {
    ...awsClientConfig(),
    forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL),
    // We send and check SHA-256 ourselves; a CRC on top would only cost time.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
  } as const;
}

/** What CloudFormation sends to the function behind a custom resource. */
export interface CustomResourceEvent<Properties> {
  readonly RequestType: 'Create' | 'Update' | 'Delete';
  readonly ResponseURL: string;
  readonly StackId: string;
  readonly RequestId: string;
  readonly LogicalResourceId: string;
  readonly ResourceProperties: Properties;
}

/** Tells CloudFormation how `work` went, which may give attributes. It waits for that, so a failure is sent and not thrown. */
export async function answerCloudFormation(event: CustomResourceEvent<unknown>, work: Promise<unknown>): Promise<void> {
  const { StackId, RequestId, LogicalResourceId } = event;
  const outcome = await work.then(
    (Data) => ({ Status: 'SUCCESS', Data }),
    (error) => ({ Status: 'FAILED', Reason: messageOf(error) }),
  );
  const answer = { ...outcome, StackId, RequestId, LogicalResourceId, PhysicalResourceId: LogicalResourceId };
  // The URL's signature allows no content type, and fetch would add one to a body that is a string.
  const response = await fetch(event.ResponseURL, { method: 'PUT', body: Buffer.from(JSON.stringify(answer)) });
  if (!response.ok) throw new Error(`CloudFormation refused the answer with HTTP ${response.status}.`);
}
