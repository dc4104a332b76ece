import { formatCudaArch, parseCudaArch, parseTarget, type Target } from './gpus';
import type { AuditSummary, WheelInfo } from './wheel-info';

/** `yes`: cubins for all kernels. `jit`: the driver compiles PTX to fill the gaps. `partly`: some kernels cannot run. */
export type Support = 'yes' | 'jit' | 'partly' | 'no';

/** The kernels of one library: for each distinct kind of source file, its targets joined by spaces. */
export type Kernels = readonly string[];

type WithKernels = Pick<AuditSummary, 'kernels' | 'cudaLibraries'> | undefined;

/** The chips of Jetson and DRIVE boards. Their cubins run on no other GPU, even of the same major version. */
const TEGRA = [32, 53, 62, 72, 87, 101];
const BEST_FIRST: readonly Support[] = ['yes', 'jit', 'partly', 'no'];

export function targetRunsOn({ kind, sm, suffix }: Target, gpuSm: number): boolean {
  const staysInFamily = kind === 'sm' || suffix === 'f';
  if (suffix === 'a' || (staysInFamily && TEGRA.includes(sm))) return sm === gpuSm;
  return sm <= gpuSm && (!staysInFamily || Math.floor(sm / 10) === Math.floor(gpuSm / 10));
}

export function targetsOf(unit: string): Target[] {
  return unit.split(' ').flatMap((target) => parseTarget(target) ?? []);
}

export function librarySupport(kernels: Kernels, gpuSm: number): Support {
  return combined(
    kernels.map((unit) => {
      const usable = targetsOf(unit).filter((target) => targetRunsOn(target, gpuSm));
      if (usable.length === 0) return 'no';
      return usable.some(({ kind }) => kind === 'sm') ? 'yes' : 'jit';
    }),
  );
}

/** How well a GPU is served by the best of several builds of one library, of which a wheel loads one. */
export function bestSupport(builds: readonly { readonly kernels: Kernels }[], gpuSm: number): Support {
  return BEST_FIRST.find((support) => builds.some(({ kernels }) => librarySupport(kernels, gpuSm) === support)) ?? 'no';
}

function combined(parts: readonly Support[]): Support {
  if (parts.every((part) => part === 'no')) return 'no';
  if (parts.some((part) => part === 'no' || part === 'partly')) return 'partly';
  return parts.includes('jit') ? 'jit' : 'yes';
}

/** Whether a wheel runs on a capability such as `8.6`. Undefined if it has no precompiled kernel, or was not audited. */
export function runsOn(audit: WithKernels, capability: string): Support | undefined {
  const gpu = parseCudaArch(capability);
  if (!gpu || !audit?.kernels?.length) return undefined;
  const libraries = audit.cudaLibraries ?? audit.kernels.map((kernels) => [{ kernels }]);
  const withKernels = libraries.map((builds) => builds.filter(({ kernels }) => kernels.length > 0));
  return combined(withKernels.flatMap((builds) => (builds.length > 0 ? bestSupport(builds, gpu.sm) : [])));
}

/** All that a wheel holds code for, spelled as in `cudaArchs`: `8.0`, `9.0+PTX`, and `7.5 PTX` for PTX alone. */
export function builtFor(audit: WithKernels): string[] {
  const targets = (audit?.kernels ?? []).flat().flatMap(targetsOf);
  const has = (kind: Target['kind'], { sm, suffix }: Target): boolean =>
    targets.some((other) => other.kind === kind && other.sm === sm && other.suffix === suffix);
  const spelled = targets
    .toSorted((a, b) => a.sm - b.sm || a.suffix.localeCompare(b.suffix))
    .map((target) =>
      has('sm', target)
        ? formatCudaArch({ ...target, ptx: has('compute', target) })
        : `${formatCudaArch({ ...target, ptx: false })} PTX`,
    );
  return [...new Set(spelled)];
}

/**
 * Returns a message if none of the wheel's kernels can run on this GPU, unless the test's `allow`, or that of the
 * wheel's job, lists `unsupported-gpu`.
 */
export function gpuRefusal(
  { filename, audit }: Pick<WheelInfo, 'filename' | 'audit'>,
  gpu: { readonly name?: string; readonly capability: string },
  allow: readonly string[] = [],
): string | undefined {
  const isAllowed = [...allow, ...(audit?.allowed ?? [])].includes('unsupported-gpu');
  if (isAllowed || runsOn(audit, gpu.capability) !== 'no') return undefined;
  return (
    `None of the kernels of ${filename} can run on this test's ${gpu.name ?? 'GPU'}, whose compute capability is ` +
    `${gpu.capability}: they are built for ${builtFor(audit).join(', ')}. Add "${gpu.capability}" to the wheel job's ` +
    'cudaArchs, or test on another GPU. If the test needs none of those kernels, write allow: [unsupported-gpu].'
  );
}
