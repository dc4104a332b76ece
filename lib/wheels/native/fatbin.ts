// nvcc embeds GPU code as "fat binaries": one container for each source file, with one entry for each target.
// NVIDIA does not document the format. docs/building.md says which toolkits this reading was compared with.
import { formatTarget, type Target } from '../gpus';
import { type Kernels, targetRunsOn } from '../runs-on';
import { type Bytes, fromLz4, Malformed, readPart, type Unzstd } from './bytes';
import type { Elf, Extent } from './elf';

/** The CUDA code of one library. */
export interface CudaCode {
  /** Such as `sm_90a`, oldest first. PTX is spelled in the same way, as cuobjdump does. */
  readonly cubins: readonly string[];
  readonly ptx: readonly string[];
  readonly kernels: Kernels;
  /** The newest version of the PTX language in it, as ten times the major number plus the minor one. */
  readonly ptxVersion?: number;
  /**
   * The major version of the CUDA toolkit, read from a cubin. It is set only if there is no PTX to tell the version.
   */
  readonly toolkit?: number;
  readonly usesZstd: boolean;
  readonly isDebug: boolean;
}

interface Payload extends Target, Extent {
  readonly version: number;
  readonly flags: number;
  readonly unpackedSize: number;
}

const CONTAINER_MAGIC = 0xba55ed50;
const [CONTAINER_HEADER, ENTRY_HEADER] = [16, 64];
/** Other kinds, such as the intermediate code of link-time optimisation, are not loaded by the driver. */
const KINDS: Record<number, Target['kind']> = { 1: 'compute', 2: 'sm' };
const FLAG = { debug: 0x2, lz4: 0x2000, zstd: 0x8000, a: 0x100000, f: 0x200000 };

/** A cubin without kernels has a few thousand bytes, so a larger one than this need not be opened. */
const MAX_EMPTY_CUBIN = 2 ** 16;
const MAX = { entries: 128, distinctContainers: 100, openedCubins: 5000, cubinForToolkit: 2 ** 20 };

export function readCudaCode(bytes: Bytes, elf: Pick<Elf, 'section'>, unzstd: Unzstd): CudaCode | undefined {
  const { linked, withKernels } = readLinked(bytes, elf.section('.nv_fatbin'), unzstd);
  // With nvcc's -rdc, the linked container has only cubins, or nothing, and the PTX is in the relocatable section.
  // Without -rdc, any relocatable code belongs to the CUDA toolkit and is ignored.
  const mayRelink = withKernels.length === 0 || withKernels.some((container) => !container.some(isPtx));
  const relinkable = mayRelink ? readRelinkable(bytes, elf.section('__nv_relfatbin')) : [];
  const units = withKernels.map((container) => (container.some(isPtx) ? container : [...container, ...relinkable]));
  if (units.length === 0 && relinkable.length > 0) units.push(relinkable);

  const all = [...linked.flat(), ...relinkable];
  if (all.length === 0) return undefined;
  const [ptx, cubins] = [all.filter(isPtx), all.filter((entry) => !isPtx(entry))];
  const names = (entries: Payload[]) => distinct(entries).map((entry) => formatTarget({ ...entry, kind: 'sm' }));
  return {
    cubins: names(cubins),
    ptx: names(ptx),
    kernels: [...new Set(units.map(signature))].sort(),
    ptxVersion: ptx.length > 0 ? ptx.reduce((newest, { version }) => Math.max(newest, version), 0) : undefined,
    toolkit: ptx.length > 0 ? undefined : toolkitOf(bytes, cubins, unzstd),
    usesZstd: all.some(({ flags }) => flags & FLAG.zstd),
    isDebug: all.some(({ flags }) => flags & FLAG.debug),
  };
}

/**
 * Reads the linked containers, and keeps one for each `keyOf`. `withKernels` leaves out the stub that nvcc adds when it
 * links, which has no kernels or PTX and may name other targets.
 */
function readLinked(bytes: Bytes, section: Extent | undefined, unzstd: Unzstd) {
  const [linked, withKernels] = [new Map<string, Payload[]>(), new Map<string, Payload[]>()];
  let opened = 0;
  const hasCode = (cubin: Payload): boolean =>
    cubin.unpackedSize > MAX_EMPTY_CUBIN ||
    ++opened > MAX.openedCubins ||
    unpack(bytes, cubin, unzstd).includes('.text.');
  for (const container of containers(bytes, section)) {
    if (withKernels.has(keyOf(container))) continue;
    const cubins = container.filter((entry) => !isPtx(entry));
    const hasKernels = cubins.length === 0 || cubins.some(hasCode);
    if (hasKernels) remember(withKernels, container);
    if (hasKernels || container.some(isPtx)) remember(linked, container);
  }
  return { linked: [...linked.values()], withKernels: [...withKernels.values()] };
}

/**
 * The PTX from which the driver can link the kernels anew. A target counts only if every source file has code for it.
 */
function readRelinkable(bytes: Bytes, section: Extent | undefined): Payload[] {
  const known = new Map<string, Payload[]>();
  for (const container of containers(bytes, section)) remember(known, container);
  const files = [...known.values()];
  return distinct(files.flat().filter(isPtx)).filter(({ sm }) =>
    files.every((container) => container.some((entry) => targetRunsOn(entry, sm))),
  );
}

