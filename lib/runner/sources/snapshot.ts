import { closeSync, openSync, readlinkSync, readSync } from 'node:fs';
import { join, posix } from 'node:path';
import { digestFile, sha256 } from '../../base/hash';
import { firstOf } from '../../base/text';
import { COMMIT_VARIABLES, isInGit, type SourceFiles } from '../../records/caches';
import type { Manifest, Snapshot } from '../../records/result';
import { inArchiveOrder, type TreeEntry } from '../../system/walk';
import { saveEntries, saveJson } from '../archive';
import type { TaskContext } from '../context';

/** The files of every source have this time, so none looks out of date beside another, unless it is a leftover. */
const SOURCE_TIME = new Date('2000-01-01T00:00:00Z');

/** Stores entries of a folder. Their identity is their names, their contents and which of them are executable. */
export async function snapshotEntries(
  folder: string,
  entries: readonly TreeEntry[],
  context: TaskContext,
  leftovers = findLeftovers(folder, entries),
): Promise<Snapshot> {
  const { archive, manifest, listing } = await archiveSource(folder, entries, context, leftovers);
  const identity = identityOf(manifest.entries);
  const formerIdentity = leftovers.state.length > 0 ? identityOf(await describe(folder, entries, manifest)) : undefined;
  return { archive, listing, identity, formerIdentity, commit: identity.slice(0, 40), compiles: compiles(entries) };
}

export function compiles(entries: readonly TreeEntry[]): true | undefined {
  return entries.some(({ path }) => /\.(c|cc|cpp|cxx|cu|pyx|rs)$/.test(path)) || undefined;
}

export async function archiveSource(
  folder: string,
  entries: readonly TreeEntry[],
  context: TaskContext,
  leftovers: Leftovers,
): Promise<Pick<Snapshot, 'archive' | 'listing'> & { manifest: Manifest }> {
  const { port, scratch, signal, log } = context;
  const { state, times } = leftovers;
  if (state.length > 0) log.line(`Leaving out what an earlier build left: ${firstOf(state, 10)}`);
  const kept = entries.filter(({ path }) => !isLeftOut(leftovers, path)).map(withPlainMode);
  const lister = new Lister();
  const options = { time: SOURCE_TIME, times, signal, onChunk: lister.onChunk };
  const saved = await saveEntries(port, folder, kept, scratch, options);
  return { ...saved, listing: await lister.save(saved.manifest, times, context) };
}

function identityOf(entries: Manifest['entries']): string {
  return sha256(JSON.stringify(entries));
}

/** The manifest that `entries` would have if none were left out. */
async function describe(folder: string, entries: readonly TreeEntry[], known: Manifest): Promise<Manifest['entries']> {
  const hashes = new Map(known.entries.map((entry) => [entry.path, entry.sha256]));
  const hashOf = async ({ path, type }: TreeEntry): Promise<string | undefined> => {
    if (type === 'file') return hashes.get(path) ?? (await digestFile(join(folder, path))).sha256;
    return type === 'link' ? sha256(readlinkSync(join(folder, path))) : undefined;
  };
  const described: Manifest['entries'] = [];
  for (const entry of inArchiveOrder(entries.map(withPlainMode))) {
    described.push({ path: entry.path, type: entry.type, mode: entry.mode, sha256: await hashOf(entry) });
  }
  return described;
}

/** Keeps only whether a file is executable. The rest of its mode depends on the umask of whoever made it. */
function withPlainMode(entry: TreeEntry): TreeEntry {
  if (entry.type === 'link') return entry;
  return { ...entry, mode: entry.type === 'folder' || entry.mode & 0o100 ? 0o755 : 0o644 };
}

/**
 * What an earlier build left in a source. Build tools judge by file times whether such a file is out of date, and a
 * snapshot has no true times, so they would take it for fresh and ship old code.
 */
export interface Leftovers {
  /** Files and folders that hold nothing but a build tool's state. They are left out, with all that is in them. */
  readonly state: readonly string[];
  /** Files that a build may have made. They stay, since a project may ship them, but are dated before its sources. */
  readonly times: ReadonlyMap<string, Date>;
}

/** Each is older than what it is made from. A zip archive can hold no time before 1980. */
const COMPILED_TIME = new Date('1980-01-03T00:00:00Z');
const GENERATED_TIME = new Date('1990-01-01T00:00:00Z');

const COMPILED = /\.(o|obj|lo|a|lib|so(\.\d+)*|dylib|dll|pyd|gch|pch|ptx|cubin|fatbin|hsaco)$/;
const C_FAMILY = /\.(c|cc|cpp|cxx|h)$/;
const PROJECT_FILES = ['setup.py', 'setup.cfg', 'pyproject.toml'];
/** What lies here is the data of a test, however much it looks like the remains of a build. */
const TEST_DATA = /(^|\/)(tests?|testing|test_?data|fixtures)\//;

/** In an sdist, generated C is the source, because whoever builds from one need not have Cython. */
export function findLeftovers(folder: string, entries: readonly TreeEntry[], isSdist = false): Leftovers {
  const files = entries.filter(({ path, type }) => type === 'file' && !path.split('/').includes('.git'));
  const state = buildState(files.map(({ path }) => path).filter((path) => !TEST_DATA.test(path)));
  const begins = (path: string, text: string): boolean => headOf(join(folder, path)).startsWith(text);
  const times = new Map<string, Date>();
  for (const { path, mode } of files) {
    if (COMPILED.test(path) || (mode & 0o100 && begins(path, '\x7fELF'))) times.set(path, COMPILED_TIME);
    else if (!isSdist && C_FAMILY.test(path) && begins(path, '/* Generated by Cython')) times.set(path, GENERATED_TIME);
  }
  return { state, times };
}

