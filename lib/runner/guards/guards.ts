import { existsSync } from 'node:fs';
import type { JobSettings } from '../../config/job-keys';
import { type EvidenceFault, isEvidenceFault } from '../../config/warning-codes';
import type { Tests } from '../../records/result';
import { addTests, tooFewTests } from '../../records/tests';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import { accept, allows, type Caution, type JobContext, type Observed, warn } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import { recordSelection } from '../job/selection';
import { oldDriver } from '../nvidia-driver';
import { FrameworkGuard } from './framework';
import {
  type Devices,
  judgeGpuUse,
  kernelRefusals,
  type NamedGpu,
  requireGpu,
  requireNotHidden,
  requireUsableGpu,
  requireVisible,
  sampleDuring,
} from './gpu';
import { addJunit, junitStamps } from './junit';
import { nothingRemoved, type Removed, removeShadows } from './shadows';
import { hiddenFailures, requirePassedTests, Tally, testCautions } from './tests';
import { judgeWheelUse } from './wheel-use';
import {
  type Moment,
  requireFromWheel,
  requireImportable,
  requireIntact,
  requireNamesake,
  requireNoClash,
  type Sighting,
  sightWheels,
} from './wheels';
import { checkoutsOf, hearWitness, startWitness, type Testimony, type Watch, writeWitness } from './witness';

const OF_AN_OLD_DRIVER: readonly JobFailure['code'][] = [
  'gpu-unusable',
  'command',
  'extension-not-loaded',
  'tests-failed',
  'no-tests',
  'hidden-failure',
  'gpu-unused',
];

