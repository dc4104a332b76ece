import { statfsSync } from 'node:fs';
import { messageOf } from '../../base/errors';
import type { Compiled } from '../../records/result';
import { saveTree } from '../archive';
import { CompilerCache } from '../compiler-cache/compiler-cache';
import { FULL_DISK, JobFailure, Phases } from '../context';
import { openEnvironment } from '../environments/container';
import type { Environment, Interact, Variables } from '../environments/environment';
import { junitFiles } from '../guards/junit';
import { lastWhereabouts } from '../guards/witness';
import { Locker } from '../lock/locker';
import { type CompiledWheel, collectWheels, fetchCompiled, saveCompiled } from '../wheel-job/compiled';
import { finishWheels } from '../wheel-job/finish';
import { repairWheels } from '../wheel-job/repair';
import { finishSdist } from '../wheel-job/sdist';
import { saveCacheDirs } from './cache-dirs';
import { nativeFlagOf, watchCompilers } from './compilers';
import { fetchInputs, fetchNeededWheels } from './inputs';
import type { JobContext, Observed } from './job';
import { refuseSecretsInFixture } from './leaks';
import type { NeededWheel } from './needed-wheels';
import { copyMasked, saveArtifacts, saveResultFile, warnOfByproducts } from './outputs';
import { Procedure } from './procedure';
import { requirePip } from './python';
import { SourceWatch } from './source-watch';
import { secretVariables } from './variables';

/** Does one wheel, fixture or test job. It throws why the job failed; `observed` holds what is known either way. */
export async function runJob(
  given: JobContext,
  phases: Phases,
  observed: Observed,
  junitFolder?: string,
): Promise<void> {
  const job = { ...given, sourceWatch: given.task.args ? undefined : new SourceWatch(given) };
  const { compiled } = job.task;
  const disk = new DiskWatch(job);
  phases.enter('fetch');
  try {
    await (compiled ? finishCompiled(job, phases, observed, compiled) : runWhole(job, phases, observed, junitFolder));
  } catch (error) {
    const cutShort = error instanceof JobFailure && error.code !== 'stopped' && (await lastWhereabouts(job));
    throw disk.blame(cutShort ? new JobFailure(error.code, error.message + cutShort) : error);
  } finally {
    disk.stop();
    job.sourceWatch?.stop();
  }
}

/** A wheel job whose wheels an earlier run has compiled, perhaps for another channel. */
async function finishCompiled(job: JobContext, phases: Phases, observed: Observed, compiled: Compiled): Promise<void> {
  job.log.line(`Reusing ${compiled.wheels.map(({ filename }) => filename).join(', ')}, which an earlier run compiled`);
  const [wheels, needed] = [await fetchCompiled(job, compiled), await fetchNeededWheels(job)];
  observed.lock = compiled.lock;
  await job.sourceWatch?.continueFrom(compiled.opened);
  await finishWheels(job, phases, observed, { compiled, wheels, needed });
  await addSdist(job, phases, observed, compiled);
  observed.outputs.result = compiled.result;
  observed.opened = await job.sourceWatch?.save();
}

async function runWhole(job: JobContext, phases: Phases, observed: Observed, junitFolder?: string): Promise<void> {
  const { kind } = job.task;
  const secrets = await secretVariables(job);
  const needed = await fetchInputs(job);
  const keep = async (): Promise<void> => {
    phases.enter('upload');
    const { junit } = job.folders;
    if (junitFolder) await copyMasked(job, junit, await junitFiles(junit), junitFolder);
    observed.artifacts = await saveArtifacts(job);
  };
  const order = job.task.settings.compilerCache === false ? undefined : job.task.compilerCache;
  const cache = order && new CompilerCache(job, order);
  let keepsCaches = true;
  try {
    const wheels = await runProcedure(job, phases, { needed, secrets, cache }, observed);
    phases.enter('upload');
    observed.compilerUse = await cache?.save(true);
    const result = await saveResultFile(job, secrets);
    if (kind === 'wheel') {
      const nativeFlag = await nativeFlagOf(job);
      // A compiler cache would hide the flag from the next attempt.
      keepsCaches = !nativeFlag || job.task.settings.allow?.includes('native-cpu') === true;
      const compiled = { ...(await saveCompiled(job, wheels)), nativeFlag, result, lock: observed.lock };
      await finishWheels(job, phases, observed, { compiled, wheels, needed });
      await addSdist(job, phases, observed, compiled);
    }
    if (kind === 'fixture') {
      await refuseSecretsInFixture(job);
      observed.outputs.fixture = await saveTree(job.port, job.folders.output, job.scratch);
    }
    observed.outputs.result = result;
  } catch (error) {
    // First, since a spot machine that is taken back has two minutes left.
    observed.compilerUse ??= await cache?.save(false);
    await keep().catch((error) => job.log.line(`Could not save the artifacts: ${messageOf(error)}`));
    if (keepsCaches) observed.cacheDirs = await saveCacheDirs(job);
    throw error;
  }
  await keep();
  observed.opened = await job.sourceWatch?.save();
  observed.cacheDirs = await saveCacheDirs(job);
}

