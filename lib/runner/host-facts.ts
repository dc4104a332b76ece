// What jobs take from the machine that they run on, and so what their cache keys must cover.

import { access, constants, realpath, stat } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { remembered } from '../base/collections';
import { InputError } from '../base/errors';
import { digestFile, sha256 } from '../base/hash';
import type { HostFacts } from '../records/result';
import { withoutCredentials } from '../system/http';
import { type PipSettings, pipSettings } from '../system/pip-config';
import { runProgram } from '../system/processes';
import { JobFailure, type TaskContext } from './context';
import { hostGpu } from './nvidia-driver';

const DESCRIBE_PYTHON = 'import sys; print(sys.implementation.name, sys.version.split()[0] + sys.abiflags)';

/** Every job inherits these, and they choose where uv finds packages and Pythons. */
const PACKAGE_VARIABLES = [
  'UV_DEFAULT_INDEX',
  'UV_INDEX',
  'UV_INDEX_URL',
  'UV_EXTRA_INDEX_URL',
  'UV_INDEX_STRATEGY',
  'UV_FIND_LINKS',
  'UV_PYTHON_INSTALL_MIRROR',
  'UV_PYTHON_DOWNLOADS_JSON_URL',
];
/** A job with no image inherits these, and they choose what it is compiled with and what it loads. */
const TOOLCHAIN_VARIABLES = [
  'CUDA_HOME',
  'CUDA_PATH',
  'CUDA_VISIBLE_DEVICES',
  'LD_LIBRARY_PATH',
  'RUSTUP_HOME',
  'JAVA_HOME',
  'SDKROOT',
  'DEVELOPER_DIR',
];
/** PATH differs even between two shells of one user, so the key covers the compilers that it finds, and not PATH. */
const COMPILERS = ['nvcc', 'cc', 'c++', 'gcc', 'g++'];

/** `files` are the paths, or `file:` URLs, of files on this machine that jobs are told to read. */
export async function hostFacts(context: TaskContext, files: readonly string[] = []): Promise<HostFacts> {
  const { env, signal, run } = context;
  const [python, gpu, compilers, contents] = await Promise.all([
    // This runs in the runner's working folder, as making a job's environment does, since pyenv chooses by folder.
    hostPython(context).then((python) => runProgram(python, ['-IS', '-c', DESCRIBE_PYTHON], { env, signal })),
    run.host === 'local' ? hostGpu(context) : undefined,
    hashEach(COMPILERS, (name) => describeCompiler(name, env)),
    hashEach(files, contentOf),
  ]);
  const { indexUrls, findLinks } = hostPip(context);
  return {
    platform: `${process.platform}-${process.arch}`,
    python: python.code === 0 ? python.stdout.trim() : undefined,
    gpu: gpu?.model,
    gpuCount: gpu?.count,
    driver: gpu?.driver,
    indexUrls: [...indexUrls, ...findLinks].map(withoutCredentials),
    // A token in an index's address may change every hour, and a hash of it would let a reader test guesses.
    packageVariables: await hashEach(PACKAGE_VARIABLES, (name) => env[name]?.replace(/\/\/[^\s/]*@/g, '//')),
    toolchain: { ...(await hashEach(TOOLCHAIN_VARIABLES, (name) => env[name])), ...compilers },
    files: contents,
  };
}

const pythons = new Map<string, Promise<string>>();

/** The program behind `python3`. A version manager's shim takes longer to start than most of our scripts take to run. */
export function hostPython({ env }: Pick<TaskContext, 'env'>): Promise<string> {
  return remembered(pythons, JSON.stringify([env.PATH, env.PYENV_VERSION]), async () => {
    const { code, stdout } = await runProgram('python3', ['-ISc', 'import sys; print(sys.executable)'], { env });
    return (code === 0 && stdout.trim()) || 'python3';
  });
}

/** Leaves out a name that has no description. */
async function hashEach(
  names: readonly string[],
  describe: (name: string) => string | undefined | Promise<string | undefined>,
): Promise<Record<string, string>> {
  const described = await Promise.all(names.map(async (name) => [name, await describe(name)] as const));
  return Object.fromEntries(described.flatMap(([name, text]) => (text === undefined ? [] : [[name, sha256(text)]])));
}

/** Identifies a compiler by its path, size and time, without running it. PyTorch prefers the nvcc in CUDA_HOME. */
async function describeCompiler(
  name: string,
  { PATH = '', CUDA_HOME }: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const folders = [...(name === 'nvcc' && CUDA_HOME ? [join(CUDA_HOME, 'bin')] : []), ...PATH.split(delimiter)];
  for (const folder of folders) {
    const path = await access(join(folder, name), constants.X_OK).then(
      () => realpath(join(folder, name)),
      () => undefined,
    );
    if (!path) continue;
    const { size, mtimeMs } = await stat(path);
    return `${path} ${size} ${mtimeMs}`;
  }
  return undefined;
}

/** A file's hash, or undefined if it cannot be read. The job that needs the file reports that error. */
async function contentOf(place: string): Promise<string | undefined> {
  try {
    const path = place.startsWith('file:') ? fileURLToPath(place) : place;
    // PIP_CONFIG_FILE is often /dev/null, and a device may never end.
    return (await stat(path)).isFile() ? (await digestFile(path)).sha256 : undefined;
  } catch {
    return undefined;
  }
}

/** This machine's settings of pip, with their passwords masked in the task's log. */
export function hostPip({ env, log }: { env: NodeJS.ProcessEnv; log?: TaskContext['log'] }): PipSettings {
  try {
    return pipSettings(env, (secret) => log?.mask(secret));
  } catch (error) {
    throw error instanceof InputError ? new JobFailure('setup', error.message) : error;
  }
}
