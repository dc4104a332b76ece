import { compareVersions } from '../wheels';

/** `1.0` of `1.0+cu121`. */
export const publicVersion = (version: string) => version.replace(/\+.*/, '');

/** Whether `==pin` matches `version`. As in pip, a pin without a local label matches every label. */
export function matchesPin(version: string, pin: string): boolean {
  return compareVersions(pin.includes('+') ? version : publicVersion(version), pin) === 0;
}
