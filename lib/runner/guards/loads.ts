// Judges the modules and libraries that a test's processes loaded under the names of its wheels.
import { basename } from 'node:path';
import { groupBy } from '../../base/collections';
import { sha256 } from '../../base/hash';
import type { WheelUse } from '../../wheels/use';
import { JobFailure } from '../failure';
import type { Caution } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import { howToTest } from './copies';
import { isOfTests, STAND_IN } from './shadows';
import { someOf } from './wheels';
import type { Load, Testimony, Watch } from './witness';

const STAND_IN_HASH = sha256(STAND_IN);

/** The modules of one wheel that were loaded, by their paths in it. */
export type LoadedFiles = ReadonlyMap<NeededWheel, ReadonlySet<string>>;

export interface SortedLoads {
  readonly own: LoadedFiles;
  /** The loads that took the place of a wheel's module. */
  readonly foreign: readonly [Load, NeededWheel][];
}

/** The path of a file within the source that holds it, unless it lies in an environment or outside every source. */
export function inCheckout({ checkouts }: Watch, path: string): string | undefined {
  const checkout = checkouts.find((folder) => path.startsWith(folder));
  return checkout === undefined || path.includes('-packages/') ? undefined : path.slice(checkout.length);
}

/** Tells the loads of the wheels' own bytes from those of other bytes. */
export function sortLoads(watch: Watch, { loads }: Testimony): SortedLoads {
  const members = watch.wheels.flatMap((wheel) => [...wheel.files].map(([path, hash]) => ({ wheel, path, hash })));
  const modules = groupBy(members, ({ path }) => moduleName(path));
  const own = new Map(watch.wheels.map((wheel) => [wheel, new Set<string>()]));
  const foreign: [Load, NeededWheel][] = [];
  for (const load of loads) {
    const { name, path, content } = load;
    const expected = modules.get(name) ?? [];
    const isChecked = (file: string): boolean => watch.sites.some((site) => path === `${site}/${file}`);
    const same = expected.filter((file) => (content === 'intact' ? isChecked(file.path) : content === file.hash));
    // The checkout's files may be the wheel's byte for byte, and still have beside them data that the wheel lacks.
    const isSource = inCheckout(watch, path) !== undefined;
    if (load.byTool || content === STAND_IN_HASH || (isSource && isOfTests(name.split('.')))) continue;
    if (same.length > 0 && !isSource) {
      for (const file of same) own.get(file.wheel)?.add(file.path);
      continue;
    }
    // A name that the wheel has no module for may be a plugin's, an alias, or that of code made as the tests ran.
    const usurps = expected.length > 0 ? content !== 'intact' : isSource && `.${moduleName(path)}`.endsWith(`.${name}`);
    const wheel = expected[0]?.wheel ?? watch.wheels.find((each) => isUnder(each, name));
    if (usurps && wheel) foreign.push([load, wheel]);
  }
  return { own, foreign };
}

/** Fails the job if other bytes ran in the place of a wheel's. */
export function requireOwnBytes(watch: Watch, { foreign }: SortedLoads, testimony: Testimony, command: string): void {
  for (const [{ name, path }, { filename }] of foreign) {
    if (watch.sites.some((site) => path.startsWith(`${site}/`))) {
      throw new JobFailure(
        'wheel-changed',
        `When the command imported ${name}, the file ${path} was not that of the wheel ${filename}. ` +
          'The command must not reinstall or edit the package, even for a while.',
      );
    }
    const what = `The command imported ${name} from ${path}, which is not the file that ${filename} installs.`;
    throw new JobFailure('module-not-from-wheel', `${what} ${howToTest(path, command)}`);
  }
  for (const wheel of watch.wheels) {
    for (const library of wheel.libraries) {
      const namesakes = [...testimony.libraries].filter((path) => basename(path) === basename(library));
      const path = namesakes.find((each) => inCheckout(watch, each) !== undefined);
      if (path === undefined || namesakes.some((each) => isInstalled(watch, each, library))) continue;
      throw new JobFailure(
        'module-not-from-wheel',
        `The command loaded the library ${path} from the checkout, and never the ${library} of ${wheel.filename}. ` +
          "Keep the checkout's copy off LD_LIBRARY_PATH, or do not build it in a test.",
      );
    }
  }
}

function isInstalled(watch: Watch, path: string, library: string): boolean {
  return path.endsWith(`/${library}`) && inCheckout(watch, path) === undefined;
}

export function useOf(wheel: NeededWheel, watch: Watch, { own }: SortedLoads, { libraries }: Testimony): WheelUse {
  const isLoaded = (library: string): boolean => [...libraries].some((path) => isInstalled(watch, path, library));
  // The `__init__.py` of a shared namespace is loaded along with either wheel.
  const isShared = (path: string): boolean => watch.wheels.some((other) => other !== wheel && other.files.has(path));
  const hasOwnModules = [...wheel.files.keys()].some((path) => moduleName(path) !== undefined && !isShared(path));
  const modules = [...(own.get(wheel) ?? [])].filter((path) => !hasOwnModules || !isShared(path));
  const loaded = wheel.libraries.filter(isLoaded);
  return {
    imported: modules.length > 0 || loaded.length > 0,
    loaded,
    neverLoaded: wheel.libraries.filter((library) => !loaded.includes(library)),
  };
}

export function useCautions(wheel: NeededWheel, use: WheelUse, { unloadable }: Testimony): Caution[] {
  const cautions: Caution[] = [];
  if (!use.imported && wheel.roots.length > 0) {
    cautions.push({
      code: 'never-imported',
      message:
        `${wheel.filename} was installed, but never imported: no Python process of the command was seen to load ` +
        `${someOf(wheel.roots, ', ')}. This job shows little about that wheel. Test it, or leave it out of "needs".`,
    });
  }
  const errors = use.neverLoaded.flatMap((library) => {
    const failure = [...unloadable].find(([path]) => path.endsWith(`/${library}`));
    return failure ? [`${library} (${failure[1].replace(`${failure[0]}: `, '').slice(0, 1000)})`] : [];
  });
  if (errors.length > 0) {
    cautions.push({
      code: 'extension-not-loaded',
      message: `The tests ran without compiled code of ${wheel.filename} that failed to load: ${someOf(errors)}.`,
    });
  }
  return cautions;
}
