// The second half of a wheel job, which needs no compiler: label and stamp, audit, check the install, store.
import { writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { InputError } from '../../base/errors';
import { workKeys } from '../../run/keys';
import type { Compiled } from '../../run/reuse/records';
import { putBlob } from '../../store';
import { acceptWheels, type InspectedWheel, parseWheelFilename, readWheelRecord } from '../../wheels';
import { type Marks, markVersion, markWheel } from '../../wheels/mark';
import { JobFailure } from '../failure';
import { type JobContext, type Observed, warn } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import type { Phases } from '../phases';
import { checkInstall } from './check-install';
import type { CompiledWheel } from './compiled';
import { librariesOf } from './search-paths';

export type FinishedWheel = CompiledWheel & InspectedWheel;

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
  const caution = (code: string, message: string): void => {
    if (!job.task.settings.allow?.includes(code)) warn(job, observed, code, message);
  };
  phases.enter('audit');
  const finished = await markAndAudit(job, compiled, wheels, needed).catch((error) => {
    throw error instanceof InputError ? new JobFailure('bad-wheel', error.message) : error;
  });
  const own = finished.filter(({ foreign }) => !foreign);
  const foreign = finished.filter(({ foreign }) => foreign).map(({ info }) => info.filename);
  for (const { filename, audit } of own.map(({ info }) => info)) {
    for (const { code, message } of audit?.findings ?? []) caution(code, `${filename}: ${message}`);
  }
  if (foreign.length > 0) caution('foreign-wheel', foreignWarning(foreign));
  if (compiled.cudaSource && (await lacksItsKernels(job, own))) {
    const cause = `${compiled.cudaSource} can compile CUDA, but the wheel has no GPU code: the build may have found no nvcc.`;
    caution('no-kernels', `${cause} Set "cudaArchs" to make this an error, or "allow: [no-kernels]" for a CPU build.`);
  }
  if (job.task.settings.checkInstall) {
    phases.enter('check-install');
    await checkInstall(job, finished, needed, caution);
  }
  phases.enter('upload');
  for (const wheel of finished) await store(job, compiled, wheel);
  observed.outputs = { ...observed.outputs, wheels: finished.map(({ info }) => info), compiled };
}

async function markAndAudit(
  job: JobContext,
  compiled: Compiled,
  wheels: readonly CompiledWheel[],
  needed: readonly NeededWheel[],
): Promise<FinishedWheel[]> {
  const { cudaArchs, allow, label } = job.task.settings;
  const own = wheels.filter(({ foreign }) => !foreign).map(({ path }) => path);
  const foreign = wheels.filter(({ foreign }) => foreign).map(({ path }) => path);
  const marks = marksOf(job, compiled, own);
  const marked: string[] = [];
  for (const path of own) marked.push(await markWheel(path, marks, join(job.scratch, 'marked')));
  const provided = [...librariesOf(needed).keys()];
  const audited = [
    ...(await acceptWheels(marked, { cudaArchs, allow, label, index: job.task.index, provided })),
    ...(await acceptWheels(foreign, { allow })),
  ];
  const paths = [...marked, ...foreign];
  return audited.map((inspected, at) => ({ ...inspected, path: paths[at] ?? '', foreign: at >= own.length }));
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

/** Whether the wheels lack CUDA code by mistake. False for a variant such as `cpu`, or if the audit has reported it. */
async function lacksItsKernels({ task }: JobContext, wheels: readonly FinishedWheel[]): Promise<boolean> {
  const variant = [task.index, task.settings.label, ...Object.values(task.matrix)].join(' ');
  if (/cpu|rocm|hip|xpu/i.test(variant)) return false;
  for (const { path, info } of wheels) {
    if (info.audit?.kernels || info.audit?.findings?.some(({ code }) => code === 'no-kernels')) return false;
    // Such a wheel compiles its kernels on the user's machine.
    if ((await readWheelRecord(path, info.audit)).some((file) => file.path.endsWith('.cu'))) return false;
  }
  return true;
}

async function store(
  { work, scratch, log }: JobContext,
  compiled: Compiled,
  { path, info, metadata }: FinishedWheel,
): Promise<void> {
  const { filename, sha256, size } = info;
  const metadataFile = join(scratch, 'METADATA');
  await writeFile(metadataFile, metadata);
  await putBlob(work, metadataFile);
  const isStored = compiled.wheels.some((wheel) => wheel.sha256 === sha256);
  if (!isStored) await work.upload(workKeys.blob(sha256), { path, sha256, size });
  log.line(`Built ${filename} (sha256 ${sha256})`);
}