export function isLeftOut({ state }: Leftovers, path: string): boolean {
  return state.some((place) => path === place || path.startsWith(`${place}/`));
}

/** A name alone proves nothing, as `build` may hold a project's own scripts. Each tool is known by what it writes. */
function buildState(files: readonly string[]): string[] {
  const all = new Set(files);
  const isProject = (folder: string): boolean => PROJECT_FILES.some((name) => all.has(posix.join(folder, name)));
  const places = files.flatMap((path) => [
    ...ofNativeTools(path, all),
    ...ofSetuptools(path, all, isProject),
    ...ofEggInfo(path, all, isProject),
  ]);
  return [...new Set(places)].sort();
}

/** The records by which CMake, Ninja, Meson, Cargo and scikit-build know what they have built. */
const NATIVE_STATE = [
  /^(.*?\/)??\.ninja_(log|deps)$/,
  /^(.*?\/)??CMakeFiles(?=\/(cmake\.check_cache$|[^/]+\.dir\/))/,
  /^(.*?\/)??meson-private(?=\/coredata\.dat$)/,
  /^(.*?\/)??target\/([^/]+\/){1,2}\.fingerprint(?=\/)/,
  /^(.*?\/)??_skbuild(?=\/[^/]+\/(cmake-build|cmake-install|setuptools)\/)/,
];

function ofNativeTools(path: string, all: ReadonlySet<string>): string[] {
  if (posix.basename(path) === 'CMakeCache.txt' && all.has(posix.join(path, '../CMakeFiles/cmake.check_cache')))
    return [path];
  return NATIVE_STATE.flatMap((pattern) => pattern.exec(path)?.[0] ?? []);
}

/** setuptools ships all that its staging folders hold, even a module that the project has since deleted. */
function ofSetuptools(path: string, all: ReadonlySet<string>, isProject: (folder: string) => boolean): string[] {
  const staged = /^(.*\/)?build\/(lib|(?:lib|temp|bdist)\.(?:linux|macosx|win)[^/]*|scripts-\d\.\d+)\/(.+)$/.exec(path);
  const [, project = '', stage, inner = ''] = staged ?? [];
  if (!stage || !isProject(project)) return [];
  const place = `${project}build/${stage}`;
  const copies = ['', 'src/', 'lib/', 'python/'].map((top) => project + top + inner).filter((copy) => all.has(copy));
  // A project may have a `build/lib` of its own. That of setuptools holds copies of the project's modules.
  if (stage === 'lib') return inner.endsWith('.py') && copies.length > 0 ? [place] : [];
  // `build_ext --inplace` copies each extension from here to its place among the sources.
  return [place, ...(/\.(cpython-[^/.]+|abi3)\.so$/.test(inner) ? copies : [])];
}

/** setuptools packs whatever an old `SOURCES.txt` lists. An unpacked sdist, which has a `PKG-INFO`, relies on that. */
function ofEggInfo(path: string, all: ReadonlySet<string>, isProject: (folder: string) => boolean): string[] {
  if (!path.endsWith('.egg-info/SOURCES.txt')) return [];
  const place = posix.dirname(path);
  const project = [posix.dirname(place), posix.join(place, '../..')].find(isProject);
  return project === undefined || all.has(posix.join(project, 'PKG-INFO')) ? [] : [place];
}

function headOf(path: string): string {
  const head = Buffer.alloc(32);
  const descriptor = openSync(path, 'r');
  try {
    return head.toString('latin1', 0, readSync(descriptor, head));
  } finally {
    closeSync(descriptor);
  }
}

// Lists a source's files as they are archived, so that the cache can tell whether a change touched what a job opened.

const EMPTY = sha256('');
/** Enough of the chunk before to hold a name that two chunks share. */
const OVERLAP = 256;
/** Of what `.git` holds, tools look for these without opening them. */
const GIT_MARKS = /(?:^|\/)\.git(?:\/shallow)?$/;

export class Lister {
  private readonly variables = new Map<string, Set<string>>();
  private last?: { path: string; chunk: Buffer };
  private embeds?: true;

  readonly onChunk = (path: string, chunk: Buffer): void => {
    const bytes = this.last?.path === path ? Buffer.concat([this.last.chunk.subarray(-OVERLAP), chunk]) : chunk;
    this.last = { path, chunk };
    if (bytes.includes('incbin') || bytes.includes('INCBIN')) this.embeds = true;
    if (!bytes.includes('_COMMIT') && !bytes.includes('SOURCE_DATE_EPOCH')) return;
    const names = bytes.toString('latin1').match(COMMIT_VARIABLES) ?? [];
    if (names.length > 0) this.variables.set(path, new Set([...(this.variables.get(path) ?? []), ...names]));
  };

  /** `times` holds the files that are dated unlike the others. */
  async save(
    { entries }: Manifest,
    times: ReadonlyMap<string, Date>,
    { port, scratch }: TaskContext,
  ): Promise<NonNullable<Snapshot['listing']>> {
    const files = entries.flatMap(({ path, type, mode, sha256: hash }): SourceFiles => {
      if (isInGit(path)) return GIT_MARKS.test(path) ? [{ path, shape: type }] : [];
      if (type !== 'file') return [{ path, shape: `${type} ${hash ?? ''}` }];
      // tar and `test -s` do not open a file to find that it is empty.
      const shape = [mode.toString(8), hash === EMPTY ? 'empty' : [], times.get(path)?.getTime() ?? []]
        .flat()
        .join(' ');
      const variables = this.variables.get(path);
      return [{ path, shape, content: hash, variables: variables && [...variables] }];
    });
    const outline = sha256(JSON.stringify(files.map(({ path, shape }) => [path, shape])));
    return { outline, files: await saveJson(port, files, scratch), embeds: this.embeds };
  }
}
