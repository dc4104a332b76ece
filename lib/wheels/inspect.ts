import { mapConcurrently } from '../base/concurrency';
import { InputError } from '../base/errors';
import { type Audit, auditWheels, type Expectations, summarizeAudit } from './audit';
import { type Contents, readContents } from './contents';
import type { WheelInfo } from './wheel-info';

export interface InspectedWheel {
  readonly info: WheelInfo;
  /** Its METADATA file, which an index serves beside it. */
  readonly metadata: Buffer;
  readonly audit: Audit;
}

/** This is low because reading a wheel may keep the first 32 MB of a library in memory. */
export const WHEELS_AT_ONCE = 2;

/** Reads and audits a wheel. It throws an `InputError` only for a file that is no wheel, or is damaged. */
export async function inspectWheel(path: string): Promise<InspectedWheel> {
  const [inspected] = inspectContents([await readContents(path)], {});
  return inspected as InspectedWheel;
}

/** Inspects the wheels of one job or one command, in order. Throws an `InputError` if any has an error. */
export async function acceptWheels(
  paths: readonly string[],
  expectations: Expectations = {},
): Promise<InspectedWheel[]> {
  const wheels = inspectContents(await mapConcurrently(paths, WHEELS_AT_ONCE, readContents), expectations);
  const errors = wheels.flatMap(({ info: { filename, audit } }) =>
    (audit?.findings ?? []).flatMap(({ severity, code, message }) =>
      severity === 'error' ? `${filename} is refused (${code}). ${message}` : [],
    ),
  );
  if (errors.length > 0) throw new InputError(errors.join('\n'), 'bad-wheel');
  return wheels;
}

export function inspectContents(wheels: readonly Contents[], expectations: Expectations): InspectedWheel[] {
  return auditWheels(wheels, expectations).map((audit, nth) => {
    const { info, metadata } = wheels[nth] as Contents;
    return { info: { ...info, audit: summarizeAudit(audit, expectations.allow) }, metadata, audit };
  });
}
