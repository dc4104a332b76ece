import { handleValidateEvent } from '../../lib/config/handler';

export async function handler(event: unknown): Promise<unknown> {
  return handleValidateEvent(event);
}
