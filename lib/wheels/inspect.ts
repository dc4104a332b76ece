import { mapConcurrently } from '../base/concurrency';
import { InputError } from '../base/errors';
import { type Audit, auditWheels, type Expectations, summarizeAudit } from './audit';
import { type Contents, readContents } from './contents';
import type { Finding, WheelInfo } from './wheel-info';

export interface InspectedWheel extends Pick<Contents, 'paths' | 'requirements' | 'optionalRequirements'> {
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

/** Inspects the wheels of one job or one command, in order. */
export async function inspectWheels(paths: readonly string[], expectations: Expectations): Promise<InspectedWheel[]> {
  return inspectContents(await mapConcurrently(paths, WHEELS_AT_ONCE, readContents), expectations);
}

/** Like `inspectWheels`, but throws an `InputError` if any wheel has an error. */
export async function acceptWheels(
  paths: readonly string[],
  expectations: Expectations = {},
): Promise<InspectedWheel[]> {
  const wheels = await inspectWheels(paths, expectations);
  const errors = wheels.flatMap(({ info }) => refusalsOf(info.filename, info.audit?.findings ?? []));
  if (errors.length > 0) throw new InputError(errors.join('\n'), 'bad-wheel');
  return wheels;
}

/** A line for each error among a wheel's findings. */
export function refusalsOf(filename: string, findings: readonly Finding[]): string[] {
  const errors = findings.filter(({ severity }) => severity === 'error');
  return errors.map(({ code, message }) => `${filename} is refused (${code}). ${message}`);
}

export function inspectContents(wheels: readonly Contents[], expectations: Expectations): InspectedWheel[] {
  return auditWheels(wheels, expectations).map((audit, nth) => {
    const { info, metadata, paths, requirements, optionalRequirements } = wheels[nth] as Contents;
    const declared = { paths, requirements, optionalRequirements };
    return { info: { ...info, audit: summarizeAudit(audit, expectations) }, metadata, audit, ...declared };
  });
}
