// What ties a wheel to a release of torch, and the requirement that says so.

import { error } from '../finding-codes';
import { isTorchLibrary } from '../native/providers';
import { admits, formatVersion, isPrerelease, parseVersion } from '../version';
import type { Finding } from '../wheel-info';
import type { Subject } from './subject';

/**
 * Which of torch's interfaces a wheel uses. `c++` means that its symbols do not show which of the two C++ ABIs it is.
 */
export type TorchAbi = 'stable' | 'cxx11' | 'pre-cxx11' | 'c++';

/** The first and a late patch release of each torch that there is or may be, by minor release. */
const RELEASES = [1, 2, 3].flatMap((major) =>
  Array.from({ length: 60 }, (_, minor) => [`${major}.${minor}.0`, `${major}.${minor}.99`]),
);
/** A build can aim at the stable ABI of an older torch than its own, but of none as old as this. */
const BEFORE_STABLE_ABI = '2.8.0';

export function isTorchSymbol(symbol: string): boolean {
  return /^_Z(?:T[VIS]|GV)?N?K?(?:3c10|2at|5torch|6caffe2)/.test(symbol);
}

export function torchAbiOf({ native, defines, bundled }: Subject): TorchAbi | undefined {
  const imports = native.flatMap(({ symbols }) => symbols?.imports ?? []);
  const cxx = imports.filter((symbol) => isTorchSymbol(symbol) && !defines(symbol));
  if (cxx.some((symbol) => symbol.includes('cxx11'))) return 'cxx11';
  // `Ss` is the old std::string.
  if (cxx.length > 0) return cxx.some((symbol) => symbol.includes('Ss')) ? 'pre-cxx11' : 'c++';
  const callsTorch = imports.some((symbol) => /^(aoti_)?torch_/.test(symbol) && !defines(symbol));
  const linksTorch = native.some(({ needed }) => needed.some((name) => isTorchLibrary(name) && !bundled.has(name)));
  return callsTorch || linksTorch ? 'stable' : undefined;
}

/** Where PyTorch serves a release that was built for one accelerator, such as 2.8.0+cu126. PyPI has no such builds. */
export function torchIndexOf(version: string): string | undefined {
  const label = /^[\d.]+\+(cpu|cu\d+|rocm[\d.]+|xpu)$/.exec(version)?.[1];
  return label && `https://download.pytorch.org/whl/${label}`;
}

type Requirer = Pick<Subject, 'requirements' | 'optionalRequirements'>;

/** The versions that each requirement on torch admits. Extras count only where torch is not required without one. */
function rangesOf({ requirements, optionalRequirements }: Requirer): string[] {
  const [always = [], inExtras = []] = [requirements, optionalRequirements].map((list) =>
    list.flatMap(({ project, clauses }) => (project === 'torch' ? clauses.join() : [])),
  );
  return always.length > 0 ? always : inExtras;
}

/** torch's C++ interface changes with each minor release, so a range must admit no more than one. */
function isPin(range: string): boolean {
  return RELEASES.filter((versions) => versions.some((version) => admits(range, version))).length <= 1;
}

/** What must be added to a wheel's requirement on torch, given the version that built it. Undefined if nothing. */
export function torchClause(wheel: Requirer, abi: TorchAbi, built: string): string | undefined {
  const ranges = rangesOf(wheel);
  const version = parseVersion(built);
  // A nightly has the interface of its own day, and not that of the release that it leads to.
  const named = isPrerelease(built) ? formatVersion({ ...version, local: [] }) : version.release.slice(0, 2).join('.');
  const isEnough = abi === 'stable' ? (range: string): boolean => !admits(range, BEFORE_STABLE_ABI) : isPin;
  if (ranges.length > 0 && ranges.every(isEnough)) return undefined;
  return abi === 'stable' ? `>=${named}` : `==${named}${isPrerelease(built) ? '' : '.*'}`;
}

/** `built` is the version of the torch that built the wheel, where that is known. */
export function* checkTorch(wheel: Requirer, abi: TorchAbi | undefined, built?: string): Iterable<Finding> {
  if (abi === undefined || abi === 'stable') return;
  const ranges = rangesOf(wheel);
  if (built !== undefined && ranges.length > 0 && !ranges.some((range) => admits(range, built))) {
    const message =
      `The wheel was built with torch ${built} and works with no other release, but its requirement on torch excludes ` +
      'that one. Build it with a torch that it admits: name that in "install", and set "isolation: false".';
    yield error('wrong-torch', message);
  } else if (!ranges.some(isPin)) {
    const message =
      "The wheel uses torch's C++ interface, which changes with each release, but it lets pip choose another torch. " +
      'Require the release that it was built with, as in torch==2.8.*.';
    yield error('torch-unpinned', message);
  }
}