function remember(known: Map<string, Payload[]>, container: Payload[]): void {
  if (known.set(keyOf(container), container).size > MAX.distinctContainers) {
    throw new Malformed(`its kernels have more than ${MAX.distinctContainers} different sets of targets`);
  }
}

/** The containers that hold any cubin or PTX. */
function* containers(bytes: Bytes, section: Extent | undefined): Iterable<Payload[]> {
  const { offset = 0, size = 0 } = section ?? {};
  const end = offset + size;
  for (let at = offset; at + CONTAINER_HEADER <= end; ) {
    const header = readPart(bytes, at, CONTAINER_HEADER, 'fat binary');
    const magic = header.readUInt32LE(0);
    if (magic === 0) {
      at = skipPadding(bytes, at, end);
      continue;
    }
    const [headerSize, next] = [header.readUInt16LE(6), at + header.readUInt16LE(6) + u64(header, 8)];
    if (magic !== CONTAINER_MAGIC || headerSize < CONTAINER_HEADER || next > end) {
      throw new Malformed(`its fat binary has no valid container at byte ${at}`);
    }
    const entries = readEntries(bytes, at + headerSize, next);
    if (entries.length > 0) yield entries;
    at = next;
  }
}

/** The linker fills the gaps between containers with zeros. */
function skipPadding(bytes: Bytes, start: number, end: number): number {
  const piece = readPart(bytes, start, Math.min(4096, end - start), 'fat binary');
  const zeros = piece.findIndex((byte) => byte !== 0);
  return start + (zeros < 0 ? piece.length : zeros);
}

function readEntries(bytes: Bytes, start: number, end: number): Payload[] {
  const entries: Payload[] = [];
  for (let at = start; at < end; ) {
    const header = readPart(bytes, at, ENTRY_HEADER, 'fat binary');
    const [offset, paddedSize] = [at + header.readUInt32LE(4), u64(header, 8)];
    if (offset < at + ENTRY_HEADER || offset + paddedSize > end || entries.length === MAX.entries) {
      throw new Malformed(`its fat binary has no valid entry at byte ${at}`);
    }
    const [kind, flags] = [KINDS[header.readUInt16LE(0)], header.readUInt32LE(40)];
    const isPacked = (flags & (FLAG.lz4 | FLAG.zstd)) !== 0;
    if (kind) {
      entries.push({
        kind,
        sm: header.readUInt32LE(28),
        suffix: (['a', 'f'] as const).find((suffix) => flags & FLAG[suffix]) ?? '',
        version: 10 * header.readUInt16LE(26) + header.readUInt16LE(24),
        flags,
        offset,
        size: isPacked ? Math.min(header.readUInt32LE(16), paddedSize) : paddedSize,
        unpackedSize: isPacked ? u64(header, 56) : paddedSize,
      });
    }
    at = offset + paddedSize;
  }
  return entries;
}

function unpack(bytes: Bytes, { offset, size, unpackedSize, flags }: Payload, unzstd: Unzstd): Buffer {
  const packed = readPart(bytes, offset, size, 'fat binary');
  if (flags & FLAG.zstd) return unzstd(packed, unpackedSize);
  return flags & FLAG.lz4 ? fromLz4(packed, unpackedSize) : packed;
}

/** Newer cubins name their toolkit in a note. Older ones put it in the ELF header's version field, as 124 for 12.4. */
function toolkitOf(bytes: Bytes, cubins: readonly Payload[], unzstd: Unzstd): number | undefined {
  const [smallest] = cubins.toSorted((a, b) => a.unpackedSize - b.unpackedSize);
  if (!smallest) return undefined;
  const isPlain = smallest.size === smallest.unpackedSize;
  if (!isPlain && smallest.unpackedSize > MAX.cubinForToolkit) return undefined;
  const cubin = unpack(bytes, { ...smallest, size: Math.min(smallest.size, MAX.cubinForToolkit) }, unzstd);
  const noted = /, release (\d\d)\.\d/.exec(cubin.toString('latin1'))?.[1];
  const major = noted ? Number(noted) : Math.floor((cubin[20] ?? 0) / 10);
  return major >= 8 ? major : undefined;
}

function distinct<T extends Target>(targets: readonly T[]): T[] {
  const byName = new Map(targets.map((target) => [formatTarget(target), target]));
  return [...byName.values()].sort(
    (a, b) => Number(isPtx(a)) - Number(isPtx(b)) || a.sm - b.sm || a.suffix.localeCompare(b.suffix),
  );
}

const isPtx = ({ kind }: Target): boolean => kind === 'compute';
const signature = (targets: readonly Target[]): string => distinct(targets).map(formatTarget).join(' ');
const u64 = (part: Buffer, at: number): number => Number(part.readBigUInt64LE(at));

/** Containers with the same key tell the audit the same things. */
function keyOf(container: readonly Payload[]): string {
  const traits = container.map(({ kind, sm, suffix, version, flags }) => {
    return `${kind}${sm}${suffix} ${version} ${flags & (FLAG.debug | FLAG.zstd)}`;
  });
  return [...new Set(traits)].sort().join();
}
