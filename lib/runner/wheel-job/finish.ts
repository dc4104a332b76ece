import { writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { InputError } from '../../base/errors';
import { readLock } from '../../records/lock';
import type { Compiled } from '../../records/result';
import {
  acceptWheels,
  type Expectations,
  errorCodes,
  type InspectedWheel,
  inspectWheels,
  notAllowed,
  oneOfEachCode,
  refusalsOf,
} from '../../wheels/audit';
import { describeMends, type Marks, markVersion, markWheel, mendsOf } from '../../wheels/mark';
import { parseWheelFilename } from '../../wheels/names';
import type { Finding } from '../../wheels/wheel-info';
import { JobFailure, type Phases } from '../context';
import { accept, type JobContext, type Observed, untouchedSource, warn } from '../job/job';
import { type NeededWheel, readNeededWheel } from '../job/needed-wheels';
import { faultsOfBuild } from './build-faults';
import { checkInstall } from './check-install';
import type { CompiledWheel, FinishedWheel } from './compiled';
import { librariesOf } from './repair';

/** Where the audit only suspects these, the clean install knows. */
const SETTLED_BY_INSTALL = ['missing-library', 'undefined-symbol'];

/** Makes the bytes that the tests will install and the channel will list, and puts them in the job's outputs. */
export async function finishWheels(
  job: JobContext,
  phases: Phases,
  observed: Observed,
  {
    compiled,
    wheels,
    needed,
  }: { compiled: Compiled; wheels: readonly CompiledWheel[]; needed: readonly NeededWheel[] },
): Promise<void> {
  const { allow, checkInstall: checksInstall = true } = job.task.settings;
  // What was compiled is a result of its own, which outlasts a failure of all that follows.
  observed.outputs.compiled = compiled;
  phases.enter('audit');
  const torch = await torchOf(job, compiled);
  const finished = await markAndAudit(job, compiled, wheels, needed, torch).catch((error) => {
    throw error instanceof InputError ? new JobFailure('bad-wheel', error.message) : error;
  });
  const own = finished.filter(({ foreign }) => !foreign);
  const findings = new Map<FinishedWheel, readonly Finding[]>();
  const standing = (wheel: FinishedWheel): Finding[] => oneOfEachCode(notAllowed(findings.get(wheel) ?? [], allow));
  const refuseErrors = (code: 'bad-wheel' | 'check-install'): void => {
    const errors = own.flatMap((wheel) => refusalsOf(wheel.filename, standing(wheel)));
    if (errors.length === 0) return;
    const codes = errorCodes(own.flatMap(standing));
    const refusal = `${errors.join('\n')} To accept this, write allow: [${codes.join(', ')}].`;
    const origin = compiled.published ? IS_PUBLISHED : job.task.compiled && WAS_COMPILED;
    throw new JobFailure(code, origin ? `${refusal}\n${origin}` : refusal);
  };

  for (const wheel of own) {
    const { audit } = wheel.inspected;
    findings.set(wheel, [...audit.findings, ...audit.allowed, ...(await faultsOfBuild(job, compiled, wheel, own))]);
  }
  refuseErrors('bad-wheel');
  if (checksInstall) {
    phases.enter('check-install');
    const company = { wheels: [...finished, ...needed], source: await untouchedSource(job), torch };
    for (const wheel of own) {
      const found = await checkInstall(job, wheel, company);
      const isWhole = !found.some(({ code }) => code === 'install-not-checked');
      const open = (findings.get(wheel) ?? []).filter(({ code }) => !(isWhole && SETTLED_BY_INSTALL.includes(code)));
      findings.set(wheel, [...open, ...found]);
    }
    refuseErrors('check-install');
  }

  phases.enter('upload');
  const infos = finished.map((wheel) => {
    const notes = standing(wheel);
    const errors = oneOfEachCode((findings.get(wheel) ?? []).filter(isError));
    for (const { code, message } of errors) accept(job, observed, code, `${wheel.filename}: ${message}`);
    for (const { code, message } of notes) warn(job, observed, code, `${wheel.filename}: ${message}`);
    const audit = { ...wheel.audit, findings: notes.length > 0 ? notes : undefined };
    // The audit knows nothing of what the build and the clean install showed.
    if (audit.accepted && !wheel.foreign) audit.accepted = errorCodes(errors);
    return { ...wheel.inspected.info, audit };
  });
  const foreign = finished.filter(({ foreign }) => foreign).map(({ filename }) => filename);
  if (foreign.length > 0 && !allow?.includes('foreign-wheel'))
    warn(job, observed, 'foreign-wheel', foreignWarning(foreign));
  for (const wheel of finished) await store(job, compiled, wheel);
  observed.outputs = { ...observed.outputs, wheels: infos };
}

const isError = ({ severity }: Finding): boolean => severity === 'error';

const WAS_COMPILED = 'This wheel was compiled earlier from the same inputs. To compile it again, run with --no-cache.';
const IS_PUBLISHED = 'The channel has this wheel already. Yank it, and publish the mended one under a new version.';

/** The version of the torch that the build could import. An isolated build's own comes before the job's. */
async function torchOf({ port }: JobContext, { lock }: Compiled): Promise<string | undefined> {
  const { packages = [] } = lock ? await readLock(port.read, lock) : {};
  const torches = packages.filter(({ name, replaced }) => name === 'torch' && !replaced);
  const isolated = torches.filter(({ isolated }) => isolated);
  const [only, another] = new Set((isolated.length > 0 ? isolated : torches).map(({ version }) => version));
  return another === undefined ? only : undefined;
}

async function markAndAudit(
  job: JobContext,
  compiled: Compiled,
  wheels: readonly CompiledWheel[],
  needed: readonly NeededWheel[],
  torch: string | undefined,
): Promise<FinishedWheel[]> {
  const { cudaArchs, allow, label } = job.task.settings;
  const provided = [...librariesOf(needed).keys()];
  const expectations: Expectations = { cudaArchs, allow, label, index: job.task.index, provided, torch };
  const own = wheels.filter(({ foreign }) => !foreign).map(({ path }) => path);
  const foreign = wheels.filter(({ foreign }) => foreign).map(({ path }) => path);
  const asBuilt = await inspectWheels(own, expectations);
  const marks = marksOf(job, compiled, own);
  const marked = [...own];
  for (const [nth, wheel] of compiled.published ? [] : asBuilt.entries()) {
    const mends = mendsOf(wheel);
    marked[nth] = await markWheel(own[nth] as string, { ...marks, ...mends }, join(job.scratch, 'marked'));
    if (describeMends(mends)) job.log.line(`Mended ${wheel.info.filename}: ${describeMends(mends)}.`);
  }
  const isChanged = marked.some((path, nth) => path !== own[nth]);
  const audited = [
    ...(isChanged ? await inspectWheels(marked, expectations) : asBuilt),
    ...(await acceptWheels(foreign, { allow })),
  ];
  return Promise.all(
    [...marked, ...foreign].map(async (path, nth) => {
      const inspected = audited[nth] as InspectedWheel;
      const installable = await readNeededWheel({ ...inspected.info, job: job.task.id }, dirname(path));
      return { ...installable, inspected, foreign: nth >= own.length };
    }),
  );
}

function marksOf({ task }: JobContext, { against }: Compiled, own: readonly string[]): Marks {
  const stamp = task.stamp && { mode: task.stamp.mode, time: new Date(task.stamp.time * 1000) };
  const marks = { label: task.settings.label, stamp };
  const ofThisJob = own
    .map((path) => parseWheelFilename(basename(path)))
    .map(({ project, version }) => ({ project, version: markVersion(version, marks) }));
  const formerly = new Map(Object.entries(against));
  const needed = task.wheels.map(({ project, version }) => ({ project, version, formerly: formerly.get(project) }));
  return { ...marks, siblings: [...ofThisJob, ...needed] };
}

function foreignWarning(filenames: readonly string[]): string {
  return (
    `$OUTPUT_DIR also holds dependencies that are not built from this job's sources: ${filenames.join(', ')}. ` +
    'They are published as they are, with no label or stamp. To leave them out, give "pip wheel" the flag --no-deps.'
  );
}

async function store(
  { port, scratch, log }: JobContext,
  compiled: Compiled,
  { path, inspected: { info, metadata } }: FinishedWheel,
): Promise<void> {
  const { filename, sha256, size } = info;
  const metadataFile = join(scratch, 'METADATA');
  await writeFile(metadataFile, metadata);
  await port.store(metadataFile);
  if (!compiled.wheels.some((wheel) => wheel.sha256 === sha256)) await port.store(path, { sha256, size });
  log.line(`Built ${filename} (sha256 ${sha256})`);
}
