// An audit as `inspect` prints it, for people and for programs.
import { groupBy } from '../../base/collections';
import { type Audit, oneOfEachCode } from '../../wheels/audit';
import { printable } from '../../wheels/checks/finding';
import { GPU_GROUPS } from '../../wheels/gpus';
import { driverNeeded, driverText, lowestDriver } from '../../wheels/native/driver';
import { glibcOf } from '../../wheels/native/manylinux';
import { builtFor, runsOn, type Support } from '../../wheels/runs-on';
import type { Finding } from '../../wheels/wheel-info';
import { colors, table } from '../output';
import type { AskedGpu } from './gpu-option';

export interface Inspection {
  readonly filename: string;
  /** Absent for a file that is too large to be a wheel, which would take long to hash. */
  readonly sha256?: string;
  readonly audit: Audit;
}

const TORCH_ABIS = {
  stable: 'the stable ABI, so later releases work too',
  cxx11: 'the C++ interface of one release, with the C++11 ABI',
  'pre-cxx11': 'the C++ interface of one release, with the ABI from before C++11',
  'c++': 'the C++ interface of one release',
};

export function inspectionJson({ filename, sha256, audit }: Inspection, asked?: AskedGpu) {
  const capabilities = [...GPU_GROUPS, ...(asked ? [asked] : [])].map(({ capability }) => capability);
  return {
    filename,
    sha256,
    platformTag: audit.platformTag ?? null,
    external: audit.external.map(({ name }) => name),
    runsOn: Object.fromEntries(capabilities.map((capability) => [capability, runsOn(audit, capability)])),
    libraries: audit.libraries.map((library) => ({
      path: library.path,
      needed: library.needed,
      glibc: glibcOf(library) ?? null,
      cubins: library.cuda?.cubins ?? [],
      ptx: library.cuda?.ptx ?? [],
    })),
    findings: audit.findings,
  };
}

export function inspectionText({ filename, audit }: Inspection, asked?: AskedGpu): string {
  const findings = oneOfEachCode(audit.findings).map(findingText);
  const parts = [gpuTable(audit, asked), libraryTable(audit), factTable(audit), ...findings];
  const body = [...parts, findings.length === 0 ? 'No findings.' : ''].filter(Boolean).join('\n\n');
  return `${colors.bold(filename)}\n\n${body.replace(/^(?=.)/gm, '  ')}`;
}

function gpuTable(audit: Audit, asked: AskedGpu | undefined): string {
  if (audit.isIncomplete) return 'Not all of the wheel could be read, so it is not known which GPUs it runs on.';
  if (audit.kernels.length === 0) {
    return asked || audit.libraries.length > 0 ? 'It has no precompiled CUDA kernel that would tie it to a GPU.' : '';
  }
  const words: Record<Support, string> = {
    yes: colors.green('yes'),
    jit: colors.yellow('by JIT'),
    partly: colors.yellow('partly'),
    no: colors.red('no'),
  };
  const rows = (asked ? [asked] : GPU_GROUPS).map(({ name = 'any', capability }) => {
    const support = runsOn(audit, capability) ?? 'no';
    const driver = support === 'no' ? undefined : driverNeeded(audit, capability);
    return [name, capability, words[support], driver ? driverText(driver) : ''];
  });
  return table([['GPU', 'Capability', 'Runs', 'Lowest driver'].map(colors.dim), ...rows]);
}

/** What each library was built for, which explains a "partly". */
function libraryTable({ libraries, kernels }: Audit): string {
  if (kernels.length < 2) return '';
  const withKernels = libraries.filter(({ cuda }) => cuda?.kernels.length);
  const alike = groupBy(withKernels, ({ cuda }) => builtFor({ kernels: [[...(cuda?.kernels ?? [])]] }).join(', '));
  const rows = Array.from(alike, ([archs, own]) => [printable(firstOf(own.map(({ path }) => path))), archs]);
  return table([['Library', 'Built for'].map(colors.dim), ...rows]);
}

function factTable(audit: Audit): string {
  const { libraries, kernels, external, platformTag, torchAbi } = audit;
  const rocm = libraries.filter(({ hasRocm }) => hasRocm).map(({ path }) => path);
  const driver = kernels.length === 0 ? lowestDriver(libraries) : undefined;
  const from = groupBy(external, ({ provider }) =>
    provider === 'driver' ? 'the driver' : (provider ?? 'the machine'),
  );
  const facts = [
    ['Built for', kernels.length === 1 && builtFor(audit).join(', ')],
    ['ROCm', rocm.length > 0 && `present in ${firstOf(rocm)}, and not checked`],
    ['Lowest driver', driver && driverText(driver)],
    ['Symbols allow', platformTag],
    ['torch', torchAbi && TORCH_ABIS[torchAbi]],
    ...Array.from(from, ([provider, names]) => [`From ${provider}`, names.map(({ name }) => name).join(', ')]),
  ];
  return table(facts.flatMap(([name, value]) => (value ? [[colors.dim(String(name)), printable(String(value))]] : [])));
}

function firstOf([first, ...others]: readonly string[]): string {
  return `${first}${others.length > 0 ? ` and ${others.length} more` : ''}`;
}

function findingText({ severity, code, message }: Finding): string {
  const title = (severity === 'error' ? colors.red : colors.yellow)(`${severity} ${code}`);
  return `${title}\n${message.replace(/(.{1,100}|\S+)(?: |$)/g, '  $1\n').trimEnd()}`;
}
