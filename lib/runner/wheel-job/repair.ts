import { mkdir, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { InputError } from '../../base/errors';
import { type Audit, type InspectedWheel, inspectWheel, providerOf } from '../../wheels';
import { requirementsOf } from '../../wheels/pins';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from '../job/job';
import { type NeededWheel, readNeededWheel } from '../job/needed-wheels';
import { Python, requirePip } from '../job/python';
import { lastLines } from '../processes';
import type { CompiledWheel } from './compiled';
import { librariesOf, nvidiaFolders, searchPath } from './search-paths';
import SET_SEARCH_PATHS from './set_search_paths.py';

/** auditwheel 6.1 is the last release for Python 3.8, and patchelf 0.18 damages libraries. */
const TOOLS = ['auditwheel>=6.1', 'patchelf>=0.14.5,!=0.18.*'];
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

/** Runs auditwheel on the job's own native wheels, where they were built, since that is where their libraries are. */
export async function repairWheels(
  job: JobContext,
  environment: Environment,
  wheels: readonly CompiledWheel[],
  needed: readonly NeededWheel[],
): Promise<CompiledWheel[]> {
  const own = new Map<string, InspectedWheel>();
  const siblings = [...needed];
  for (const { path } of wheels.filter(({ foreign }) => !foreign)) {
    const audited = await audit(path);
    own.set(path, audited);
    siblings.push(await readNeededWheel({ ...audited.info, job: job.task.id }, job.folders.output));
  }
  let auditwheel: Auditwheel | undefined;
  const repaired: CompiledWheel[] = [];
  for (const wheel of wheels) {
    const built = own.get(wheel.path);
    if (!built || built.audit.libraries.length === 0) {
      repaired.push(wheel);
      continue;
    }
    const requires = requirementsOf(built.metadata).flatMap(({ project, isOptional }) => (isOptional ? [] : project));
    const declared = {
      requires,
      inSiblings: librariesOf(siblings.filter(({ project }) => requires.includes(project))),
    };
    auditwheel ??= await Auditwheel.provide(job, environment);
    repaired.push({ ...wheel, path: await repair(job, auditwheel, wheel.path, built.audit, declared) });
  }
  return repaired;
}

/** What a wheel's requirements install beside it. */
interface Declared {
  readonly requires: readonly string[];
  /** The folder of each library in the wheels of this run that the wheel requires. */
  readonly inSiblings: ReadonlyMap<string, string>;
}

async function repair(
  { task }: JobContext,
  auditwheel: Auditwheel,
  path: string,
  built: Audit,
  { requires, inSiblings }: Declared,
): Promise<string> {
  const comesFromElsewhere = (library: string): boolean =>
    inSiblings.has(library) || LEFT_TO.test(providerOf(library, requires) ?? '');
  const excluded = new Set([...NEVER_BUNDLED, ...(task.settings.repairExclude ?? [])]);
  let unwanted = built.external.map(({ name }) => name).filter(comesFromElsewhere);
  for (;;) {
    for (const library of unwanted) excluded.add(library);
    const repaired = await auditwheel.repair(path, [...excluded]);
    const { libraries, findings } = (await audit(repaired)).audit;
    // A library that was copied in may have brought along one that a requirement installs.
    unwanted = libraries
      .flatMap((library) => COPIED.exec(library.path)?.slice(1).join('') ?? [])
      .map((file) => file.replace(/(?<=\.so\.\d+)\..*/, ''))
      .filter((library) => comesFromElsewhere(library) && !excluded.has(library));
    if (unwanted.length > 0) continue;

    const foldersOf = (library: string): string[] => {
      const inSibling = inSiblings.get(library);
      return inSibling === undefined ? nvidiaFolders(library, providerOf(library, requires)) : [inSibling];
    };
    const additions = libraries.map(({ path, needed }): [string, string[]] => [
      path,
      needed.flatMap(foldersOf).map((folder) => searchPath(path, folder)),
    ]);
    const prune = findings.some(({ code }) => code === 'build-path') && !task.settings.allow?.includes('build-path');
    if (prune || additions.some(([, paths]) => paths.length > 0)) {
      await auditwheel.setSearchPaths(repaired, Object.fromEntries(additions), prune);
    }
    return repaired;
  }
}

function audit(path: string): Promise<InspectedWheel> {
  return inspectWheel(path).catch((error) => {
    throw error instanceof InputError ? new JobFailure('bad-wheel', error.message) : error;
  });
}

/** auditwheel and patchelf in a job's environment. */
class Auditwheel {
  private runs = 0;

  private constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    private readonly tools: string,
  ) {}

  /** Uses the environment's own tools, as in a manylinux image, or else installs them apart from the job's packages. */
  static async provide(job: JobContext, environment: Environment): Promise<Auditwheel> {
    const tools = environment.inside(join(job.folders.runner, 'repair-tools'));
    const present = await environment.capture(['sh', '-c', 'command -v auditwheel && command -v patchelf']);
    if (present.code !== 0) {
      const python = await requirePip(job, environment, await Python.find(job, environment), 'repair a wheel');
      await environment.set(new Map([['PIP_CONSTRAINT', '']]));
      if ((await python.runPip(['install', '--quiet', '--no-compile', '--target', tools, ...TOOLS])) !== 0) {
        const advice = 'The log says why. They need Python 3.8 or later; a manylinux image has both already.';
        throw new JobFailure('repair', `pip could not install auditwheel and patchelf. ${advice}`);
      }
    }
    return new Auditwheel(job, environment, tools);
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

  /** auditwheel does not tell a library where to find what was excluded, and leaves most paths of the build in it. */
  async setSearchPaths(wheel: string, additions: Record<string, string[]>, prune: boolean): Promise<void> {
    const { job, environment } = this;
    const python = await Python.find(job, environment);
    await this.run(wheel, [
      python?.executable ?? 'python3',
      await environment.place('set_search_paths.py', SET_SEARCH_PATHS),
      environment.inside(wheel),
      await environment.place('search-paths.json', JSON.stringify({ additions, prune })),
    ]);
  }

  private async run(wheel: string, command: readonly string[]): Promise<void> {
    const { code, stdout, stderr } = await this.environment.capture(['sh', '-c', WITH_TOOLS, this.tools, ...command]);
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
