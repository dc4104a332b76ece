// What each manylinux tag promises, after auditwheel's policies. A tag is named by the minor number of its glibc.
import { LEGACY_MANYLINUX, parseLinuxTag } from '../names';
import type { Library } from './library';

/** What every system with a manylinux tag has. */
const SYSTEM_LIBRARIES = new Set(
  `libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libpthread.so.0 libutil.so.1 libnsl.so.1 libanl.so.1
  libresolv.so.2 libstdc++.so.6 libgcc_s.so.1 libatomic.so.1 libz.so.1 libexpat.so.1 libGL.so.1 libICE.so.6 libSM.so.6
  libX11.so.6 libXext.so.6 libXrender.so.1 libglib-2.0.so.0 libgobject-2.0.so.0 libgthread-2.0.so.0`.split(/\s+/),
);
const LOADER = /^(ld-linux.*|ld64)\.so\.\d$/;
const MUSL = /^(libc\.so|(libc\.|ld-)musl-.*)$/;

const POLICIES = [5, 12, 17, 24, 26, 27, 28, 31, 34, 35, 36, 37, 38, 39, 40, 41];

/** For each family of symbol versions, the newest version that each tag allows. Only tags that raise it are listed. */
type Limits = Record<string, Record<number, string>>;
const X86: Limits = {
  GLIBCXX: {
    5: '3.4.8',
    12: '3.4.13',
    17: '3.4.19',
    24: '3.4.22',
    27: '3.4.24',
    31: '3.4.28',
    34: '3.4.29',
    35: '3.4.30',
    39: '3.4.33',
  },
  CXXABI: {
    5: '1.3.1',
    12: '1.3.3',
    17: '1.3.7',
    24: '1.3.10',
    27: '1.3.11',
    31: '1.3.12',
    34: '1.3.13',
    39: '1.3.15',
  },
  GCC: { 5: '4.2.0', 12: '4.3.0', 17: '4.8.0', 27: '7.0.0', 35: '12.0.0', 39: '14.0.0' },
  ZLIB: { 12: '1.2.2.4', 17: '1.2.5.2', 27: '1.2.9', 37: '1.2.12' },
  LIBATOMIC: { 24: '1.2' },
};
const ARM: Limits = {
  ...X86,
  GLIBC: { 17: '2.18' },
  GLIBCXX: { ...X86.GLIBCXX, 26: '3.4.24' },
  CXXABI: { ...X86.CXXABI, 26: '1.3.11' },
  GCC: { 17: '4.7.0', 26: '7.0.0', 34: '11.0', 39: '14.0.0' },
  LIBATOMIC: { 17: '1.0', 24: '1.2' },
};
/** The versions that are not numbers. */
const NAMED: Record<string, number> = { CXXABI_TM_1: 17, CXXABI_FLOAT128: 24, GLIBC_ABI_DT_RELR: 36 };

export function isSystemLibrary(name: string): boolean {
  return SYSTEM_LIBRARIES.has(name) || LOADER.test(name) || MUSL.test(name);
}

export function libcOf({ needed }: Library): 'glibc' | 'musl' | undefined {
  if (needed.includes('libc.so.6')) return 'glibc';
  return needed.some((name) => MUSL.test(name)) ? 'musl' : undefined;
}

/** The newest glibc whose symbols the library uses, such as `2.27`. */
export function glibcOf({ versions }: Library): string | undefined {
  const numbers = versions.flatMap(({ version }) => /^GLIBC_(\d+(?:\.\d+)+)$/.exec(version)?.[1] ?? []);
  return numbers.sort(compareDotted).at(-1);
}

export function compareDotted(a: string, b: string): number {
  const [left = [], right = []] = [a, b].map((text) => text.match(/\d+/g)?.map(Number) ?? []);
  const nth = left.findIndex((number, nth) => number !== right[nth]);
  return nth < 0 ? left.length - right.length : (left[nth] ?? 0) - (right[nth] ?? -1);
}

/** A manylinux tag with the older name, if it has one, which is all that pip knows before 20.3. */
export function withAlias(platform: string): string {
  const alias = Object.keys(LEGACY_MANYLINUX).find((name) => LEGACY_MANYLINUX[name] === parseLinuxTag(platform)?.glibc);
  return alias ? `${platform.replace(/^manylinux_2_\d+/, alias)}.${platform}` : platform;
}

/** The minor number of the oldest glibc whose systems all have a symbol version. Infinity if no tag promises it. */
export function glibcFor(architecture: string, { library, version }: Library['versions'][number]): number {
  const [, family, number = ''] = /^(GLIBC|GLIBCXX|CXXABI|GCC|ZLIB|LIBATOMIC)_(.*)$/.exec(version) ?? [];
  if (!family || LOADER.test(library)) return 0;
  // The ABIs of some processors have further names, all of them old.
  if (!/^\d+(\.\d+)*$/.test(number)) return NAMED[version] ?? (/^(ARM|LDBL)_/.test(number) ? 0 : Infinity);
  const limits = Object.entries((architecture === 'aarch64' ? ARM : X86)[family] ?? {});
  const tag = limits.find(([, newest]) => compareDotted(number, newest) <= 0)?.[0];
  if (tag !== undefined) return Number(tag);
  return family === 'GLIBC' ? Number(number.split('.')[1] ?? 0) : Infinity;
}

/** The oldest tag that the symbols of libraries of one architecture allow: what auditwheel calls `sym_tag`. */
export function manylinuxTag(libraries: readonly Library[]): string | undefined {
  const architecture = libraries[0]?.architecture;
  if (!architecture || libraries.some((library) => libcOf(library) === 'musl')) return undefined;
  const oldest = libraries
    .flatMap(({ versions }) => versions)
    .reduce((max, need) => Math.max(max, glibcFor(architecture, need)), /^(x86_64|i686)$/.test(architecture) ? 5 : 17);
  if (oldest === Infinity) return undefined;
  return `manylinux_2_${POLICIES.find((policy) => policy >= oldest) ?? oldest}_${architecture}`;
}
