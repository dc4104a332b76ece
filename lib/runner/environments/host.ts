import { existsSync } from 'node:fs';
import { access, constants, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { homeOf, passwordsIn } from '../../system/pip-config';
import { ProcessTree, runProgram } from '../../system/processes';
import { JobFailure } from '../context';
import { hostPip, hostPython } from '../host-facts';
import type { JobContext } from '../job/job';
import { LOGINS } from '../network';
import { requireUv, userCache } from '../programs';
import { Environment, type Installer, type ShellLaunch, type Variables } from './environment';
import { Shell } from './shell';
import { giveBackSpares, showsEdits } from './spares';
import { makeVenv } from './venv';

/** What programs need in order to find the machine's compilers, libraries and locale. */
const MACHINE = [
  /^(?:PATH|LD_LIBRARY_PATH|LANG|LC_\w+|TZ|USER|LOGNAME|SSL_CERT_DIR|PYENV_ROOT|SDKROOT|DEVELOPER_DIR)$/,
  /^(?:CUDA_HOME|CUDA_PATH|CUDA_VISIBLE_DEVICES|RUSTUP_HOME|JAVA_HOME|PIP_CACHE_DIR|PIP_NO_CACHE_DIR)$/,
];
/** A socket's path holds 104 bytes, and Python's multiprocessing adds 32 to TMPDIR. */
const MAX_TEMP_PATH = 70;

/** A fresh virtual environment on the runner's own machine, with a home folder of its own. */
export class HostEnvironment extends Environment {
  private constructor(
    private readonly job: JobContext,
    private readonly tree: ProcessTree,
  ) {
    super(new Shell(tree, job, shellKilled), job.folders);
  }

  static async open(job: JobContext): Promise<HostEnvironment> {
    const { folders, env, task } = job;
    await requireExecutableDisk(job);
    const credentials = join(homeOf(env), '.aws');
    if (task.awsCredentials && existsSync(credentials)) await symlink(credentials, join(folders.home, '.aws'));
    const variables = {
      ...toolFolders(job),
      ...Object.fromEntries([...pick(env, MACHINE), ...hostVariables(job)]),
      ...visibleGpus(job),
      HOME: folders.home,
      TMPDIR: folders.temp.length <= MAX_TEMP_PATH ? folders.temp : env.TMPDIR,
      // Debug information names the folder of the build, which would give each build of the same source new bytes.
      CPPFLAGS:
        task.kind === 'wheel' && /^[\w/.-]+$/.test(folders.root)
          ? `-fdebug-prefix-map=${folders.root}=/job`
          : undefined,
      // The job's folder usually has the same path in each run. If it does not, these let ccache still find its
      // entries.
      ...(task.settings.cacheDirs.length > 0 && { CCACHE_BASEDIR: folders.root, CCACHE_NOHASHDIR: '1' }),
    };
    return new HostEnvironment(job, new ProcessTree('/bin/sh', [], { cwd: folders.root, env: variables }));
  }

  override async start(): Promise<void> {
    await super.start();
    // If the runner dies between two commands, the shell's input closes and the shell exits. This trap then ends any
    // servers that `setup` started.
    await this.shell.run("trap 'kill 0' EXIT");
  }

  inside(path: string): string {
    return path;
  }

  protected async receiveUv(program: string): Promise<Installer> {
    const cache = join(userCache(this.job.env), 'gpu-wheels', 'packages');
    return {
      uv: program,
      cache,
      venv: this.folders.venv,
      ledger: showsEdits(this.folders.root) ? this.ledger : undefined,
    };
  }

  private get ledger(): string {
    return join(this.folders.runner, 'spares');
  }

  async provideVenv(version: string | undefined): Promise<void> {
    const { env, signal, folders } = this.job;
    // These programs get the runner's own variables, because tools such as pyenv choose a Python by them.
    await makeVenv(this.job, this, version, {
      run: ([program = '', ...args]) => runProgram(program, args, { env, signal }),
      python: await hostPython(this.job),
      findUv: () => requireUv(this.job),
      downloads: join(userCache(env), 'gpu-wheels', 'python'),
      pyenvRoot: env.PYENV_ROOT || join(homeOf(env), '.pyenv'),
    });
    await this.prepend('PATH', join(folders.venv, 'bin'));
  }

  protected enter(argv: readonly [string, ...string[]], variables: Variables): ShellLaunch {
    return { argv: () => argv, env: Object.fromEntries([...pick(this.job.env, [/^(?:PATH|TERM)$/]), ...variables]) };
  }

  async close(): Promise<void> {
    await Promise.all([this.tree.end(), this.shell.hangUp(0)]);
    this.shell.release();
    await giveBackSpares(this.ledger);
  }
}

/** On a `noexec` disk no compiled module loads, and many packages would quietly be tested without theirs. */
async function requireExecutableDisk({ folders }: JobContext): Promise<void> {
  const program = join(folders.runner, 'executable');
  await writeFile(program, '', { mode: 0o700 });
  await access(program, constants.X_OK).catch(() => {
    const why = `No program can run from ${folders.root}, since its disk is mounted noexec.`;
    throw new JobFailure('infrastructure', `${why} Set TMPDIR to a folder on another disk.`);
  });
}

function shellKilled(): JobFailure {
  return new JobFailure('command', "The job's shell was killed, by the job itself or for want of memory.");
}

/** Points tools at the user's caches and toolchains, which they would not find from the job's own home folder. */
function toolFolders({ env }: JobContext): NodeJS.ProcessEnv {
  const rustup = join(homeOf(env), '.rustup');
  return {
    PIP_CACHE_DIR: join(userCache(env), 'pip'),
    UV_CACHE_DIR: env.UV_CACHE_DIR || join(userCache(env), 'uv'),
    RUSTUP_HOME: existsSync(rustup) ? rustup : undefined,
  };
}

function visibleGpus({ task, env }: JobContext): NodeJS.ProcessEnv {
  const { gpus, gpuDevices } = task.settings;
  if (!task.gpu) return { CUDA_VISIBLE_DEVICES: '' };
  // CUDA counts its devices fastest first unless told to count as nvidia-smi does.
  if (gpuDevices) return { CUDA_VISIBLE_DEVICES: gpuDevices.join(), CUDA_DEVICE_ORDER: 'PCI_BUS_ID' };
  if (gpus === undefined) return {};
  const available = env.CUDA_VISIBLE_DEVICES?.split(',') ?? [...Array(gpus).keys()];
  return { CUDA_VISIBLE_DEVICES: available.slice(0, gpus).join() };
}

/** The few of the runner's own variables that a job may see. Git tokens and other jobs' secrets are never among them. */
const ALLOWED = [
  /^(?:HTTPS?|ALL|NO)_PROXY$/i,
  /^(?:SSL_CERT_FILE|REQUESTS_CA_BUNDLE|CURL_CA_BUNDLE|GIT_SSL_CAINFO|AWS_CA_BUNDLE)$/,
  /^UV_(?:INDEX|INDEX_\w+|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|INSECURE_HOST|OFFLINE|HTTP_\w+)$/,
  /^UV_(?:NATIVE_TLS|SYSTEM_CERTS|PYTHON_INSTALL_MIRROR|PYTHON_DOWNLOADS_JSON_URL)$/,
  /^AWS_(?:DEFAULT_)?REGION$/,
  /^CODEBUILD_BUILD_(?:ID|ARN|NUMBER)$/,
];
const SENSITIVE = /^AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN|CONTAINER_AUTHORIZATION_TOKEN)$|_RELATIVE_URI$|_PASSWORD$/;

export function hostVariables(job: JobContext): Variables {
  const allowed = pick(job.env, job.task.awsCredentials ? [...ALLOWED, /^AWS_/] : ALLOWED);
  for (const [name, value] of allowed) {
    for (const secret of SENSITIVE.test(name) ? [value] : passwordsIn(value)) job.log.mask(secret);
  }
  const noRole: [string, string][] = job.task.awsCredentials ? [] : [['AWS_EC2_METADATA_DISABLED', 'true']];
  const logins = pick({ NETRC: job.env[LOGINS] }, [/^NETRC$/]);
  return new Map([...allowed, ...Object.entries(hostPip(job).env), ...noRole, ...logins]);
}

function pick(env: NodeJS.ProcessEnv, names: readonly RegExp[]): [string, string][] {
  return Object.entries(env).flatMap(([name, value]): [string, string][] =>
    value !== undefined && names.some((pattern) => pattern.test(name)) ? [[name, value]] : [],
  );
}
