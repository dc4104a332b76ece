import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { holdsCodeToCompile } from '../../records/task';
import { normalizeProject } from '../../wheels/names';
import { JobFailure } from '../context';
import type { Environment, Interact, Variables } from '../environments/environment';
import { Guards } from '../guards/guards';
import { toolAdvice } from '../guards/loads';
import { guardSpeed } from '../guards/speed';
import type { Locker } from '../lock/locker';
import type { Pinning } from '../lock/pinning';
import { withKeptBytecode } from './bytecode';
import type { JobContext, Observed } from './job';
import { chooseWheels, type NeededWheel } from './needed-wheels';
import { forPython, Python, requirePip } from './python';
import { Rounds, selectTests, withArgs } from './selection';
import { jobVariables, stageTraining } from './variables';

/** What a job does inside its environment. Each method is one phase, and they run in the order written. */
export class Procedure {
  /** Known once `install` has run. */
  python?: Python;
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
    const pip = /\bpip[\d.]* +install\b/.test(script) && (await (await Python.find(job, environment))?.placePip());
    if (pip) await environment.set(new Map([['GPU_WHEELS_PIP', pip]]));
    const status = await this.locker.during('setup', () => environment.runSetup(script, [...this.secrets.keys()]));
    if (pip) await environment.set(new Map([['GPU_WHEELS_PIP', '']]));
    if (status !== 0) throw new JobFailure('setup', `"setup" ${ending(status)}`);
  }

  async install(): Promise<void> {
    const { job, environment, needed } = this;
    const check = async (phase: string): Promise<void> => {
      if (this.guards.holdsImageFramework) await this.guards.framework.check(this.python, phase);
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
    const command = job.task.settings.command && withArgs(job.task.settings.command, job.task);
    const run = async (): Promise<number> => {
      if (command === undefined) return buildWheel(job, environment, await this.pip('build a wheel'), this.installed);
      job.log.line(shown(command));
      return withKeptBytecode(job, () => this.rounds.first(() => environment.runCommand(command, this.args)));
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
  [132, 'compiled code used an instruction that this processor lacks'],
  [137, 'it was killed, perhaps for want of memory'],
  [139, 'a segmentation fault'],
]);

function ending(status: number): string {
  const cause = LIKELY_CAUSES.get(status);
  return `exited with status ${status}${cause ? ` (${cause})` : ''}.`;
}

/** What a wheel job does when it has no `command`: a PEP 517 build into `$OUTPUT_DIR`. Gives pip's status. */
async function buildWheel(
  { task, folders }: JobContext,
  environment: Environment,
  python: Python,
  needed: readonly NeededWheel[],
): Promise<number> {
  if (!['pyproject.toml', 'setup.py'].some((file) => existsSync(join(folders.working, file)))) {
    const { subdirectory } = task.settings;
    const where = subdirectory === undefined ? 'at the top' : `in the folder ${subdirectory}`;
    const advice = 'Set "subdirectory" to the folder of the project.';
    throw new JobFailure('no-wheel', `There is no pyproject.toml or setup.py ${where} of the source. ${advice}`);
  }
  const { isolation, image, project } = task.settings;
  // Without isolation pip installs nothing, so a constraint could do nothing but reject the version being built.
  if (!isolation) await environment.set(new Map([['PIP_CONSTRAINT', '']]));
  else if (image && project) await python.unpin([normalizeProject(project)]);
  if (isolation && needed.length > 0) {
    // Holds pip to the needed wheels, since the index may offer the same version or a newer one. Only a recent pip takes a file
    // as a constraint.
    const constraint = ({ project, version, path }: NeededWheel): string =>
      python.pip >= 22 ? `${project} @ ${pathToFileURL(environment.inside(path))}` : `${project}==${version}`;
    const file = pathToFileURL(await environment.place('constraints.txt', needed.map(constraint).join('\n'))).href;
    for (const name of ['PIP_CONSTRAINT', 'PIP_BUILD_CONSTRAINT']) await environment.prepend(name, file, ' ');
  }
  const flags = [
    ...(isolation ? [] : ['--no-build-isolation']),
    ...(isolation && python.pip >= 19 ? ['--use-pep517'] : []),
    // Without --verbose, a build that takes an hour shows nothing until it ends.
    ...(python.pip >= 22 ? ['--verbose'] : []),
  ];
  return python.runPip(['wheel', '--no-deps', ...flags, '--wheel-dir', environment.inside(folders.output), '.'], {
    isPure: isolation && !holdsCodeToCompile(task),
  });
}

/** The same build as a line for a person to run. */
function buildCommand({ task }: JobContext): string {
  return `python -m pip wheel --no-deps${task.settings.isolation ? '' : ' --no-build-isolation'} --wheel-dir "$OUTPUT_DIR" .`;
}

/** What to add to the reason of a failed build, where its log shows a cause that lies with the pipeline file. */
function buildAdvice({ folders, log }: JobContext): string {
  const askedGit = /SCM_PRETEND_VERSION|unable to detect version|not a git repository|version control system/i;
  if (!askedGit.test(log.tail()) || existsSync(join(folders.checkout, '.git'))) return '';
  return ' It seems to ask git for its version, but the source has no .git folder. Only a "url" source without "paths" has one. In a local run, you can write "url: ." for the current repository.';
}

/** A job imports a fraction of what it installs, so compiling on import is cheaper than compiling it all. */
const INSTALL = ['install', '--no-compile'];

async function installRequirements({ task }: JobContext, python: Python, pinning?: Pinning): Promise<void> {
  const install = task.settings.install.map((requirement) => pinning?.pinned(requirement) ?? requirement);
  if ((await python.runPip([...INSTALL, ...install])) !== 0) {
    throw new JobFailure('install', `pip could not install ${install.join(', ')}. The log has its reason.`);
  }
}

/** Installs, by path, the needed wheels that fit the interpreter, and gives those. */
async function installWheels(
  { task, log }: JobContext,
  environment: Environment,
  python: Python,
  needed: readonly NeededWheel[],
): Promise<NeededWheel[]> {
  const { tags, projects } = await python.ask('survey');
  const wheels = chooseWheels(needed, { tags, version: python.version });
  const pathOf = (wheel: NeededWheel): string => environment.inside(wheel.path);
  const pip = async (...args: string[]): Promise<boolean> => (await python.runPip([...INSTALL, ...args])) === 0;

  // pip would keep an installed copy of the same version. --force-reinstall replaces it, and --no-deps keeps pip from
  // reinstalling the framework too.
  const present = new Set(projects.map(normalizeProject));
  const replacing = wheels.filter(({ project }) => present.has(project)).map(pathOf);
  if (task.settings.image) await python.unpin(wheels.map(({ project }) => project));
  const replaced =
    replacing.length === 0 ||
    (await pip('--no-deps', '--force-reinstall', ...replacing)) ||
    // pip cannot uninstall what apt or distutils installed.
    (await pip('--no-deps', '--ignore-installed', ...replacing));

  const extras = task.settings.extras.length > 0 ? `[${task.settings.extras.join()}]` : '';
  if (!replaced || !(await pip(...wheels.map((wheel) => pathOf(wheel) + extras)))) {
    const names = wheels.map(({ filename }) => filename).join(', ');
    throw new JobFailure('install', `pip could not install ${names} and what it requires. The log has its reason.`);
  }
  // In a new environment, no earlier copy can have left a file behind.
  if (!task.settings.image && task.settings.setup === undefined && replacing.length === 0) return wheels;
  for (const path of await python.ask('tidy', { wheels: forPython(wheels) })) {
    log.line(`Removed ${path}, which an earlier copy of the package left behind`);
  }
  return wheels;
}
