// A test may import helpers from its checkout. A wheel may not, since its users have no checkout.
import { JobFailure } from '../failure';
import type { Caution } from '../job/job';
import { moduleName, type NeededWheel } from '../job/needed-wheels';
import { forProbe, type Python } from '../job/python';
import type { Loads } from './loads';
import { isOfTests } from './shadows';
import { absentNamesake } from './wheels';
import type { LoadedModule, Testimony, Watch } from './witness';

const IMPORTABLE = /^\p{ID_Continue}+(?:\.\p{ID_Continue}+)*$/u;

/**
 * Fails the job if code of a wheel that ran imports a module which came from the checkout. Of a module that only looks
 * like part of the project, it gives a caution.
 */
export async function requireNothingBorrowed(
  python: Python,
  watch: Watch,
  { fromCheckout }: Testimony,
  loads: Loads,
): Promise<Caution[]> {
  const { wheels, checkouts } = watch;
  const modules = fromCheckout.filter(({ name, path }) => {
    const parts = loads.inCheckout(path)?.split('/');
    return parts && !isOfTests(parts) && IMPORTABLE.test(name);
  });
  const candidates = [...modules, ...loads.namedLikeTests];
  if (candidates.length === 0) return [];
  const all = candidates.map(({ name }) => name);
  const available = new Set(await python.ask('available', { wheels: forProbe(wheels), names: all, checkouts }));
  const borrowed = candidates.filter(({ name }) => !available.has(name));
  const names = borrowed.map(({ name }) => name);
  const cautions: Caution[] = [];
  for (const wheel of borrowed.length > 0 ? wheels : []) {
    const files = loads.modulesOf(wheel).filter((file) => !isOfTests(file.split('/')));
    const akin = borrowed.filter((module) => isAkin(module, wheel));
    const kindred = akin.map(({ name }) => name);
    const importers = await python.ask('importers', { wheel: forProbe([wheel])[0], files, names, kindred });
    const describe = ({ name, path }: LoadedModule): string =>
      `The module ${name} is not in the wheel ${wheel.filename}, and the tests took it from ${path}.`;
    for (const module of borrowed) {
      const importer = Object.hasOwn(importers, module.name) ? importers[module.name] : undefined;
      if (importer === undefined && module.name !== absentNamesake(wheel)) continue;
      const why = importer === undefined ? '' : ` The wheel's ${importer} imports it, and users have no checkout.`;
      throw new JobFailure('module-not-from-wheel', `${describe(module)}${why} Add it to the build's packages.`);
    }
    const advice = "If users need it, add it to the build's packages.";
    if (akin[0]) cautions.push({ code: 'checkout-module', message: `${describe(akin[0])} ${advice}` });
  }
  return cautions;
}

/** Whether a module is named after one of the wheel's packages, shares their namespace, or lies in a `src` folder. */
function isAkin({ name, path }: LoadedModule, { roots }: NeededWheel): boolean {
  const [top = ''] = name.split('.');
  if (top.includes('test') || isOfTests(name.split('.'))) return false;
  const isNamedAfter = (root: string): boolean => `${top.replace(/^_/, '')}_`.startsWith(`${root.split('.')[0]}_`);
  return roots.some(isNamedAfter) || (moduleName(path) ?? '').endsWith(`.src.${name}`);
}
