// A package often swallows the error of a compiled file that fails to load, and its tests then pass without that file.
import { normalizeProject, providerOf, requirementsOf } from '../../wheels';
import type { WheelUse } from '../../wheels/use';
import { withWheel } from '../../wheels/wheel-file';
import type { Caution, JobContext } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import { isAboutDriver, unfoundLibrary } from './driver';
import { someOf } from './wheels';
import type { Testimony } from './witness';

const UNFOUND_MODULE = /^No module named '(\w+)/;

/** The error of each of a wheel's compiled files that some process tried to load, and that none did. */
export function loadErrors({ neverLoaded }: WheelUse, { unloadable }: Testimony): Map<string, string> {
  return new Map(
    neverLoaded.flatMap((library) => {
      const [path, error] = [...unloadable].find(([each]) => each.endsWith(`/${library}`)) ?? [];
      return error === undefined ? [] : [[library, error.replace(`${path}: `, '')]];
    }),
  );
}

/** Finds the compiled files that failed to load, but for those that lack an extra, or the driver where there is no GPU. */
export async function failedExtensions(
  { task }: JobContext,
  wheel: NeededWheel,
  use: WheelUse,
  testimony: Testimony,
): Promise<Caution[]> {
  const errors = [...loadErrors(use, testimony)];
  if (errors.length === 0) return [];
  const requirements = await withWheel(wheel.path, async ({ metadata }) => requirementsOf(metadata));
  const required = new Set(requirements.filter(({ isOptional }) => !isOptional).map(({ project }) => project));
  const optional = requirements.map(({ project }) => project).filter((project) => !required.has(project));
  const isForgiven = (error: string): boolean => {
    if (isAboutDriver(error)) return !task.gpu;
    const library = unfoundLibrary(error);
    if (library === undefined) return optional.includes(normalizeProject(UNFOUND_MODULE.exec(error)?.[1] ?? ''));
    return optional.includes(providerOf(library, optional) ?? '');
  };
  const failed = errors.filter(([, error]) => !isForgiven(error)).map(([library, error]) => `${library} (${error})`);
  if (failed.length === 0) return [];
  return [
    { code: 'extension-not-loaded', message: `Compiled code of ${wheel.filename} failed to load: ${someOf(failed)}.` },
  ];
}