/** Collects the evidence of one job and judges it. A guard that is not satisfied throws the job's failure. */
export class Guards {
  readonly framework: FrameworkGuard;
  private readonly startedAt = new Date();
  private installed: readonly NeededWheel[] = [];
  private devices?: Devices;
  /** The indexes in `devices` of the GPUs that CUDA lets the job see. */
  private visible: readonly number[] = [];
  private watch?: Watch;
  /** The faults that nothing allows. They wait until the end, since a failed test or command keeps its own code. */
  private readonly faults: { code: EvidenceFault; message: string }[] = [];
  /** The JUnit files that existed before the command ran. They are not counted, since they did not test the wheels. */
  private earlierJunit?: ReadonlySet<string>;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    private readonly needed: readonly NeededWheel[],
    private readonly observed: Observed,
  ) {
    this.framework = new FrameworkGuard(job.task.settings.framework, job.log);
  }

  /** False if the framework is itself a wheel under test, which is meant to replace the image's. */
  get holdsImageFramework(): boolean {
    const { framework } = this.job.task.settings;
    return framework !== undefined && !this.needed.some(({ roots }) => roots.includes(framework));
  }

  /** Runs first in a GPU job, so that a job without a suitable GPU fails within seconds. */
  async findGpus(): Promise<void> {
    this.devices = await requireGpu(this.job, this.environment);
    this.observed.gpu = this.devices.gpu;
    await this.checkGpus(this.devices, this.needed);
  }

  async before(python: Python | undefined, installed: readonly NeededWheel[]): Promise<void> {
    this.installed = installed;
    const { job, environment, tested, devices } = this;
    const removed = await this.clearSources();
    // The GPUs are checked again, since `setup` may have exported variables, and the wheels have now been chosen.
    if (devices) {
      await this.checkGpus(devices, tested);
      // What would have been refused, had neither this job nor a wheel's job allowed it.
      const strict = tested.map((wheel) => ({ ...wheel, audit: { ...wheel.audit, allowed: undefined } }));
      const allowed = kernelRefusals(this.visibleGpus(devices), strict);
      for (const message of allowed) accept(job, this.observed, 'unsupported-gpu', message);
    }
    if (python && devices) await requireUsableGpu(job, environment, python, devices.gpu);
    if (python) await requireNoClash(environment, python, tested);
    const seen = await this.sight(python, 'before');
    const sites = seen ? requireIntact(installed, seen) : [];
    if (python && seen && tested.length > 0) {
      requireFromWheel(tested, seen);
      await requireNamesake(python, tested);
      await requireImportable(python, tested, devices !== undefined);
    }
    this.earlierJunit = await junitStamps(job.folders.junit);
    const framework = this.holdsImageFramework ? job.task.settings.framework : undefined;
    this.watch = { wheels: tested, sites, checkouts: checkoutsOf(job, environment), removed, framework };
    await startWitness(job, environment, this.watch);
  }

  during(command: () => Promise<number>): Promise<number> {
    if (!this.devices) return command();
    const uuids = this.devices.uuids.filter((_, place) => this.visible.includes(place));
    return sampleDuring(this.job, uuids, command, (use) => {
      this.observed.gpuUse = use;
    });
  }

  /**
   * The wheels are checked before the test results, because running the wrong code would explain a failed test and make
   * a passed one worthless. If `status` is not 0 and no guard finds a cause, the caller reports the failure.
   */
  async after(python: Python | undefined, status: number): Promise<void> {
    const { job, environment, framework, devices, watch, observed } = this;
    const { kind, settings } = job.task;
    const judgesTests = kind === 'test' && settings.results === 'junit';
    await environment.reclaimFiles();
    const testimony = await hearWitness(job.folders.helpers);
    observed.tests = await this.countTests(testimony, judgesTests && status === 0);
    const seen = await this.sight(python, 'after');
    if (seen) requireIntact(this.installed, seen);
    if (python && seen && watch && this.tested.length > 0) {
      const hearing = { job, environment, python, framework, watch, seen, testimony, startedAt: this.startedAt };
      this.settle(await judgeWheelUse(hearing, observed));
      // This also covers a Python that was started with -S, in which the witness does not run.
      requireFromWheel(this.tested, seen);
    }
    await framework.check(python, 'the command');
    for (const { path, ...copy } of testimony.frameworks) framework.checkCopy(path, copy);
    if (devices && !observed.gpuUse?.used) requireNotHidden(devices, testimony.devices);
    if (testimony.groups.length > 0) observed.groups = testimony.groups;
    if (status === 0) await recordSelection(job, testimony, observed);
    if (judgesTests) requirePassedTests(observed.tests, status, testimony.sessions, observed.share !== undefined);
    if (status !== 0) return;
    // Under --cpu a GPU job's tests are expected to skip, and the run does not count as tested.
    const { minPassed, maxSkipped }: Partial<JobSettings> = devices || !job.task.machine.gpus ? settings : {};
    const gpuCautions = devices ? judgeGpuUse(job, observed) : [];
    // One shard may have no test that passes, or none that needs the GPU. Next judges them all together.
    const isIdle = observed.share && gpuCautions.some(({ code }) => code === 'gpu-unused' && !this.allows(code));
    if (observed.share) observed.share = { ...observed.share, somePassed: judgesTests, minPassed, maxSkipped, isIdle };
    const tooFew = !observed.share && tooFewTests(observed.tests ?? addTests([]), { minPassed, maxSkipped });
    if (tooFew) throw new JobFailure('no-tests', tooFew);
    if (kind === 'test') this.settle(hiddenFailures(observed.tests, testimony));
    if (!isIdle) this.settle(gpuCautions);
    this.requireNoFault();
    if (kind !== 'test') return;
    const notes = testCautions(
      observed.share ? undefined : observed.tests,
      testimony.sessions,
      settings,
      devices !== undefined,
    );
    const cause = oldDriver(observed.gpu, this.tested);
    const explained = ({ code, message }: Caution): Caution => ({
      code,
      message: cause && code === 'mostly-skipped' ? `${cause} ${message}` : message,
    });
    this.settle(notes.map(explained));
  }

  /** Runs the command once more, and gives whether it ended well and no test failed. No other evidence is judged. */
  async passesAgain(command: () => Promise<number>): Promise<boolean> {
    const { job, environment, watch } = this;
    this.earlierJunit = await junitStamps(job.folders.junit);
    if (watch) await writeWitness(job.folders.helpers, watch, job.task.kind, environment.inside(job.folders.junit));
    const status = await command();
    await environment.reclaimFiles();
    const tests = await this.countTests(await hearWitness(job.folders.helpers), false);
    return status === 0 && !tests?.failed;
  }

  /** Adds to a failure what may have caused it: a driver that is too old for a wheel, or a fault in the evidence. */
  explain(error: unknown): unknown {
    if (!(error instanceof JobFailure)) return error;
    const cause = OF_AN_OLD_DRIVER.includes(error.code) && oldDriver(this.observed.gpu, this.tested);
    const sentences = [cause, error.message, ...this.faults.map(({ message }) => message)].filter(Boolean);
    return sentences.length > 1 ? new JobFailure(error.code, sentences.join(' ')) : error;
  }

  private requireNoFault(): void {
    const faults = this.faults.splice(0);
    if (!faults[0]) return;
    const codes = [...new Set(faults.map(({ code }) => code))].join(', ');
    const messages = faults.map(({ message }) => message).join(' ');
    throw new JobFailure(faults[0].code, `${messages} To accept this, write allow: [${codes}].`);
  }

  /** The wheels whose modules must not come from anywhere else. A build or a fixture may well import its own source. */
  private get tested(): readonly NeededWheel[] {
    return this.job.task.kind === 'test' ? this.installed : [];
  }

  private async sight(python: Python | undefined, moment: Moment): Promise<Sighting | undefined> {
    return python && this.installed.length > 0 ? sightWheels(python, this.installed, this.tested, moment) : undefined;
  }

  private async checkGpus(devices: Devices, wheels: readonly NeededWheel[]): Promise<void> {
    const { job, environment } = this;
    this.visible = await requireVisible(job, environment, devices);
    this.observed.gpu = { ...devices.gpu, capability: this.visibleGpus(devices)[0]?.capability || undefined };
    if (job.task.kind !== 'test') return;
    const [refusal] = kernelRefusals(this.visibleGpus(devices), wheels, job.task.settings.allow);
    if (refusal) throw new JobFailure('unsupported-gpu', refusal);
  }

  private visibleGpus({ named }: Devices): NamedGpu[] {
    return this.visible.flatMap((place) => named[place] ?? []);
  }

  private async clearSources(): Promise<Removed> {
    const { job, environment, tested } = this;
    const { source: folderOf, working } = job.folders;
    const sources = tested.length > 0 ? Object.keys(job.task.sources).map(folderOf).filter(existsSync) : [];
    if (sources.length > 0) await environment.reclaimFiles();
    const removed = nothingRemoved();
    for (const source of sources) {
      removeShadows(source, tested, job.log, removed, working.startsWith(`${source}/`) ? working : source);
    }
    return {
      ...removed,
      forwarded: removed.forwarded.map(([name, folder]) => [name, environment.inside(folder)]),
      tests: removed.tests.map(([path, ...holds]) => [environment.inside(path), ...holds]),
    };
  }

  /** Undefined if no test runner reported. A JUnit file that cannot be read fails the job only if `strict`. */
  private async countTests({ sessions }: Testimony, strict: boolean): Promise<Tests | undefined> {
    const { folders, log } = this.job;
    const tally = new Tally();
    for (const session of sessions) tally.addSession(session);
    const hasFiles = await addJunit(folders.junit, tally, this.earlierJunit).catch((error) => {
      if (strict) throw error;
      return false;
    });
    const hasReports = hasFiles || sessions.some(({ started, summary }) => started && summary);
    return hasReports ? tally.total((text) => log.secrets.redact(text)) : undefined;
  }

  private allows(code: Caution['code']): boolean {
    return allows(this.job, code) || (code === 'gpu-unused' && this.job.task.settings.requireGpuUse === false);
  }

  /** A fault will fail the job, and anything else is a warning. `allow` accepts the one and silences the other. */
  private settle(cautions: readonly Caution[]): void {
    const { job, observed } = this;
    for (const { code, message } of cautions) {
      const isAllowed = this.allows(code);
      if (!isEvidenceFault(code)) {
        if (!isAllowed) warn(job, observed, code, message);
      } else if (isAllowed) accept(job, observed, code, message);
      else this.faults.push({ code, message });
    }
  }
}
