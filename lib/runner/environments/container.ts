// A job's container. The values of its variables are kept out of the flags of `docker run`, since they may be secret.
import { randomUUID } from 'node:crypto';
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { copyFile, writeFile } from 'node:fs/promises';
import { totalmem } from 'node:os';
import { dirname, isAbsolute, join, posix, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { sha256 } from '../../base/hash';
import { homeOf } from '../../system/pip-config';
import { lastLines, ProcessTree, runProgram } from '../../system/processes';
import { copyToSharedFolder, siblingFlags } from '../batch';
import { JobFailure } from '../context';
import { type ContainerEngine, findEngine } from '../images/engine';
import { pullImage } from '../images/pull';
import { cacheDirsOf } from '../job/cache-dirs';
import type { JobContext } from '../job/job';
import { handOver, requireUv } from '../programs';
import { Environment, type Installer, type ShellLaunch, type Variables } from './environment';
import { HostEnvironment, hostVariables } from './host';
import { type ExplainEnd, Shell } from './shell';
import { makeVenv } from './venv';

const JOB_ROOT = '/job';
const ML_ROOT = '/opt/ml';
/**
 * Where the container sees the files of this machine that variables point to, such as certificates or a local index.
 */
const HOST_ROOT = '/run/host-files';

const PACKAGES = '/run/gpu-wheels-packages';

const NAMES_FILES = /^NETRC$|_(?:CERT|FILE|BUNDLE|CAINFO|FIND_LINKS|INDEX|INDEX_URL|MIRROR|JSON_URL)$/;
const GIB = 2 ** 30;

function containerPath({ folders }: JobContext, path: string): string {
  const inMl = relative(folders.ml, path);
  return inMl.startsWith('..') ? posix.join(JOB_ROOT, relative(folders.root, path)) : posix.join(ML_ROOT, inMl);
}

/** Rewrites the paths in `variables` to where the container sees them, and lists the files that must be mounted. */
function relocate(variables: Variables): { variables: Variables; files: string[] } {
  const files = new Set<string>();
  const move = (place: string): string => {
    const isUrl = place.startsWith('file:///');
    const path = (isUrl ? fileURLToPath(place) : place).replace(/(?<=.)\/$/, '');
    if (!isAbsolute(path) || !existsSync(path)) return place;
    // The pages of an index link to files beside it.
    files.add(path.endsWith('/simple') ? dirname(path) : path);
    return isUrl ? `file://${HOST_ROOT}${place.slice('file://'.length)}` : HOST_ROOT + place;
  };
  const moved = [...variables].map(([name, value]): [string, string] => {
    if (!NAMES_FILES.test(name)) return [name, value];
    return [name, existsSync(value) ? move(value) : value.replace(/\S+/g, move)];
  });
  const outermost = [...files].filter((file) => ![...files].some((other) => file.startsWith(`${other}/`)));
  return { variables: new Map(moved), files: outermost };
}

/**
 * A job can write to the packages that its machine keeps. So a run that may not leave `cacheDirs` to others has a volume
 * apart, and on AWS it has none. There each job has its own, and pipelines of one name are told apart by their stores.
 */
function packageVolumes({ task, run, port }: JobContext): string[] {
  const keeps = task.rights?.keepCacheDirs;
  if (run.host === 'aws' && !keeps) return [];
  const sharers = run.host === 'aws' ? [port.location, run.pipeline, task.id.split('[')[0]] : [];
  return [`gpu-wheels-packages-${sha256(JSON.stringify([keeps, ...sharers])).slice(0, 12)}:${PACKAGES}`];
}

function mountFlags(job: JobContext, hostFiles: readonly string[]): string[] {
  const { folders, task, env } = job;
  const credentials = join(homeOf(env), '.aws');
  const sourceOf = (file: string): string => (task.machine.backend === 'batch' ? copyToSharedFolder(job, file) : file);
  return [
    `${folders.root}:${JOB_ROOT}`,
    // The runner writes here while the job runs, and the job cannot swap a mount point for a link.
    `${folders.runner}:${containerPath(job, folders.runner)}`,
    ...packageVolumes(job),
    // These are mounted one by one, because mounting all of /opt/ml would hide an image's own /opt/ml/code.
    ...['input', 'model', 'output'].map((name) => `${join(folders.ml, name)}:${ML_ROOT}/${name}`),
    ...cacheDirsOf(job).flatMap(({ staged, used, mounted }) => (mounted ? `${staged}:${used}` : [])),
    ...hostFiles.map((file) => `${sourceOf(file)}:${HOST_ROOT}${file}:ro`),
    ...(task.awsCredentials && existsSync(credentials) ? [`${credentials}:/root/.aws:ro`] : []),
  ].flatMap((volume) => ['--volume', volume]);
}

async function deviceFlags(job: JobContext, engine: ContainerEngine): Promise<string[]> {
  const { task } = job;
  const { gpus, gpuDevices, shmSize } = task.settings;
  // Docker's default of 64 MB is too little for PyTorch's data loaders. A higher limit takes no memory until it is
  // used.
  const memory = ['--shm-size', shmSize ?? `${Math.max(2, Math.floor(totalmem() / 2 / GIB))}g`];
  if (task.machine.backend === 'batch') return [...memory, ...(await siblingFlags(job))];
  if (!task.gpu) return [...memory, '--env', 'NVIDIA_VISIBLE_DEVICES=void'];
  if (engine.kind === 'docker') {
    // Docker reads this flag as a line of CSV, so a list needs quotes of its own.
    const devices = gpuDevices && (gpuDevices.length > 1 ? `"device=${gpuDevices.join()}"` : `device=${gpuDevices[0]}`);
    return [...memory, '--gpus', devices ?? String(gpus ?? 'all')];
  }
  const devices = gpuDevices ?? (gpus === undefined ? ['all'] : [...Array(gpus).keys()]);
  return [...memory, ...devices.flatMap((device) => ['--device', `nvidia.com/gpu=${device}`])];
}

/** The job's `env` as an --env-file. The image's entrypoint and NVIDIA's hook need it before the job's shell starts. */
function envFileText({ task }: JobContext): string {
  // The format cannot hold a line break, and Docker refuses a long line. Such values are set later, in the job's shell.
  return Object.entries(task.settings.env)
    .filter(([, value]) => /^.{0,8192}$/.test(value))
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');
}

const EXIT_MS = 10_000;
const CLEAN_UP_MS = 120_000;
/** With no log driver, the engine does not keep a second copy of all the output. */
const COMMON_FLAGS = ['--rm', '--user', '0:0', '--security-opt', 'label=disable', '--log-driver', 'none'];
/**
 * Gives the job's files back to the user who started the runner. That user's id is read from the top folder, because a
 * rootless engine shows it as a different number inside the container. A file of a source counts as used once chown has
 * touched it, so only an image with no `find` touches them all.
 */
const HAND_BACK =
  `__owner=$(stat -c %u:%g ${JOB_ROOT}); ` +
  `find ${JOB_ROOT} ! -user "\${__owner%:*}" -exec chown -h "$__owner" {} + 2>/dev/null || chown -hR "$__owner" ${JOB_ROOT}`;

interface Container {
  readonly engine: ContainerEngine;
  readonly image: string;
  readonly name: string;
  /** The engine's `run` command, whose input is the input of the job's shell. */
  readonly client: ProcessTree;
  readonly variables: Variables;
}

/** One container for the whole job. It runs as root, as on CodeBuild, so that `setup` can install packages. */
class ContainerEnvironment extends Environment {
  private constructor(
    private readonly job: JobContext,
    private readonly container: Container,
  ) {
    super(new Shell(container.client, job, explainEnd(job, container)), job.folders);
  }

  static async open(job: JobContext, image: string): Promise<ContainerEnvironment> {
    const engine = await findEngine(job);
    await pullImage(engine, image, job.task.registries, job);
    const name = `gpu-wheels-${randomUUID()}`;
    const { variables, files } = relocate(hostVariables(job));
    const envFile = join(job.scratch, 'env');
    await writeFile(envFile, envFileText(job));
    const args = [
      ...['run', '--interactive', '--name', name, '--stop-timeout', '0', ...COMMON_FLAGS],
      ...(await deviceFlags(job, engine)),
      ...mountFlags(job, files),
      ...[...variables].flatMap(([key, value]) =>
        job.env[key] === value && !Object.hasOwn(job.task.settings.env, key) ? ['--env', key] : [],
      ),
      ...['--env-file', envFile],
      ...(job.task.settings.keepEntrypoint ? [image, '/bin/sh'] : ['--entrypoint', '/bin/sh', image]),
    ];
    job.log.line(`Starting ${image} with ${engine.program}`);
    const client = new ProcessTree(engine.program, args, { env: job.env });
    return new ContainerEnvironment(job, { engine, image, name, client, variables });
  }

  override async start(): Promise<void> {
    await super.start();
    // The container is thrown away afterwards, so pip may safely install into the system's own Python.
    const unmanaged = { PIP_BREAK_SYSTEM_PACKAGES: '1', UV_BREAK_SYSTEM_PACKAGES: '1' };
    await this.set(new Map([...this.container.variables, ...Object.entries(unmanaged)]));
    // Python 3.6 reads file names as ASCII without a locale, and git distrusts a checkout that another user owns.
    await this.shell.run('export LANG="${LANG:-C.UTF-8}" HOME="${HOME:-/root}"');
    await this.shell.run(`{ printf '\\n[safe]\\n\\tdirectory = *\\n' >>"$HOME/.gitconfig"; } 2>/dev/null`);
  }

  inside(path: string): string {
    return containerPath(this.job, path);
  }

  protected async receiveUv(program: string): Promise<Installer> {
    const copy = join(this.folders.runner, 'installer');
    await handOver(copy, (draft) => copyFile(program, draft));
    return { uv: this.inside(copy), cache: PACKAGES };
  }

  /** Without a version, the job uses the image's own Python and the packages in it. */
  override async providePython(version: string | undefined): Promise<void> {
    if (version !== undefined) await this.provideVenv(version);
  }

  async provideVenv(version: string | undefined): Promise<void> {
    await makeVenv(this.job, this, version, {
      run: (argv) => this.capture(argv),
      python: 'python3',
      findUv: async () => {
        const program = await requireUv(this.job, (await this.capture(['uname', '-sm'])).stdout.trim());
        return (await this.provideInstaller(async () => program)).uv;
      },
      downloads: '/opt/uv-python',
      pyenvRoot: '/root/.pyenv',
    });
    await this.prepend('PATH', this.inside(join(this.folders.venv, 'bin')));
  }

  override async reclaimFiles(): Promise<void> {
    if (holdsOthersFiles(this.folders.root)) await this.shell.run(HAND_BACK);
  }

  protected enter(argv: readonly [string, ...string[]], variables: Variables): ShellLaunch {
    const { engine, name } = this.container;
    const flags = ['--interactive', ...['TERM', ...variables.keys()].flatMap((key) => ['--env', key])];
    return {
      argv: (terminal) => [engine.program, 'exec', ...flags, ...(terminal ? ['--tty'] : []), name, ...argv],
      env: { ...this.job.env, ...Object.fromEntries(variables) },
    };
  }

  async close(): Promise<void> {
    const { client, name, image } = this.container;
    const ended = await this.shell.hangUp(EXIT_MS);
    // A client that failed may have left its container behind.
    if (!ended || client.child.exitCode !== 0) await this.tell(['rm', '--force', '--volumes', name]);
    if (!(await this.shell.hangUp(EXIT_MS))) client.child.kill('SIGKILL');
    this.shell.release();
    if (!holdsOthersFiles(this.folders.root)) return;
    const mount = ['--volume', `${this.folders.root}:${JOB_ROOT}`, '--env', 'NVIDIA_VISIBLE_DEVICES=void'];
    await this.tell(['run', ...COMMON_FLAGS, ...mount, '--entrypoint', '/bin/sh', image, '-c', HAND_BACK]);
  }

  /**
   * Runs a clean-up command of the engine. It has its own time limit, because it must run even after the job's timeout.
   */
  private async tell(args: string[]): Promise<void> {
    const { engine } = this.container;
    const options = { env: this.job.env, signal: AbortSignal.timeout(CLEAN_UP_MS) };
    const { code, stderr } = await runProgram(engine.program, args, options);
    if (code !== 0 && !/no such container|already in progress/i.test(stderr)) {
      this.job.log.line(`${engine.program} ${args[0]} failed while cleaning up: ${lastLines(stderr, 1)}`);
    }
  }
}

function explainEnd({ task }: JobContext, { engine, image }: Container): ExplainEnd {
  return ({ code, stderr, started }) => {
    const said = lastLines(stderr) || `exit status ${code}`;
    if (started) {
      const why = code === 137 ? 'It was killed, perhaps for want of memory.' : said;
      return new JobFailure('infrastructure', `The container of ${image} ended in the middle of the job. ${why}`);
    }
    if (/\/bin\/sh\W.*(?:no such file|not found)/i.test(stderr)) {
      return new JobFailure('setup', `${image} has no /bin/sh, which a job needs. Choose an image with a shell.`);
    }
    if (task.settings.keepEntrypoint && code !== null && code < 125) {
      const advice = 'It must end with exec "$@"; if it does not, remove "keepEntrypoint".';
      return new JobFailure('setup', `The entrypoint of ${image} did not start the job. ${advice}\n${said}`);
    }
    const advice =
      task.gpu && /gpu|nvidia/i.test(stderr)
        ? "\nThe job needs a GPU, NVIDIA's driver and its container toolkit. Where there is no GPU, run with --cpu."
        : '';
    return new JobFailure('infrastructure', `${engine.program} could not start ${image}: ${said}${advice}`);
  };
}

function holdsOthersFiles(folder: string): boolean {
  try {
    return readdirSync(folder).some((name) => {
      const stats = lstatSync(join(folder, name));
      return stats.uid !== process.getuid?.() || (stats.isDirectory() && holdsOthersFiles(join(folder, name)));
    });
  } catch {
    return true;
  }
}

/** The job's container if it has an image, and otherwise a shell on this machine. The caller must close it. */
export function openEnvironment(job: JobContext): Promise<Environment> {
  const { image } = job.task.settings;
  return image ? ContainerEnvironment.open(job, image) : HostEnvironment.open(job);
}