async function addSdist(job: JobContext, phases: Phases, observed: Observed, compiled: Compiled): Promise<void> {
  if (!job.task.settings.sdist) return;
  phases.enter('sdist');
  const sdist = await finishSdist(job, observed, compiled, async (aside, work) => {
    // The phases and the lock that count are those of the wheels.
    const [own, unkept] = [new Phases(), { outputs: { wheels: [], installed: [] } }];
    const given = { secrets: await secretVariables(aside), needed: await fetchInputs(aside) };
    await inEnvironment(aside, own, unkept, given, async (procedure, environment) => {
      await goUpToCommand(aside, own, procedure);
      await work(environment, await requirePip(aside, environment, procedure.python, 'build an sdist'));
    });
  });
  observed.outputs.wheels.push(sdist);
}

/** Does all that needs the job's environment. For a wheel job, gives the wheels that it compiled. */
function runProcedure(
  job: JobContext,
  phases: Phases,
  { needed, secrets, cache }: { needed: readonly NeededWheel[]; secrets: Variables; cache?: CompilerCache },
  observed: Observed,
): Promise<CompiledWheel[]> {
  return inEnvironment(job, phases, observed, { needed, secrets }, async (procedure, environment) => {
    await goUpToCommand(job, phases, procedure);
    await watchCompilers(job, environment);
    await cache?.attach(environment, procedure.python);
    phases.enter('command');
    const status = await procedure.runCommand();
    await cache?.flush();
    phases.enter('guards');
    await procedure.guardAfter(status);
    if (job.task.kind !== 'wheel') return [];
    const wheels = await collectWheels(job);
    warnOfByproducts(job, observed);
    return repairWheels(job, environment, phases, wheels, needed);
  });
}

/** Goes as far as the command, or as far as the job can, and gives a person a shell there. It keeps no output. */
export async function runShell(job: JobContext, phases: Phases, observed: Observed, interact: Interact): Promise<void> {
  const secrets = await secretVariables(job);
  const needed = await fetchInputs(job);
  await inEnvironment(job, phases, observed, { needed, secrets }, async (procedure) => {
    await goUpToCommand(job, phases, procedure).catch((error: unknown) => {
      if (!(error instanceof JobFailure) || ['infrastructure', 'stopped'].includes(error.code)) throw error;
      job.log.line(
        `The job failed before its command, so the shell opens at the point where it failed. ${error.message}`,
      );
    });
    await procedure.openShell(interact);
  });
}

async function goUpToCommand({ task }: JobContext, phases: Phases, procedure: Procedure): Promise<void> {
  const { setup } = task.settings;
  if (setup !== undefined) {
    phases.enter('setup');
    await procedure.setUp(setup);
  }
  phases.enter('install');
  await procedure.install();
  phases.enter('guards');
  await procedure.guardBefore();
}

/** Starts the job's environment for `work`. However that ends, the environment is closed and the lock is stored. */
async function inEnvironment<T>(
  job: JobContext,
  phases: Phases,
  observed: Observed,
  { needed, secrets }: { needed: readonly NeededWheel[]; secrets: Variables },
  work: (procedure: Procedure, environment: Environment) => Promise<T>,
): Promise<T> {
  phases.enter('environment');
  const environment = await openEnvironment(job);
  const locker = new Locker(job, environment);
  const procedure = new Procedure(job, environment, needed, secrets, observed, locker);
  try {
    await procedure.start();
    await job.sourceWatch?.begin((canary) => environment.run(['/bin/sh', '-c', ': <"$0"', environment.inside(canary)]));
    return await work(procedure, environment);
  } catch (error) {
    throw procedure.explain((await locker.pinning?.explain(error)) ?? error);
  } finally {
    phases.enter('cleanup');
    await environment.close();
    await locker.save(observed).catch((error) => job.log.line(`Could not save the lock: ${messageOf(error)}`));
  }
}

const FULL_BYTES = 1 << 20;
const LOOK_EVERY_MS = 200;
/** About what a fast disk can take between two looks. */
const NEARLY_FULL_BYTES = 256 << 20;

/**
 * Watches the free space, to tell whether a failed job really ran out of it. A single check afterwards would not do,
 * because pip deletes its files as it fails.
 */
class DiskWatch {
  private lowest = Number.POSITIVE_INFINITY;
  private readonly timer = setInterval(() => this.look(), LOOK_EVERY_MS).unref();

  constructor(private readonly job: JobContext) {}

  stop(): void {
    clearInterval(this.timer);
  }

  /** Turns the job's failure into an infrastructure failure if the disk was full. */
  blame(error: unknown): unknown {
    if (!(error instanceof JobFailure) || ['timeout', 'stopped'].includes(error.code)) return error;
    const { scratch, log } = this.job;
    const full = this.look() < FULL_BYTES || (this.lowest < NEARLY_FULL_BYTES && /No space left/.test(log.tail()));
    return full ? new JobFailure('infrastructure', `${FULL_DISK} (In ${scratch}: ${error.message})`) : error;
  }

  /** Gives the free bytes, or 0 if the disk has no inodes left. */
  private look(): number {
    try {
      const { bavail, bsize, files, ffree } = statfsSync(this.job.scratch);
      const free = files > 0 && ffree === 0 ? 0 : bavail * bsize;
      this.lowest = Math.min(this.lowest, free);
      return free;
    } catch {
      // The job removed its own folder.
      return Number.POSITIVE_INFINITY;
    }
  }
}
