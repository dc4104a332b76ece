import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Environment, Variables } from '../environments/environment';
import { JobFailure } from '../failure';
import { FrameworkGuard } from '../guards/framework';
import { requireGpu, requireUsableGpu } from '../guards/gpu';
import { requirePassedTests, sumJunit } from '../guards/junit';
import { enlistPytest, requireNoForeignImport } from '../guards/pytest';
import { removeShadows } from '../guards/shadows';
import { requireFromWheel, requireImportable, requireIntact, requireNamesake } from '../guards/wheels';
import { buildAdvice, buildWheel } from './build';
import { installRequirements, installWheels } from './install';
import type { JobContext, Observed } from './job';
import type { NeededWheel } from './needed-wheels';
import { Python, requirePip } from './python';
import { stageTraining } from './training';
import { jobVariables } from './variables';

/** What a job does inside its environment. Each method is one phase, and they run in the order written. */
export class Steps {
  private python?: Python;
  private installed: readonly NeededWheel[] = [];
  private args: readonly string[] = [];
  private readonly framework: FrameworkGuard;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    private readonly needed: readonly NeededWheel[],
    private readonly secrets: Variables,
    private readonly observed: Observed,
  ) {
    this.framework = new FrameworkGuard(job.task.settings.framework, job.log);
  }

  async start(): Promise<void> {
    const { job, environment, observed } = this;
    const { settings, gpu } = job.task;
    await environment.start();
    await environment.set(new Map([...jobVariables(job, environment), ...Object.entries(settings.env)]));
    if (gpu) observed.gpu = await requireGpu(job, environment);
    const training = await stageTraining(job, environment, observed.gpu?.count ?? 0);
    this.args = training.args;
    await environment.set(new Map([...Object.entries({ ...training.env, ...settings.env }), ...this.secrets]));
    await environment.providePython(settings.python);
    if (this.needed.length > 0) {
      await environment.prepend('PIP_FIND_LINKS', pathToFileURL(environment.inside(job.folders.wheels)).href, ' ');
    }
  }

  async setUp(script: string): Promise<void> {
    const { job, environment } = this;
    if (this.guardsImageFramework) await this.framework.check(await Python.find(job, environment), 'starting');
    job.log.line(shown(script));
    const status = await environment.runSetup(script, [...this.secrets.keys()]);
    if (status !== 0) throw new JobFailure('setup', `"setup" ${ending(status)}`);
  }

  async install(): Promise<void> {
    const { job, environment, needed } = this;
    const check = async (step: string): Promise<void> => {
      if (this.guardsImageFramework) await this.framework.check(this.python, step);
    };
    this.python = await Python.find(job, environment);
    await check('"setup"');
    if (job.task.settings.install.length > 0) {
      await installRequirements(job, await this.pip('install packages'));
      await check('"install"');
    }
    if (needed.length > 0) {
      this.installed = await installWheels(job, environment, await this.pip('install its wheels'), needed);
      this.observed.outputs.installed = this.installed.map(({ sha256 }) => sha256);
      await this.framework.check(this.python, 'installing the wheels');
    }
    this.framework.requirePresent();
  }

  async guardBefore(): Promise<void> {
    const { job, environment, python, tested } = this;
    const sources = tested.length > 0 ? Object.keys(job.task.sources).map(job.folders.source).filter(existsSync) : [];
    if (sources.length > 0) await environment.reclaimFiles();
    const forwarded = sources.flatMap((source) => removeShadows(source, tested, job.log));
    await enlistPytest(job, environment, tested, forwarded);
    if (!python) return;
    if (this.observed.gpu) await requireUsableGpu(job, environment, python, this.observed.gpu);
    if (this.installed.length > 0) await requireIntact(python, this.installed, 'before');
    if (tested.length === 0) return;
    await requireFromWheel(python, tested, 'before');
    await requireNamesake(python, tested);
    await requireImportable(python, tested);
  }

  /** Gives the command's status. */
  async runCommand(): Promise<number> {
    const { job, environment } = this;
    const { command } = job.task.settings;
    if (command === undefined) return buildWheel(job, environment, await this.pip('build a wheel'), this.installed);
    job.log.line(shown(command));
    return environment.runCommand(command, this.args);
  }

  /** A broken guard comes first: it would explain a failed test, and it voids a passed one. */
  async guardAfter(status: number): Promise<void> {
    const { job, python, observed } = this;
    const { kind, settings } = job.task;
    const judgesTests = kind === 'test' && settings.results === 'junit';
    await this.environment.reclaimFiles();
    observed.tests = await sumJunit(job.folders.junit, (text) => job.log.secrets.redact(text)).catch((error) => {
      if (judgesTests && status === 0) throw error;
      return undefined;
    });
    if (python && this.installed.length > 0) await requireIntact(python, this.installed, 'after');
    if (python && this.tested.length > 0) await requireFromWheel(python, this.tested, 'after');
    await requireNoForeignImport(job);
    await this.framework.check(python, 'the command');
    if (judgesTests) requirePassedTests(observed.tests, status);
    if (status === 0) return;
    const subject = settings.command === undefined ? 'The build' : 'The command';
    throw new JobFailure('command', `${subject} ${ending(status)}${kind === 'wheel' ? buildAdvice(job) : ''}`);
  }

  /** The wheels whose modules must not come from anywhere else. A build or a fixture may well import its own source. */
  private get tested(): readonly NeededWheel[] {
    return this.job.task.kind === 'test' ? this.installed : [];
  }

  /** False if the framework is itself a wheel under test, which is meant to replace the image's. */
  private get guardsImageFramework(): boolean {
    const { framework } = this.job.task.settings;
    return framework !== undefined && !this.needed.some(({ roots }) => roots.includes(framework));
  }

  private async pip(purpose: string): Promise<Python> {
    this.python = await requirePip(this.job, this.environment, this.python, purpose);
    return this.python;
  }
}

function shown(script: string): string {
  return `$ ${script.trim().replaceAll('\n', '\n> ')}`;
}

const LIKELY_CAUSES = new Map([
  [127, 'a program was not found'],
  [137, 'it was killed, perhaps for want of memory'],
  [139, 'a segmentation fault'],
]);

function ending(status: number): string {
  const cause = LIKELY_CAUSES.get(status);
  return `exited with status ${status}${cause ? ` (${cause})` : ''}.`;
}
