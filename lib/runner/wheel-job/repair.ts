import { mkdir, readdir } from 'node:fs/promises';
import { basename, join, posix } from 'node:path';
import { InputError } from '../../base/errors';
import { lastLines } from '../../system/processes';
import { type Audit, type InspectedWheel, inspectWheel } from '../../wheels/audit';
import { providerOf, toolkitPart } from '../../wheels/native/providers';
import { admits } from '../../wheels/version';
import { JobFailure, type Phases } from '../context';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import { type NeededWheel, readNeededWheel } from '../job/needed-wheels';
import { Python } from '../job/python';
import ADD_SEARCH_PATHS from '../python/add_search_paths.py';
import type { CompiledWheel } from './compiled';

/** A second copy of the driver or of torch in a process fails in ways that nobody can trace, so these never go in. */
const NEVER_BUNDLED = ['libcuda.so.1', 'libnvidia-*', 'libnvcuvid.so*', 'libnvoptix.so*', 'libtorch*', 'libc10*'];
/**
 * Libraries that these provide are not bundled. For other projects `providerOf` only guesses by name, which is too
 * unreliable for leaving a library out.
 */
const LEFT_TO = /^(?:driver|torch|cuda-toolkit|nvidia-.+)$/;
/** auditwheel adds a hash to the name of each library that it copies. */
const COPIED = /\.libs\/([^/]+)-[0-9a-f]{8}(\.[^/]+)$/;

/**
 * Has the job's own native wheels find their libraries. With `repair`, auditwheel copies in those that users lack. With
 * or without, a binary gains a search path to each library that a requirement installs. This is done where the wheels
 * were built, since that is where their libraries are.
 */
export async function repairWheels(
  job: JobContext,
  environment: Environment,
  phases: Phases,
  wheels: readonly CompiledWheel[],
  needed: readonly NeededWheel[],
): Promise<CompiledWheel[]> {
  phases.enter('repair');
  const own = new Map<string, InspectedWheel>();
  const siblings = [...needed];
  for (const { path } of wheels.filter(({ foreign }) => !foreign)) {
    const audited = await audit(path);
    own.set(path, audited);
    siblings.push(await readNeededWheel({ ...audited.info, job: job.task.id }, job.folders.output));
  }
  const tools = new RepairTools(job, environment);
  const repaired: CompiledWheel[] = [];
  for (const wheel of wheels) {
    const built = own.get(wheel.path);
    if (!built || built.audit.native.length === 0) {
      repaired.push(wheel);
      continue;
    }
    // A wheel that uses torch is given that requirement later, if it lacks it.
    const requires = [...built.requirements.map(({ project }) => project), ...(built.audit.torchAbi ? ['torch'] : [])];
    const declared = {
      requires,
      inSiblings: librariesOf(siblings.filter(({ project }) => requires.includes(project))),
    };
    const unchanged = { path: wheel.path, audit: built.audit };
    const { path, audit } = job.task.settings.repair ? await bundle(job, tools, unchanged, declared) : unchanged;
    const additions = missingSearchPaths(audit, declared);
    if (additions.size > 0) await tools.addSearchPaths(path, additions);
    repaired.push({ ...wheel, path });
  }
  return repaired;
}

/** What a wheel's requirements install beside it. */
interface Declared {
  readonly requires: readonly string[];
  /** The folder of each library in the wheels of this run that the wheel requires. */
  readonly inSiblings: ReadonlyMap<string, string>;
}

interface Audited {
  readonly path: string;
  readonly audit: Audit;
}

async function bundle(
  { task }: JobContext,
  tools: RepairTools,
  built: Audited,
  { requires, inSiblings }: Declared,
): Promise<Audited> {
  const comesFromElsewhere = (library: string): boolean =>
    inSiblings.has(library) || LEFT_TO.test(providerOf(library, requires) ?? '');
  const excluded = new Set([...NEVER_BUNDLED, ...(task.settings.repairExclude ?? [])]);
  let unwanted = built.audit.external.map(({ name }) => name).filter(comesFromElsewhere);
  for (;;) {
    for (const library of unwanted) excluded.add(library);
    const path = await tools.repair(built.path, [...excluded]);
    const repaired = { path, audit: (await audit(path)).audit };
    // A library that was copied in may have brought along one that a requirement installs.
    unwanted = repaired.audit.libraries
      .flatMap((library) => COPIED.exec(library.path)?.slice(1).join('') ?? [])
      .map((file) => file.replace(/(?<=\.so\.\d+)\..*/, ''))
      .filter((library) => comesFromElsewhere(library) && !excluded.has(library));
    if (unwanted.length === 0) return repaired;
  }
}

