import { InputError } from '../../base/errors';
import { type Audit, type InspectedWheel, inspectWheel, providerOf } from '../../wheels';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from '../job/job';
import { type NeededWheel, readNeededWheel } from '../job/needed-wheels';
import type { Phases } from '../phases';
import type { CompiledWheel } from './compiled';
import { RepairTools } from './repair-tools';
import { librariesOf, nvidiaFolders, searchPath } from './search-paths';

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
