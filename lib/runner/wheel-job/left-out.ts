// The files that a build left out of a wheel, although the wheel needs them when it runs.
import { posix } from 'node:path';
import * as z from 'zod';
import { groupBy } from '../../base/collections';
import { walk } from '../../system/walk';
import { error, listed } from '../../wheels/finding-codes';
import { readWhole, type WheelFile, withWheel } from '../../wheels/wheel-file';
import type { Finding } from '../../wheels/wheel-info';
import { moduleName } from '../job/needed-wheels';
import MISSING_MODULES from '../python/missing_modules.py';
import { findCudaSource } from './compiled';
import { type CleanInstall, isForTesting, productCode } from './first-user';

const KERNEL_SOURCE = /\.(?:cu|cuh|cl|hip)$/;
const HEADER = /\.(?:h|hpp|inl|inc)$/;
const INCLUDE = /^\s*#\s*include\s*["<]([^">]+)/gm;
/** A quoted text that ends in the name of a kernel source, or in a pattern for such names. */
const QUOTED_KERNEL = /([\w*}-]*\.(?:cu|cuh|cl|hip))["']/g;

/** `source` is a copy of the job's source that the build has not touched. */
export async function findMissingFiles(install: CleanInstall, source: string | undefined): Promise<Finding[]> {
  if (source === undefined) return [];
  const { inside, beside } = leftOut(install, source);
  const kernels = await withWheel(install.wheel.path, ({ zip }) => missingKernels(install, zip, inside, source));
  return [...(await missingModules(install, inside, beside)), ...kernels];
}

/**
 * The files of the source that no wheel of the job holds, by the paths that they would have once installed. Some lie
 * `inside` a package of the wheel, and some `beside` one.
 */
function leftOut({ wheel, wheels }: CleanInstall, source: string): { inside: string[]; beside: string[] } {
  const inSource = walk(source).flatMap(({ path, type }) =>
    type === 'folder' || path.startsWith('.git/') ? [] : `/${path}`,
  );
  const byName = groupBy(inSource, (path) => posix.basename(path));
  const under = (folder: string): string[] =>
    inSource.flatMap((path) => (path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : []));
  const [inside, beside] = [new Set<string>(), new Set<string>()];
  const code = [...wheel.files.keys()].filter((path) => path.endsWith('.py'));
  for (const [top, shipped] of groupBy(code, (path) => path.split('/')[0] ?? '')) {
    const place = placeOf(top, shipped, byName);
    if (place === undefined) continue;
    for (const path of under(place)) inside.add(`${top}/${path}`);
    const neighbours = under(posix.dirname(place).replace(/^\/$/, ''));
    for (const path of neighbours) if (/^[^/]+(?:\/__init__)?\.py$/.test(path)) beside.add(path);
  }
  const isLeftOut = (path: string): boolean => !isForTesting(path) && !wheels.some(({ files }) => files.has(path));
  return { inside: [...inside].filter(isLeftOut), beside: [...beside].filter(isLeftOut) };
}

/** Where a top-level package or module lies in the source: the place that has the most of its `shipped` files. */
function placeOf(top: string, shipped: readonly string[], byName: ReadonlyMap<string, string[]>): string | undefined {
  if (top.endsWith('.py')) return byName.get(top)?.toSorted((a, b) => a.length - b.length)[0];
  const places = shipped.flatMap((path) => {
    const tail = path.slice(top.length);
    const copies = (byName.get(posix.basename(path)) ?? []).filter((copy) => copy.endsWith(tail));
    return copies.map((copy) => copy.slice(0, -tail.length));
  });
  const isNamed = (place: string): boolean => posix.basename(place) === top;
  // A build can give a folder another name, but a lone __init__.py is in any package.
  const likely = [...groupBy(places, (place) => place)].filter(
    ([place, { length }]) => isNamed(place) || (length > 1 && length > shipped.length / 2),
  );
  likely.sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || +isNamed(b) - +isNamed(a) || a.length - b.length);
  return likely[0]?.[0];
}

async function missingModules(install: CleanInstall, inside: string[], beside: string[]): Promise<Finding[]> {
  const { python, wheel, awaited } = install;
  // What seems left out may be in a wheel that another job builds from the same source.
  if (awaited.length > 0) return [];
  // A Cython module is missing if the build did not compile it.
  const namesOf = (paths: string[]): string[] =>
    paths.flatMap((path) => (/\.pyx?$/.test(path) && moduleName(path.replace(/x$/, ''))) || []);
  const question = { code: productCode(wheel), inside: namesOf(inside), beside: namesOf(beside) };
  if (question.inside.length + question.beside.length === 0) return [];
  const found = await python.askScript(
    'missing_modules.py',
    MISSING_MODULES,
    question,
    z.record(z.string(), z.string()),
  );
  return Object.entries(found)
    .sort()
    .map(([module, file]) => {
      const message = `${file} imports ${module}, which the source has and the wheel lacks. Add it to the packages or extensions that the build lists.`;
      return error('missing-file', message, file);
    });
}

async function missingKernels(
  install: CleanInstall,
  zip: WheelFile['zip'],
  inside: string[],
  source: string,
): Promise<Finding[]> {
  const { wheel } = install;
  const shipsKernels = [...wheel.files.keys()].some((path) => KERNEL_SOURCE.test(path));
  const absent = inside.filter((path) => KERNEL_SOURCE.test(path) || (shipsKernels && HEADER.test(path)));
  if (absent.length === 0) return [];
  const all = [...wheel.files.keys(), ...absent];
  const byName = groupBy(all, (path) => posix.basename(path));

  const used = new Set(await namesIn(zip, productCode(wheel), QUOTED_KERNEL));
  // Where the build compiles CUDA, a kernel source is needed afterwards only if the wheel's code names it.
  const usesAll = (shipsKernels || used.size > 0) && !(await buildCompilesKernels(install, source));
  if (usesAll) for (const name of byName.keys()) if (KERNEL_SOURCE.test(name)) used.add(name);
  // A set's loop also visits what is added during it.
  for (const name of used) for (const included of await namesIn(zip, byName.get(name), INCLUDE)) used.add(included);

  const hasNamesake = (name: string): boolean => (byName.get(name) ?? []).some((path) => wheel.files.has(path));
  const isNeeded = (name: string): boolean => used.has(name) && (usesAll || !hasNamesake(name));
  const missing = absent.filter((path) => isNeeded(posix.basename(path))).sort();
  if (missing.length === 0) return [];
  const message =
    `The wheel compiles kernels when it runs, but it lacks ${listed(missing)}, which the source has. ` +
    "Widen the build's patterns for package data.";
  return [error('missing-file', message, missing[0])];
}

async function buildCompilesKernels({ wheel, job }: CleanInstall, source: string): Promise<boolean> {
  const { native } = wheel.inspected.audit;
  if (native.some(({ cuda, hasRocm }) => cuda || hasRocm)) return true;
  const project = posix.join(source, job.task.settings.subdirectory ?? '.');
  return native.length > 0 && (await findCudaSource(project)) !== undefined;
}

/** The names of the files that `pattern` finds mentioned in those of `paths` that the wheel holds. */
async function namesIn(
  zip: WheelFile['zip'],
  paths: readonly string[] | undefined,
  pattern: RegExp,
): Promise<string[]> {
  const names: string[] = [];
  for (const path of paths?.filter((one) => zip.entries.has(one)) ?? []) {
    for (const [, name = ''] of String(await readWhole(zip, path)).matchAll(pattern)) names.push(posix.basename(name));
  }
  return names;
}
