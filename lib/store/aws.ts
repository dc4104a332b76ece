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
