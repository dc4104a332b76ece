import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../../base/errors';
import { lastLines } from '../../system/processes';
import { JobFailure } from '../context';
import type { Environment, Installer } from '../environments/environment';
import { fetchPinned, UV } from '../programs';
import BUILD from '../python/gpu_wheels_build.py';
import CODE from '../python/gpu_wheels_code.py';
import FILES from '../python/gpu_wheels_files.py';
import INSTALL from '../python/gpu_wheels_install.py';
import INSTALLED from '../python/gpu_wheels_installed.py';
import LIKENESS from '../python/gpu_wheels_likeness.py';
import PROJECTS from '../python/gpu_wheels_projects.py';
import QUESTIONS from '../python/gpu_wheels_questions.py';
import SETTINGS from '../python/gpu_wheels_settings.py';
import SPARES from '../python/gpu_wheels_spares.py';
import RUN_PIP from '../python/run_pip.py';
import type { JobContext } from './job';
import type { NeededWheel } from './needed-wheels';

const ANSWERERS = {
  'gpu_wheels_questions.py': QUESTIONS,
  'gpu_wheels_installed.py': INSTALLED,
  'gpu_wheels_projects.py': PROJECTS,
  'gpu_wheels_code.py': CODE,
  'gpu_wheels_files.py': FILES,
};

const INSTALLERS = {
  'gpu_wheels_projects.py': PROJECTS,
  'gpu_wheels_settings.py': SETTINGS,
  'gpu_wheels_likeness.py': LIKENESS,
  'gpu_wheels_install.py': INSTALL,
  'gpu_wheels_spares.py': SPARES,
  'gpu_wheels_build.py': BUILD,
};

/** While a person runs tests again and again, an index is not asked the same thing more often. PyPI allows as long. */
const DESK_TRUST_SECONDS = 600;

interface PipOptions {
  readonly byUv?: boolean;
  /** It is an isolated build of a project that has nothing to compile. */
  readonly isPure?: boolean;
}

const texts = z.array(z.string());
const places = z.array(
  z.object({ kind: z.enum(['wheel', 'standard', 'elsewhere', 'absent']), path: z.string().optional() }),
);
const ANSWERS = {
  describe: z.object({ executable: z.string(), version: z.string(), pip: z.string().nullable(), platform: z.string() }),
  survey: z.object({ tags: texts, projects: texts }),
  framework: z.object({ version: z.string(), build: z.string() }).nullable(),
  tidy: texts,
  namespaces: z.array(z.boolean()),
  examine: z.object({
    installations: z.array(z.object({ site: z.string().optional(), differences: texts })),
    holdings: z.array(z.object({ extensions: texts, importable: z.boolean() })),
    places,
  }),
  importers: z.record(z.string(), z.string()),
  certain_importers: z.record(z.string(), z.string()),
  mentions: z.record(z.string(), z.string()),
  available: texts,
  undeclared: z.array(z.object({ project: z.string(), broughtBy: texts, files: texts })),
  fail_without: texts,
  locate: places,
  unpin: z.string().nullable(),
  load: z.null(),
};
type Question = keyof typeof ANSWERS;
export type Reply<Q extends Question> = z.infer<(typeof ANSWERS)[Q]>;

/** `gpu_wheels_questions.py` failed in the job's Python. A caller may catch this and report a more specific failure. */
export class QuestionError extends JobFailure {
  constructor(readonly said: string) {
    super('setup', `The job's Python could not be inspected:\n${said}`);
  }
}

