import { handleResolveEvent } from '../../lib/sagemaker/variables/resolve';

export function handler(event: unknown): Promise<unknown> {
  return handleResolveEvent(event, async (...request) => (await import('./s3.js')).readS3Object(...request));
}
