import { timeOfDigits } from '../base/units';
import { formatVersion, parseVersion, upcoming } from './version';

export interface Stamp {
  readonly mode: 'dev' | 'local';
  /** When the source was committed. It counts to the second, in UTC. */
  readonly time: Date;
}

/**
 * A version above `version` that rises with the time. `dev` makes 1.0 into 1.1.dev20260102030405, a preview of the
 * next version. `local` makes it 1.0+20260102030405, which still satisfies `==1.0`.
 */
export function stampVersion(version: string, { mode, time }: Stamp): string {
  const own = parseVersion(version);
  const number = BigInt(digitsOf(time));
  // The time goes first: behind a label such as a commit hash it would never decide the order.
  if (mode === 'local') return formatVersion({ ...own, local: [number, ...own.local] });
  return formatVersion({ ...upcoming(own), post: undefined, dev: number });
}

const STAMP_IN_NAME = { dev: /(?<=\.dev)\d{14}(?=[+-])/, local: /(?<=\+)\d{14}(?=[.-])/ };

/** The time in a wheel's stamp, if it has one of this mode. */
export function stampTimeOf(filename: string, mode: Stamp['mode']): Date | undefined {
  const digits = STAMP_IN_NAME[mode].exec(filename)?.[0];
  return digits === undefined ? undefined : timeOfDigits(digits);
}

export function isStampedBefore(filename: string, now: Stamp): boolean {
  const own = STAMP_IN_NAME[now.mode].exec(filename)?.[0];
  return own !== undefined && own < digitsOf(now.time);
}

/** Whether `other` has a stamp that is later than that of `filename`, and earlier than `now`. */
export function isStampedBetween(filename: string, other: string, now: Stamp): boolean {
  const [own, stamp] = [filename, other].map((name) => STAMP_IN_NAME[now.mode].exec(name)?.[0]);
  return own !== undefined && stamp !== undefined && own < stamp && stamp < digitsOf(now.time);
}

export function withoutStamp(filename: string, mode: Stamp['mode']): string {
  return filename.replace(STAMP_IN_NAME[mode], '');
}

function digitsOf(time: Date): string {
  return time.toISOString().slice(0, 19).replace(/\D/g, '');
}
