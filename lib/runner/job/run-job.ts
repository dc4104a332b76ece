import { statfs } from 'node:fs/promises';
import { messageOf } from '../../base/errors';
import { saveTree } from '../archive';
import { ContainerEnvironment } from '../environments/container';
import type { Variables } from '../environments/environment';
import { HostEnvironment } from '../environments/host';
import { FULL_DISK, JobFailure } from '../failure';
import { junitFiles } from '../guards/junit';
import type { Phases } from '../phases';
import { saveWheels } from './build';
import { saveCacheDirs } from './cache-dirs';
import { fetchInputs } from './inputs';
import type { JobContext, Observed } from './job';
import type { NeededWheel } from './needed-wheels';
import { copyMasked, saveArtifacts, saveResultFile } from './outputs';
import { Steps } from './steps';
import { secretVariables } from './variables';

const NEARLY_FULL_BYTES = 1 << 20;

/** Does one wheel, fixture or test job. It throws why the job failed; `observed` holds what is known either way. */
export async function runJob(job: JobContext, phases: Phases, observed: Observed, junitFolder?: string): Promise<void> {
  phases.enter('fetch');
  const secrets = await secretVariables(job);
  const needed = await fetchInputs(job);
  const keep = async (): Promise<void> => {
    phases.enter('upload');
    const { junit } = job.folders;
    if (junitFolder) await copyMasked(job, junit, await junitFiles(junit), junitFolder);
    observed.artifacts = await saveArtifacts(job);
  };
  try {
    await runSteps(job, phases, needed, secrets, observed);
    phases.enter('upload');
    const result = await saveResultFile(job, secrets);
    if (job.task.kind === 'wheel') observed.outputs.wheels = await saveWheels(job, needed);
    if (job.task.kind === 'fixture')
      observed.outputs.fixture = await saveTree(job.work, job.folders.output, job.scratch);
    observed.outputs.result = result;
  } catch (error) {
    const failure = await blameFullDisk(job, error);
    await keep().catch((error) => job.log.line(`Could not save the artifacts: ${messageOf(error)}`));
    observed.cacheDirs = await saveCacheDirs(job);
    throw failure;
  }
  await keep();
  observed.cacheDirs = await saveCacheDirs(job);
}

async function runSteps(
  job: JobContext,
  phases: Phases,
  needed: readonly NeededWheel[],
  secrets: Variables,
  observed: Observed,
): Promise<void> {
  const { image, setup } = job.task.settings;
  phases.enter('environment');
  const environment = await (image ? ContainerEnvironment.open(job, image) : HostEnvironment.open(job));
  const steps = new Steps(job, environment, needed, secrets, observed);
  try {
    await steps.start();
    if (setup !== undefined) {
      phases.enter('setup');
      await steps.setUp(setup);
    }
    phases.enter('install');
    await steps.install();
    phases.enter('guards');
    await steps.guardBefore();
    phases.enter('command');
    const status = await steps.runCommand();
    phases.enter('guards');
    await steps.guardAfter(status);
  } finally {
    phases.enter('cleanup');
    await environment.close();
  }
}

/** A step that ran out of space failed through no fault of its own. pip frees its files as it fails, but says why. */
async function blameFullDisk({ scratch, log }: JobContext, error: unknown): Promise<unknown> {
  if (!(error instanceof JobFailure) || ['timeout', 'stopped'].includes(error.code)) return error;
  const { bavail, bsize } = await statfs(scratch);
  const saidSo = ['setup', 'install', 'command'].includes(error.code) && /No space left on device/.test(log.tail());
  const full = saidSo || bavail * bsize < NEARLY_FULL_BYTES;
  return full ? new JobFailure('infrastructure', `${FULL_DISK} (In ${scratch}: ${error.message})`) : error;
}
