import { pathToFileURL } from 'node:url';
import type { Environment, Interact, Variables } from '../environments/environment';
import { JobFailure } from '../failure';
import { toolAdvice } from '../guards/copies';
import { Guards } from '../guards/guards';
import type { Locker } from '../lock/locker';
import { Rounds } from '../lock/rounds';
import { selectTests } from '../lock/select-tests';
import { guardSpeed } from '../speed/guard-speed';
import { buildAdvice, buildCommand, buildWheel } from './build';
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
  private readonly guards: Guards;
  private readonly rounds: Rounds;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    private readonly needed: readonly NeededWheel[],
    private readonly secrets: Variables,
    private readonly observed: Observed,
    private readonly locker: Locker,
  ) {
    this.guards = new Guards(job, environment, needed, observed);
    this.rounds = new Rounds(job, environment);
  }

  async start(): Promise<void> {
    const { job, environment, observed } = this;
    const { settings, gpu } = job.task;
    await environment.start();
    await environment.set(new Map([...jobVariables(job, environment), ...Object.entries(settings.env)]));
    if (gpu) await this.guards.findGpus();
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
    if (this.guards.holdsImageFramework)
      await this.guards.framework.check(await Python.find(job, environment), 'starting');
    job.log.line(shown(script));
    const status = await this.locker.during('setup', () => environment.runSetup(script, [...this.secrets.keys()]));
    if (status !== 0) throw new JobFailure('setup', `"setup" ${ending(status)}`);
  }

  async install(): Promise<void> {
    const { job, environment, needed } = this;
    const check = async (step: string): Promise<void> => {
      if (this.guards.holdsImageFramework) await this.guards.framework.check(this.python, step);
    };
    this.python = await Python.find(job, environment);
    await check('"setup"');
    if (job.task.settings.install.length > 0) {
      await this.locker.during('install', async () =>
        installRequirements(job, await this.pip('install packages'), this.locker.pinning),
      );
      await check('"install"');
    }
    if (needed.length > 0) {
      this.installed = await this.locker.during('wheels', async () =>
        installWheels(job, environment, await this.pip('install its wheels'), needed),
      );
      this.observed.outputs.installed = this.installed.map(({ sha256 }) => sha256);
      await this.guards.framework.check(this.python, 'installing the wheels');
    }
    this.guards.framework.requirePresent();
  }

  async guardBefore(): Promise<void> {
    await this.guards.before(this.python, this.installed);
    await selectTests(this.job, this.environment);
  }

  /** Gives the command's status. */
  runCommand(): Promise<number> {
    const { job, environment } = this;
    const { command } = job.task.settings;
    const run = async (): Promise<number> => {
      if (command === undefined) return buildWheel(job, environment, await this.pip('build a wheel'), this.installed);
      job.log.line(shown(command));
      return this.rounds.first(() => environment.runCommand(command, this.args));
    };
    return this.locker.during('command', () => this.guards.during(run));
  }

  /** In place of the command: hands a shell to `interact`, in which `job-command` runs the command. */
  openShell(interact: Interact): Promise<void> {
    const { command = buildCommand(this.job) } = this.job.task.settings;
    return this.locker.during('command', async () => {
      this.job.log.line(`"job-command" runs the job's command, and "exit" ends the job:\n${shown(command)}`);
      await interact(await this.environment.shellLaunch(command, this.args, this.secrets));
    });
  }

  /** The same error, with its cause if the guards know one. */
  explain(error: unknown): unknown {
    return this.guards.explain(error);
  }

  async guardAfter(status: number): Promise<void> {
    try {
      await this.judge(status);
    } finally {
      await this.rounds.repeat((command) => this.guards.passesAgain(command), this.observed);
    }
  }

  private async judge(status: number): Promise<void> {
    const { job, observed } = this;
    const { kind, settings } = job.task;
    await this.guards.after(this.python, status);
    if (status === 0) return kind === 'test' ? guardSpeed(job, observed) : undefined;
    const subject = settings.command === undefined ? 'The build' : 'The command';
    const advice = kind === 'wheel' ? buildAdvice(job) : testAdvice(settings.command ?? '', observed);
    throw new JobFailure('command', `${subject} ${ending(status)}${advice}`);
  }

  private async pip(purpose: string): Promise<Python> {
    this.python = await requirePip(this.job, this.environment, this.python, purpose);
    return this.python;
  }
}

/**
 * A tool such as tox builds the project again, and fails with a confusing error because the wheel's packages have been
 * removed from the source. This advice says how to give it the wheel.
 */
function testAdvice(command: string, { wheelUse }: Observed): string {
  const advice = wheelUse?.every(({ imported }) => !imported) && toolAdvice(command);
  return advice ? ` It never imported the wheel. ${advice}` : '';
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