/** For each binary, the search paths that it lacks to reach the libraries that the wheel's requirements install. */
function missingSearchPaths({ native }: Audit, { requires, inSiblings }: Declared): Map<string, string[]> {
  const foldersOf = (library: string): string[] => {
    const inSibling = inSiblings.get(library);
    return inSibling === undefined ? nvidiaFolders(library, providerOf(library, requires)) : [inSibling];
  };
  const additions = native.map(({ path, needed, searchPath: own }) => {
    const has = own.map((folder) => folder.replace('${ORIGIN}', '$ORIGIN').replace(/\/$/, ''));
    const ways = needed.map((library) => foldersOf(library).map((folder) => searchPath(path, folder)));
    return [path, ways.filter((paths) => !paths.some((one) => has.includes(one))).flat()] as const;
  });
  return new Map(additions.filter(([, paths]) => paths.length > 0));
}

function audit(path: string): Promise<InspectedWheel> {
  return inspectWheel(path).catch((error) => {
    throw error instanceof InputError ? new JobFailure('bad-wheel', error.message) : error;
  });
}

/**
 * The versions that can be trusted. An older auditwheel ignores wildcards in what it is told to leave out, or cannot
 * choose a platform. patchelf damages libraries before 0.14.5, and in 0.18.
 */
const TOOLS = { auditwheel: '>=6.4', patchelf: '>=0.14.5,!=0.18.*' };
type Tool = keyof typeof TOOLS;

/** Installs its arguments into a folder, with the first Python that is new enough for auditwheel, or else with any. */
const INSTALL = `for oldest in 9 0; do
  for python in python python3 /usr/bin/python3 /opt/python/cp3*/bin/python; do
    "$python" -c "import pip, sys; sys.exit(sys.version_info < (3, $oldest))" 2>/dev/null &&
      PIP_CONSTRAINT= exec "$python" -I -m pip install --quiet --no-compile --target "$0" "$@"
  done
done
exit 127`;

/**
 * Runs a command with auditwheel and patchelf on PATH, and with the CUDA toolkit's libraries on LD_LIBRARY_PATH. A
 * build seldom needs either, so the job will not have set them.
 */
const WITH_TOOLS = `tools=$0
[ ! -d "$tools" ] || export PATH="$tools/bin:$PATH" PYTHONPATH="$tools"
nvcc=$(command -v "\${CUDACXX:-nvcc}")
for home in "$CUDA_HOME" "$CUDA_PATH" "\${nvcc%/bin/*}"; do
  [ -z "$home" ] || export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$home/lib64:$home/lib"
done
exec "$@"`;

