import { handleValidateEvent } from '../../lib/config/kinds';

export async function handler(event: unknown): Promise<unknown> {
  return handleValidateEvent(event);
}
