import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import { forPython, type Python, QuestionError, type Reply } from '../job/python';
import { isAboutDriver } from '../nvidia-driver';
import { isOfTests } from './shadows';

export type Moment = 'before' | 'after';

const SHOWN = 5;

/** The first few of a list, for a message. */
export function someOf(items: readonly string[], separator = '; '): string {
  const more = items.length > SHOWN ? [`and ${items.length - SHOWN} more`] : [];
  return [...items.slice(0, SHOWN), ...more].join(separator);
}

/** Fails the job if two wheels have different code at one path, since only the one installed last would be tested. */
export async function requireNoClash(
  environment: Environment,
  python: Python,
  wheels: readonly NeededWheel[],
): Promise<void> {
  for (const [index, one] of wheels.entries()) {
    for (const other of wheels.slice(0, index)) {
      const isCode = (path: string): boolean =>
        [one, other].some(
          (wheel) => wheel.libraries.includes(path) || isUnder(wheel, moduleName(path) ?? path.replaceAll('/', '.')),
        );
      const shared = [...one.files].flatMap(([path, sha256]) =>
        other.files.has(path) && other.files.get(path) !== sha256 && isCode(path) ? [path] : [],
      );
      for (const path of shared) {
        const members = [one, other].map((wheel) => [environment.inside(wheel.path), path]);
        if (path.endsWith('/__init__.py') && (await python.ask('namespaces', { members })).every(Boolean)) continue;
        throw new JobFailure(
          'wheel-changed',
          `${other.filename} and ${one.filename} both hold ${path}, with different contents, so installing one ` +
            'overwrites the other. Test each wheel in a job of its own: give the job "needs", or a matrix key.',
        );
      }
    }
  }
}

/** How the wheels are installed at one moment, and where the names of those under test lead. */
export interface Sighting extends Reply<'examine'> {
  readonly moment: Moment;
  readonly names: readonly string[];
}

export async function sightWheels(
  python: Python,
  wheels: readonly NeededWheel[],
  tested: readonly NeededWheel[],
  moment: Moment,
): Promise<Sighting> {
  const names = [...new Set([...declaredModules(tested), ...tested.flatMap(({ roots }) => roots)])];
  const modules = moment === 'after' ? tested.map(productModules) : [];
  return { moment, names, ...(await python.ask('examine', { wheels: forPython(wheels), names, modules })) };
}

function productModules(wheel: NeededWheel): string[] {
  return [...wheel.files.keys()].filter(
    (file) => isUnder(wheel, moduleName(file) ?? '') && !isOfTests(file.split('/')),
  );
}

/** Fails the job unless the installed files are those of the wheels. Gives the folders that they are installed in. */
export function requireIntact(wheels: readonly NeededWheel[], { installations, moment }: Sighting): string[] {
  const advice =
    moment === 'before'
      ? 'Another package writes the same files, or "setup" changed $WHEELS_DIR.'
      : 'The command must not reinstall or edit the package; put what it installs under "install".';
  for (const [index, { filename }] of wheels.entries()) {
    const found = installations[index]?.differences ?? [];
    if (found.length === 0) continue;
    const list = someOf(found);
    const message = `The installed files differ from the wheel ${filename} ${moment} the command: ${list}. ${advice}`;
    throw new JobFailure('wheel-changed', message);
  }
  return [...new Set(installations.flatMap(({ site }) => site ?? []))];
}

/** Fails the job unless a command in the working folder would import each `module` and package from the wheels. */
export function requireFromWheel(wheels: readonly NeededWheel[], { names, places, moment }: Sighting): void {
  const declared = declaredModules(wheels);
  for (const [index, name] of names.entries()) {
    const { kind, path } = places[index] ?? { kind: 'absent' };
    if (kind === 'wheel' || (kind !== 'elsewhere' && !declared.includes(name))) continue;
    const owners = wheels.filter(({ module, roots }) => module === name || roots.includes(name));
    const inWheel = owners.some(({ files }) => holdsModule(files, name));
    throw inWheel ? notFromWheel(`${name} from ${path} ${moment} the command`) : notInWheel(name, owners, path);
  }
}

/**
 * For a wheel with no `module`: fails the job if the package named after the project is in the checkout but not in the
 * wheel.
 */
export async function requireNamesake(python: Python, wheels: readonly NeededWheel[]): Promise<void> {
  for (const wheel of wheels) {
    const name = absentNamesake(wheel);
    if (name === undefined) continue;
    const [{ kind, path = '' } = {}] = await python.ask('locate', { wheels: forPython(wheels), names: [name] });
    if (kind === 'elsewhere' && path.endsWith('.py') && !path.includes('-packages/'))
      throw notInWheel(name, [wheel], path);
  }
}

export function absentNamesake({ module, project, files }: NeededWheel): string | undefined {
  const name = project.replaceAll('-', '_');
  return module === undefined && !holdsModule(files, name) ? name : undefined;
}

/** Imports each `module` from the wheel. Otherwise tests could skip, and so hide, a wheel that cannot be imported. */
export async function requireImportable(
  python: Python,
  wheels: readonly NeededWheel[],
  hasGpu: boolean,
): Promise<void> {
  for (const name of declaredModules(wheels)) {
    const error = await importError(python, name);
    if (error === undefined || (!hasGpu && isAboutDriver(error))) continue;
    const advice = 'The wheel may lack a file, or fail to declare a dependency.';
    const message = `The module ${name} cannot be imported from the installed wheel. ${advice}\n${error}`;
    throw new JobFailure('module-not-from-wheel', message);
  }
}

/** The end of what Python says, if it cannot import this module. */
export async function importError(python: Python, name: string): Promise<string | undefined> {
  try {
    await python.ask('load', { name });
    return undefined;
  } catch (error) {
    if (!(error instanceof QuestionError)) throw error;
    return error.said;
  }
}

function notFromWheel(what: string): JobFailure {
  return new JobFailure(
    'module-not-from-wheel',
    `A module resolves outside the installed wheel: ${what}. Remove that copy, or keep it off Python's path.`,
  );
}

function notInWheel(name: string, wheels: readonly NeededWheel[], path: string | undefined): JobFailure {
  const filenames = wheels.map(({ filename }) => filename).join(', ');
  const has = wheels.flatMap(({ roots }) => roots).join(', ') || 'no module';
  return new JobFailure(
    'module-not-from-wheel',
    `The module ${name} is not in the wheel ${filenames}, which has ${has}` +
      `${path ? `; it would be imported from ${path}` : ''}. Add it to the build's packages, or correct "module".`,
  );
}

function declaredModules(wheels: readonly NeededWheel[]): string[] {
  return [...new Set(wheels.flatMap(({ module }) => module ?? []))];
}

function holdsModule(files: NeededWheel['files'], name: string): boolean {
  const stem = name.replaceAll('.', '/');
  return [...files.keys()].some((path) => path.startsWith(`${stem}/`) || path.startsWith(`${stem}.`));
}