/** The interpreter that a job's wheels go into, and the questions that are answered from inside it. */
export class Python {
  private constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    readonly executable: string,
    readonly version: string,
    /** pip's major version, or 0 if there is no pip. */
    readonly pip: number,
    /** What `uname -sm` says. */
    private readonly platform: string,
  ) {}

  /** Finds the first of `python` and `python3` that is version 3.6 or later. An image may have neither. */
  static async find(job: JobContext, environment: Environment): Promise<Python | undefined> {
    await environment.placeModules(ANSWERERS);
    for (const program of ['python', 'python3']) {
      try {
        const helpers = environment.inside(job.folders.helpers);
        const found = await new Python(job, environment, program, '', 0, '').ask('describe', { helpers });
        const { executable, version, pip, platform } = found;
        return new Python(job, environment, executable, version, Number.parseInt(pip ?? '0', 10), platform);
      } catch (error) {
        if (!(error instanceof QuestionError)) throw error;
      }
    }
    return undefined;
  }

  ask<Q extends Question>(question: Q, args: object = {}): Promise<Reply<Q>> {
    const script = this.environment.inside(join(this.job.folders.runner, 'gpu_wheels_questions.py'));
    return this.answerOf([script, question], args, ANSWERS[question]) as Promise<Reply<Q>>;
  }

  /** Runs a script of the runner's that reads one JSON file and writes another. Python ignores the job's variables. */
  async askScript<T>(name: string, code: string, args: object, shape: z.ZodType<T>): Promise<T> {
    return this.answerOf(['-I', await this.environment.place(name, code)], args, shape) as Promise<T>;
  }

  private async answerOf(program: readonly string[], args: object, shape: z.ZodType): Promise<unknown> {
    const { environment } = this;
    const { code, stdout, stderr } = await environment.capture([
      this.executable,
      ...program,
      await environment.place('arguments.json', JSON.stringify(args)),
      await environment.place('answer.json', ''),
    ]);
    const answer = await readFile(join(this.job.folders.runner, 'answer.json'), 'utf8');
    if (code !== 0 || answer === '') throw new QuestionError(lastLines(stderr || stdout, 8) || `exit status ${code}`);
    return shape.parse(JSON.parse(answer));
  }

  /**
   * Removes `projects` from PIP_CONSTRAINT. Images such as NVIDIA's use that variable to pin the packages that they
   * ship, and pip would refuse another version.
   */
  async unpin(projects: readonly string[]): Promise<void> {
    const folder = this.environment.inside(this.job.folders.runner);
    const constraints = await this.ask('unpin', { projects, folder });
    if (constraints !== null) await this.environment.set(new Map([['PIP_CONSTRAINT', constraints]]));
  }

  /** Does what pip does with these arguments, with its output in the log. uv installs wherever it gives the same. */
  async runPip(args: readonly string[], options?: PipOptions): Promise<number> {
    this.job.log.line(`$ pip ${args.join(' ')}`);
    return this.environment.run([this.executable, await this.placePip(options), ...args]);
  }

  /** Gives the path of the script that stands in for pip. */
  async placePip({ byUv = true, isPure = false }: PipOptions = {}): Promise<string> {
    const { job, environment } = this;
    const installer = byUv && (await this.installer());
    const settings = installer && {
      installer: { ...installer, trust_seconds: job.run.atDesk ? DESK_TRUST_SECONDS : 0 },
      build_env: isPure ? environment.inside(join(job.folders.root, 'pure-build-env')) : '',
    };
    await environment.place('installer.json', JSON.stringify(settings || null));
    await environment.placeModules(INSTALLERS);
    return environment.place('run_pip.py', RUN_PIP);
  }

  private async installer(): Promise<Installer | undefined> {
    const { job, environment, platform } = this;
    try {
      return await environment.provideInstaller(() => fetchPinned(job, UV, platform));
    } catch (error) {
      job.signal.throwIfAborted();
      job.log.line(`pip installs, because uv could not be had: ${messageOf(error)}`);
      return undefined;
    }
  }
}

export function forPython(wheels: readonly NeededWheel[]): object[] {
  return wheels.map(({ distInfo, files }) => ({ distInfo, files: Object.fromEntries(files) }));
}

/** `purpose` completes "The job needs Python to ...". */
export async function requirePip(
  job: JobContext,
  environment: Environment,
  python: Python | undefined,
  purpose: string,
): Promise<Python> {
  const advice = 'Set "python", such as python: "3.12", or install it in "setup".';
  if (!python) {
    throw new JobFailure(
      'install',
      `The job needs Python 3.6 or later to ${purpose}, and its image has none. ${advice}`,
    );
  }
  if (python.pip > 0) return python;
  await environment.capture([python.executable, '-m', 'ensurepip', '--default-pip']);
  const withPip = await Python.find(job, environment);
  if (withPip?.pip) return withPip;
  throw new JobFailure('install', `The job needs pip to ${purpose}, and ${python.executable} has none. ${advice}`);
}