/** auditwheel and patchelf in a job's environment. */
class RepairTools {
  private runs = 0;
  private isProvided = false;
  private readonly folder: string;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
  ) {
    this.folder = environment.inside(join(job.folders.runner, 'repair-tools'));
  }

  /** Gives the path of the repaired copy. */
  async repair(wheel: string, excluded: readonly string[]): Promise<string> {
    const { job, environment } = this;
    const { repairPlatform } = job.task.settings;
    const folder = join(job.folders.runner, `repaired-${this.runs++}`);
    await mkdir(folder);
    const command = [
      ...['auditwheel', 'repair', '--wheel-dir', environment.inside(folder)],
      ...(repairPlatform ? ['--plat', repairPlatform] : []),
      ...excluded.flatMap((library) => ['--exclude', library]),
      environment.inside(wheel),
    ];
    job.log.line(`$ ${command.join(' ')}`);
    await this.run(wheel, command);
    const [repaired] = await readdir(folder);
    if (repaired === undefined) throw new JobFailure('repair', `auditwheel wrote no wheel for ${basename(wheel)}.`);
    return join(folder, repaired);
  }

  /** `additions` are by the path of each binary in the wheel, which is changed in place. */
  async addSearchPaths(wheel: string, additions: ReadonlyMap<string, readonly string[]>): Promise<void> {
    const { job, environment } = this;
    const python = await Python.find(job, environment);
    await this.run(wheel, [
      python?.executable ?? 'python3',
      await environment.place('add_search_paths.py', ADD_SEARCH_PATHS),
      environment.inside(wheel),
      await environment.place('search-paths.json', JSON.stringify(Object.fromEntries(additions))),
    ]);
    const folders = [...new Set([...additions.values()].flat())].join(', ');
    job.log.line(`Mended ${basename(wheel)}: it looks for its requirements' libraries in ${folders}.`);
  }

  /** Uses the environment's own tools, as in a manylinux image, and installs apart those that it lacks. */
  private async provide(): Promise<void> {
    const { job, environment } = this;
    const lacking: string[] = [];
    for (const tool of (job.task.settings.repair ? ['auditwheel', 'patchelf'] : ['patchelf']) as Tool[]) {
      const { stdout } = await environment.capture([tool, '--version']);
      const version = /\d+(?:\.\d+)+/.exec(stdout)?.[0];
      if (version !== undefined && admits(TOOLS[tool], version)) continue;
      if (version !== undefined)
        job.log.line(`${tool} ${version} is not used, since only ${TOOLS[tool]} can be trusted.`);
      lacking.push(tool + TOOLS[tool]);
    }
    if (lacking.length > 0 && (await environment.run(['sh', '-c', INSTALL, this.folder, ...lacking])) !== 0) {
      const advice = 'The log says why. auditwheel needs Python 3.9 or later; a recent manylinux image has both tools.';
      throw new JobFailure('repair', `pip could not install ${lacking.join(' and ')}. ${advice}`);
    }
    this.isProvided = true;
  }

  private async run(wheel: string, command: readonly string[]): Promise<void> {
    if (!this.isProvided) await this.provide();
    const { code, stdout, stderr } = await this.environment.capture(['sh', '-c', WITH_TOOLS, this.folder, ...command]);
    const said = `${stdout}${stderr}`.trim();
    if (said) this.job.log.line(said);
    await this.environment.reclaimFiles();
    if (code !== 0) throw new JobFailure('repair', `${basename(wheel)} could not be repaired. ${explain(said)}`);
  }
}

function explain(said: string): string {
  const missing = /required library "(.+)" could not be located/.exec(said)?.[1];
  if (missing) {
    return (
      `It needs ${missing}, which auditwheel cannot find. To bundle it, export LD_LIBRARY_PATH with its folder in ` +
      `"setup". If users get it in another way, add it to "repairExclude".`
    );
  }
  if (/too-recent versioned symbols/.test(said)) {
    return 'It uses a newer glibc or libstdc++ than the platform allows. Build in a manylinux image, or set a newer "repairPlatform".';
  }
  return `The repair's output ends with:\n${lastLines(said, 3)}`;
}

/** The file name of each library in these wheels, to its folder in `site-packages`. */
export function librariesOf(wheels: readonly Pick<NeededWheel, 'files'>[]): Map<string, string> {
  const paths = wheels.flatMap(({ files }) => [...files.keys()]).filter((path) => /\.so(?:\.\d+)*$/.test(path));
  return new Map(paths.map((path) => [posix.basename(path), posix.dirname(path)]));
}

/** These kept a folder of their own when CUDA 13 moved the toolkit's parts into one. */
const BESIDE_THE_TOOLKIT = new Set(['cudnn', 'cusparselt', 'nccl', 'nvshmem']);

/** The folders in `site-packages` where NVIDIA's project `provider` may put `library`; none for any other project. */
function nvidiaFolders(library: string, provider: string | undefined): string[] {
  const part = toolkitPart(library);
  // `cuda-toolkit` holds no libraries itself. It requires a project for each part, of CUDA 12 or 13.
  const projects = provider === 'cuda-toolkit' && part ? [`nvidia-${part}`, `nvidia-${part}-cu12`] : [provider ?? ''];
  return projects.flatMap((project) => {
    const [, name, major = '13'] = /^nvidia-(.+?)(?:-cu(\d+))?$/.exec(project) ?? [];
    if (name === undefined) return [];
    const shared = Number(major) >= 13 && !BESIDE_THE_TOOLKIT.has(name);
    return `nvidia/${shared ? `cu${major}` : name.replaceAll('-', '_')}/lib`;
  });
}

/** The search path by which the library at `member` of a wheel reaches `folder` of `site-packages`. */
function searchPath(member: string, folder: string): string {
  const installed = member.replace(/^[^/]+\.data\/(?:pure|plat)lib\//, '');
  return `$ORIGIN/${posix.relative(`/${posix.dirname(installed)}`, `/${folder}`)}`;
}
