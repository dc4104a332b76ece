import { chmod, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { remembered } from '../../base/collections';
import { shellWord } from '../../base/text';
import { variableValue } from '../../config/formats';
import type { ProgramResult } from '../../system/processes';
import { JobFailure } from '../context';
import type { JobFolders } from '../job/job';
import { handOver } from '../programs';
import type { Shell } from './shell';

export type Variables = ReadonlyMap<string, string>;

/** A program that gives whoever runs it a shell in a job's environment. */
export interface ShellLaunch {
  /** `terminal` says whether the program's input is a terminal. */
  argv(terminal: boolean): readonly [program: string, ...args: string[]];
  readonly env: NodeJS.ProcessEnv;
}

/** Runs the program, and returns when the person has left the shell. */
export type Interact = (launch: ShellLaunch) => Promise<void>;

/** Where a job finds uv, and the folder in which that keeps the machine's packages. */
export interface Installer {
  readonly uv: string;
  readonly cache: string;
  /** The job's virtual environment, if the job runs on the runner's own machine. */
  readonly venv?: string;
  /** The file that lists the spare copies which the job has taken from the cache. Without it, the job takes none. */
  readonly ledger?: string;
}

const SHELL_NAME = /^(?!(?:E?UID|PPID|SHELLOPTS|BASHOPTS|BASH_VERSINFO)$)[A-Za-z_]\w*$/;

/** Where a job's commands run: on this machine, or in the job's container. */
export abstract class Environment {
  /** Variables such as `SM_HP_LEARNING-RATE`, which a shell passes on but cannot set. */
  private readonly unspeakable = new Map<string, string>();
  private readonly modules = new Map<string, Promise<string>>();
  private installer?: Promise<Installer>;

  constructor(
    protected readonly shell: Shell,
    protected readonly folders: JobFolders,
  ) {}

  /** The path that the job knows one of its files by. */
  abstract inside(path: string): string;

  /** Makes an empty virtual environment, of `version` or else of `python3`, and puts it first on PATH. */
  abstract provideVenv(version: string | undefined): Promise<void>;

  /** Provides the job's Python before `setup` runs. A job that uses its image's own Python needs nothing here. */
  providePython(version: string | undefined): Promise<void> {
    return this.provideVenv(version);
  }

  /** `fetch` gives the path of uv on the runner's machine. It is called once, even if it fails. */
  provideInstaller(fetch: () => Promise<string>): Promise<Installer> {
    this.installer ??= fetch().then((program) => this.receiveUv(program));
    return this.installer;
  }

  protected abstract receiveUv(program: string): Promise<Installer>;

  /**
   * Makes the runner's user the owner of the job's files, so that the runner can read or remove them during the job.
   */
  async reclaimFiles(): Promise<void> {}

  /** Ends every process that the job started, and makes the runner's user the owner of the job's files. */
  abstract close(): Promise<void>;

  /** How to run `argv` here from outside the job's shell, with these variables and no other of the runner's. */
  protected abstract enter(argv: readonly [string, ...string[]], variables: Variables): ShellLaunch;

  start(): Promise<void> {
    return this.shell.start();
  }

  async set(variables: Variables): Promise<void> {
    const lines = [':'];
    for (const [name, value] of variables) {
      const problem = variableValue(value);
      if (problem) throw new JobFailure('setup', `$${name} cannot be set. ${problem}`);
      if (SHELL_NAME.test(name)) lines.push(`export ${name}=${shellWord(value)}`);
      else this.unspeakable.set(name, value);
    }
    await this.shell.run(lines.join('\n'));
  }

  /** Gives each of these variables that is unset the value of the first that is set, or else `value`. */
  async setUnlessSet(names: readonly string[], value: number): Promise<void> {
    const chosen = names.reduceRight((otherwise, name) => `\${${name}:-${otherwise}}`, String(value));
    await this.shell.run(names.map((name) => `export ${name}="\${${name}-${chosen}}"`).join('\n'));
  }

  /** Puts `value` at the front of a list such as PATH. */
  async prepend(name: string, value: string, separator: string = delimiter): Promise<void> {
    await this.shell.run(`export ${name}=${shellWord(value)}"\${${name}:+${separator}$${name}}"`);
  }

  /** Runs a program in the working folder, with its output in the log. */
  run(argv: readonly string[]): Promise<number> {
    return this.shell.run(this.inWorkingFolder(argv.map(shellWord).join(' ')));
  }

  /** Like `run`, but returns the output and does not log it. The output is held in memory, so it must be short. */
  async capture(argv: readonly string[]): Promise<ProgramResult> {
    const [out, err] = [join(this.folders.runner, 'stdout'), join(this.folders.runner, 'stderr')];
    const redirects = `>${shellWord(this.inside(out))} 2>${shellWord(this.inside(err))}`;
    const code = await this.shell.run(this.inWorkingFolder(`${argv.map(shellWord).join(' ')} ${redirects}`));
    return { code, stdout: await readFile(out, 'utf8'), stderr: await readFile(err, 'utf8') };
  }

  /** Runs `setup`. What it exports stays set, so that it can activate an environment or extend PATH. */
  async runSetup(script: string, secrets: readonly string[]): Promise<number> {
    const file = join(this.folders.runner, 'exports');
    const exports = shellWord(this.inside(file));
    const save = `${listExports(secrets)} >${exports}`;
    const line = await this.scriptLine('setup', script, [], (run) => `trap ${shellWord(save)} EXIT; ${run}; ${save}`);
    const status = await this.shell.run(line);
    await this.shell.run(`[ ! -f ${exports} ] || command . ${exports} 2>/dev/null`);
    await rm(file, { force: true });
    return status;
  }

  async runCommand(script: string, args: readonly string[]): Promise<number> {
    return this.shell.run(await this.scriptLine('command', script, args));
  }

  /**
   * Prepares an interactive shell with the variables that the command would have. Secrets are never written to a file.
   */
  async shellLaunch(command: string, args: readonly string[], secrets: Variables): Promise<ShellLaunch> {
    const bin = join(this.folders.runner, 'bin');
    await mkdir(bin);
    const isBash = this.shell.kind === 'bash';
    const run = await this.scriptLine('command', command, args);
    await this.place('bin/job-command', `#!/bin/sh\n${run}\n`);
    await chmod(join(bin, 'job-command'), 0o755);
    await this.prepend('PATH', this.inside(bin));
    const exports = shellWord(this.inside(join(this.folders.runner, 'exports')));
    await this.shell.run(`${listExports([...secrets.keys(), 'TERM'])} >${exports}`);
    const startUp = await this.place(
      'bashrc',
      `[ -z "$BASH_ENV" ] || . "$BASH_ENV"; PS1='job \\W\\$ '; history -s job-command`,
    );
    const shell = isBash ? `"$BASH" --rcfile ${shellWord(startUp)}` : '/bin/sh';
    const script = `. ${exports} 2>/dev/null; cd ${shellWord(this.inside(this.folders.working))}; exec ${shell}`;
    return this.enter([isBash ? 'bash' : '/bin/sh', '-c', script], new Map([...this.unspeakable, ...secrets]));
  }

  /** Writes one of the runner's own files, and gives the path that the job knows it by. */
  async place(name: string, content: string): Promise<string> {
    const path = join(this.folders.runner, name);
    await handOver(path, (draft) => writeFile(draft, content));
    return this.inside(path);
  }

  /** Places Python modules of the runner's, by their file names. It does so once, so that Python compiles them once. */
  async placeModules(modules: Readonly<Record<string, string>>): Promise<void> {
    const placing = Object.entries(modules).map(([name, code]) =>
      remembered(this.modules, name, () => this.place(name, code)),
    );
    await Promise.all(placing);
  }

  /** The line of shell that runs one of the user's scripts. */
  private async scriptLine(
    name: string,
    script: string,
    args: readonly string[],
    wrap = (run: string): string => run,
  ): Promise<string> {
    const file = await this.place(`${name}.sh`, script);
    const isBash = this.shell.kind === 'bash';
    // These options are set in the script. As flags they would also apply to the image's BASH_ENV file, which seldom
    // runs without error under them.
    const code = `set ${isBash ? '-euo pipefail' : '-eu'}; ${wrap(`. ${shellWord(file)}`)}`;
    const assignments = [...this.unspeakable].map(([key, value]) => shellWord(`${key}=${value}`));
    const launcher = [
      ...(assignments.length > 0 ? ['env', ...assignments] : []),
      isBash ? '"${BASH:-bash}"' : '/bin/sh',
    ];
    return this.inWorkingFolder([...launcher, ...['-c', code, name, ...args].map(shellWord)].join(' '));
  }

  private inWorkingFolder(command: string): string {
    // A command may remove its own working folder, and the guards still have to run.
    return `(cd ${shellWord(this.inside(this.folders.working))} || cd /; exec ${command})`;
  }
}

/** Shell code that prints the exported variables as a script, without those named and those that a shell sets itself. */
function listExports(without: readonly string[]): string {
  return `(unset PWD OLDPWD SHLVL ${without.filter((name) => SHELL_NAME.test(name)).join(' ')}; export -p)`;
}
