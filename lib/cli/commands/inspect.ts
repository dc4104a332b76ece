// lib/wheels is imported file by file, because its index loads schemas, which takes as long as inspecting a small
// wheel.
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { groupBy, mapConcurrently } from '../../base/collections';
import { InputError } from '../../base/errors';
import { digestFile } from '../../base/hash';
import {
  type Audit,
  type InspectedWheel,
  inspectContents,
  notAllowed,
  oneOfEachCode,
  WHEELS_AT_ONCE,
} from '../../wheels/audit';
import { type Contents, readContents } from '../../wheels/contents';
import { error, printable, warning } from '../../wheels/finding-codes';
import { GPU_GROUPS, GPUS } from '../../wheels/gpus';
import { driverNeeded, driverText, lowestDriver } from '../../wheels/native/driver';
import { glibcOf } from '../../wheels/native/manylinux';
import { mixedRequirements } from '../../wheels/requirements';
import { builtFor, runsOn, type Support } from '../../wheels/runs-on';
import { MAX_SIZE } from '../../wheels/wheel-file';
import type { Finding } from '../../wheels/wheel-info';
import { allowOption } from '../options';
import { colors, EXIT, print, printJson, table } from '../output';

interface Flags {
  readonly gpu?: AskedGpu;
  readonly allow?: string[];
  readonly json?: boolean;
}

export function registerInspect(program: Command): void {
  program
    .command('inspect')
    .description('say which GPUs and systems wheels will run on, and what is wrong with them; exits 1 on an error')
    .argument('<wheel...>', 'wheel files, from any build')
    .option(
      '--gpu <gpu>',
      'ask about one GPU, such as A10G, g5.xlarge or 8.6; it is an error if no kernel runs on it',
      parseGpu,
    )
    .addOption(allowOption())
    .option('--json', 'print one JSON document, with every library and finding')
    .action(async (paths: string[], flags: Flags) => {
      const wheels = await inspectAll(paths, flags);
      if (flags.json) printJson({ wheels: wheels.map((wheel) => inspectionJson(wheel, flags.gpu)) });
      else print(wheels.map((wheel) => inspectionText(wheel, flags.gpu)).join('\n\n'));
      const hasError = wheels.some(({ audit }) => audit.findings.some(({ severity }) => severity === 'error'));
      if (hasError) process.exitCode = EXIT.failed;
    });
}

async function inspectAll(paths: readonly string[], { gpu, allow }: Flags): Promise<Inspection[]> {
  const read = await mapConcurrently(paths, WHEELS_AT_ONCE, (path) =>
    readContents(path).catch((thrown) => asDamaged(path, thrown)),
  );
  const sound = read.filter((wheel): wheel is Contents => 'info' in wheel);
  const inspected = inspectContents(sound, { allow });
  return read.map((wheel) => {
    if (!('info' in wheel)) return wheel;
    const nth = sound.indexOf(wheel);
    const own = inspected[nth] as InspectedWheel;
    const findings = [...own.audit.findings, ...askedFindings(own, inspected.slice(0, nth), gpu)];
    return { ...own.info, audit: { ...own.audit, findings: notAllowed(findings, allow) } };
  });
}

/**
 * The findings that depend on the command's other arguments: the GPU of `--gpu`, and the wheels named before this one.
 */
function* askedFindings({ info, audit }: InspectedWheel, earlier: InspectedWheel[], gpu?: AskedGpu): Iterable<Finding> {
  if (gpu && runsOn(audit, gpu.capability) === 'no') {
    const message =
      `None of its kernels can run on compute capability ${gpu.capability}: they are built for ` +
      `${builtFor(audit).join(', ')}. Use a build for that GPU, or add "${gpu.capability}" to cudaArchs.`;
    yield error('unsupported-gpu', message);
  }
  const mixed = mixedRequirements(
    info,
    earlier.map((other) => other.info),
  );
  if (mixed) yield warning('mixed-requirements', mixed);
}

/** Reports a damaged wheel as a finding, so that the others are still inspected. A missing file remains an error. */
async function asDamaged(path: string, thrown: unknown): Promise<Inspection> {
  const stats = await stat(path).catch(() => undefined);
  if (!(thrown instanceof InputError && stats?.isFile())) throw thrown;
  const findings = [{ severity: 'error', code: 'bad-wheel', message: printable(thrown.message) } as const];
  const sha256 = stats.size > MAX_SIZE ? undefined : (await digestFile(path)).sha256;
  return {
    filename: basename(path),
    sha256,
    audit: {
      libraries: [],
      native: [],
      modules: [],
      external: [],
      kernels: [],
      isIncomplete: true,
      findings,
      allowed: [],
    },
  };
}

export interface AskedGpu {
  readonly name?: string;
  readonly capability: string;
}

/** Common GPUs that AWS does not rent out, and the generations that have only one capability. */
const OTHER_GPUS: readonly (readonly [name: RegExp, capability: string])[] = [
  [/ p100 /, '6.0'],
  [/ (rtx ?20[678]0|gtx ?16[56]0) /, '7.5'],
  [/ (a30|a800) /, '8.0'],
  [/ (a10|a16|a40|rtx ?30[5-9]0|rtx ?a[2456][05]00) /, '8.6'],
  [/ (l20|l40|rtx ?40[5-9]0|ada) /, '8.9'],
  [/ (h20|h800|gh200|hopper) /, '9.0'],
  [/ gb300 /, '10.3'],
  [/ (rtx ?50[5-9]0|rtx .*blackwell) /, '12.0'],
  [/ (gb10|dgx spark) /, '12.1'],
];

/** Reads `A10G`, `RTX 4090`, `NVIDIA A100-SXM4-80GB`, `g5.xlarge`, `8.6` or `sm_86`. */
export function parseGpu(text: string): AskedGpu {
  const folded = text.trim().toLowerCase();
  const [, major, minor] = /^([1-9]\d?)\.(\d)$/.exec(folded) ?? /^(?:sm_?)?([3-9]|1\d)(\d)$/.exec(folded) ?? [];
  if (major) return { capability: `${major}.${minor}` };
  const words = ` ${folded.replace(/[^a-z\d]+/g, ' ')} `;
  const gpu = GPUS.find(
    ({ name, families }) => words.includes(` ${name.toLowerCase()} `) || families.includes(folded.replace(/\..*/, '')),
  );
  if (gpu) return gpu;
  const capability = OTHER_GPUS.find(([name]) => name.test(words))?.[1];
  if (capability) return { name: words.trim().toUpperCase(), capability };
  throw new InvalidArgumentError(
    `Give a compute capability such as 8.6, an EC2 instance type such as g5.xlarge, or one of ${GPUS.map(({ name }) => name).join(', ')}.`,
  );
}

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
