import { groupBy, mapConcurrently } from '../base/collections';
import { InputError } from '../base/errors';
import { type CudaExpectations, checkKernels } from './checks/kernels';
import { checkLinking, type External, findExternal } from './checks/linking';
import { libraryNames, type Subject, subjectOf } from './checks/subject';
import { checkTags } from './checks/tags';
import { checkTorch, type TorchAbi, torchAbiOf } from './checks/torch';
import { type Contents, readContents } from './contents';
import { cudaLibrariesOf, lowestDriver } from './native/driver';
import type { ExtensionModule, Library } from './native/library';
import type { AuditSummary, CudaBuild, Finding, WheelInfo } from './wheel-info';

/** What a job or a command says about the wheels that it has. */
export interface Expectations extends CudaExpectations {
  readonly allow?: readonly string[];
  /** The file names of libraries in other wheels that these require. */
  readonly provided?: readonly string[];
  /** The version of the torch that was there when they were built. */
  readonly torch?: string;
}

/** What is inside a wheel, where it will run, and what is wrong with it. */
export interface Audit {
  /** The oldest manylinux tag that the symbols allow. */
  readonly platformTag?: string;
  readonly libraries: readonly Library[];
  /** The libraries for the wheel's own processor. */
  readonly native: readonly Library[];
  readonly modules: readonly ExtensionModule[];
  readonly external: readonly External[];
  /** For `runsOn` and `builtFor`. Empty if a library could not be read, since its kernels might run anywhere. */
  readonly kernels: string[][];
  /** For `runsOn` and `driverNeeded`. */
  readonly cudaLibraries?: CudaBuild[][];
  /** Some binary could not be read whole. */
  readonly isIncomplete: boolean;
  readonly torchAbi?: TorchAbi;
  /** Errors first, and none that was allowed. */
  readonly findings: readonly Finding[];
  /** The findings that `allow` took out. */
  readonly allowed: readonly Finding[];
}

/** A GPU of the future, which only PTX can serve. */
const FUTURE_SM = 990;

/** Audits the wheels of one job or command, in order. They may hold libraries for each other. */
export function auditWheels(wheels: readonly Contents[], expectations: Expectations): Audit[] {
  const job = wheels.map(subjectOf);
  return job.map((subject) => {
    const external = findExternal(subject, providedFor(subject, job, expectations.provided));
    const torchAbi = torchAbiOf(subject);
    const findings = [
      ...subject.findings,
      ...checkTags(subject),
      ...checkKernels(subject, job, expectations),
      ...checkLinking(subject, external),
      ...checkTorch(subject, torchAbi, expectations.torch),
    ];
    const kernels = subject.native.flatMap(({ cuda }) => (cuda?.kernels.length ? [[...cuda.kernels]] : []));
    return {
      platformTag: subject.platformTag,
      libraries: subject.libraries,
      native: subject.native,
      modules: subject.modules,
      external,
      kernels: subject.isIncomplete ? [] : [...new Map(kernels.map((own) => [own.join(), own])).values()],
      cudaLibraries: cudaLibrariesOf(subject.native),
      isIncomplete: subject.isIncomplete,
      torchAbi,
      findings: notAllowed(findings, expectations.allow),
      allowed: findings.filter(({ code }) => expectations.allow?.includes(code)),
    };
  });
}

/** Errors come first. */
export function notAllowed(findings: readonly Finding[], allow: readonly string[] = []): Finding[] {
  return findings.filter(({ code }) => !allow.includes(code)).sort((a, b) => a.severity.localeCompare(b.severity));
}

function providedFor({ requirements }: Subject, job: readonly Subject[], provided: readonly string[] = []) {
  const required = job.filter(({ info }) => requirements.some(({ project }) => project === info.project));
  return new Map([
    ...provided.map((name) => [name, 'a required wheel'] as const),
    ...required.flatMap((wheel) => libraryNames(wheel).map((name) => [name, wheel.info.project] as const)),
  ]);
}

function summarizeAudit(audit: Audit, { allow = [], torch }: Expectations): AuditSummary {
  const { platformTag, libraries, kernels, torchAbi, findings } = audit;
  const [driverCuda, jitCuda] = [lowestDriver(libraries), lowestDriver(libraries, FUTURE_SM)];
  return {
    ...(platformTag && { platformTag }),
    ...(kernels.length > 0 && { kernels, cudaLibraries: audit.cudaLibraries }),
    ...(driverCuda && { driverCuda }),
    ...(jitCuda && jitCuda !== driverCuda && { jitCuda }),
    ...(torchAbi && { torchAbi, ...(torch && { torch }) }),
    ...(findings.length > 0 && { findings: oneOfEachCode(findings) }),
    ...(allow.length > 0 && { allowed: [...allow], accepted: errorCodes(audit.allowed) }),
  };
}

export function errorCodes(findings: readonly Finding[]): string[] {
  return [...new Set(findings.flatMap(({ severity, code }) => (severity === 'error' ? code : [])))];
}

/** A mistake in a build often shows in each of a hundred libraries. */
export function oneOfEachCode(findings: readonly Finding[]): Finding[] {
  return Array.from(groupBy(findings, ({ code }) => code).values(), (same) => {
    const first = same[0] as Finding;
    return same.length === 1 ? first : { ...first, message: `${first.message} (The first of ${same.length} like it.)` };
  });
}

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
