import { join } from 'node:path';
import { groupBy } from '../../base/collections';
import type { JobTask } from '../../records/task';
import { readWheelRecord } from '../../wheels/members';
import { eachTag, parseWheelFilename } from '../../wheels/names';
import { admits } from '../../wheels/version';
import { JobFailure } from '../context';

/** A wheel that a job needs, as it was before the job could touch it. */
export type NeededWheel = JobTask['wheels'][number] & {
  readonly path: string;
  readonly distInfo: string;
  /** What it puts in `site-packages`: each path to its SHA-256, or null for the files that installers rewrite. */
  readonly files: ReadonlyMap<string, string | null>;
  /** The names by which it is imported: `demo`, or `company.demo` where `company` is a namespace. */
  readonly roots: readonly string[];
  /** Its compiled extensions and other shared libraries, less those that auditwheel copied in. */
  readonly libraries: readonly string[];
};

export interface Interpreter {
  readonly version: string;
  /** Best first. */
  readonly tags: readonly string[];
}

const MODULE_FILE = /^(?<name>[^.]+)(?:\.py|(?:\.[\w-]+)?\.so)$/;
const SHARED_LIBRARY = /\.so(?:\.\d+)*$/;
const COPIED_IN = /\.libs\//;
/** Wheels often include these names by accident. A test must still import them from its own checkout. */
const NOT_THE_PRODUCT = /^(?:tests?|testing|conftest|test_\w*|setup|docs?|examples?|benchmarks?|scripts|tools)$/;

export async function readNeededWheel(wheel: JobTask['wheels'][number], folder: string): Promise<NeededWheel> {
  const path = join(folder, wheel.filename);
  const record = await readWheelRecord(path, wheel.audit);
  const distInfo = record.map((file) => /^([^/]+\.dist-info)\/WHEEL$/.exec(file.path)?.[1]).find(Boolean) ?? '';
  const data = `${distInfo.replace(/dist-info$/, 'data')}/`;
  const files = new Map<string, string | null>();
  for (const { path, sha256 } of record) {
    const installed = path.startsWith(data) ? /^(?:pure|plat)lib\/(.+)/s.exec(path.slice(data.length))?.[1] : path;
    const rewritten = /\.dist-info\/(?:RECORD|INSTALLER|REQUESTED|direct_url\.json)$/.test(path);
    if (installed && !installed.includes('__pycache__/')) files.set(installed, rewritten ? null : (sha256 ?? null));
  }
  const roots = importRoots(files).filter(
    (root) => root === wheel.module || !NOT_THE_PRODUCT.test(root.split('.')[0] ?? ''),
  );
  const libraries = [...files.keys()].filter((file) => SHARED_LIBRARY.test(file) && !COPIED_IN.test(file));
  return { ...wheel, path, distInfo, files, roots, libraries };
}

/** The name by which one of a wheel's files would be imported, if it is a module. */
export function moduleName(path: string): string | undefined {
  const folders = path.split('/');
  const name = MODULE_FILE.exec(folders.pop() ?? '')?.groups?.name;
  return name && (name === '__init__' ? folders : [...folders, name]).join('.');
}

/** Whether a dotted name is one of the wheel's packages or modules, or lies within one. */
export function isUnder({ roots }: Pick<NeededWheel, 'roots'>, name: string): boolean {
  return roots.some((root) => `${name}.`.startsWith(`${root}.`));
}

function importRoots(files: ReadonlyMap<string, unknown>): string[] {
  const roots = new Set<string>();
  for (const path of files.keys()) {
    const folders = path.split('/');
    const name = MODULE_FILE.exec(folders.pop() ?? '')?.groups?.name;
    if (name === undefined) continue;
    const top = folders.findIndex((_, depth) => files.has(`${folders.slice(0, depth + 1).join('/')}/__init__.py`));
    const parts = top < 0 ? [...folders, name] : folders.slice(0, top + 1);
    if (parts.every((part) => /^[\p{ID_Start}_]\p{ID_Continue}*$/u.test(part))) roots.add(parts.join('.'));
  }
  return [...roots];
}

/** For each project, the wheel that pip would choose for this interpreter. */
export function chooseWheels(wheels: readonly NeededWheel[], python: Interpreter): NeededWheel[] {
  return [...groupBy(wheels, (wheel) => wheel.project)].map(([project, candidates]) => {
    const ranked = candidates.map((wheel) => ({ wheel, rank: rankOf(wheel, python) }));
    const best = Math.min(...ranked.map(({ rank }) => rank));
    const [chosen, rival] = ranked.filter(({ rank }) => rank === best).map(({ wheel }) => wheel);
    if (!chosen || best === Number.POSITIVE_INFINITY) {
      const offered = candidates.map(({ filename, requiresPython }) =>
        requiresPython ? `${filename} (Python ${requiresPython})` : filename,
      );
      throw new JobFailure(
        'install',
        `No wheel of ${project} fits this job's Python ${python.version} (${python.tags[0]}): it was given ` +
          `${offered.join(', ')}. Build one that fits, or change the job's "python", "image" or "needs".`,
      );
    }
    if (rival) {
      throw new JobFailure(
        'install',
        `${chosen.filename} from ${chosen.job} and ${rival.filename} from ${rival.job} fit this job equally well. ` +
          'List only one of those jobs in "needs", or give this job the matrix key that tells them apart.',
      );
    }
    return chosen;
  });
}

function rankOf({ filename, requiresPython = '' }: NeededWheel, python: Interpreter): number {
  const own = eachTag(parseWheelFilename(filename).tag);
  const rank = admits(requiresPython, python.version) ? python.tags.findIndex((tag) => own.includes(tag)) : -1;
  return rank < 0 ? Number.POSITIVE_INFINITY : rank;
}
