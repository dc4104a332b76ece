// The EC2 instance types that a job may name as its `compute`. The hardware is as EC2's DescribeInstanceTypes gives it.
// Prices are for Linux on demand in us-east-1, taken from public copies of AWS's price list of October 2026.
import * as z from 'zod';
import { GPUS } from '../wheels/gpus';

export const Architecture = z.enum(['x86_64', 'aarch64']);
export type Architecture = z.infer<typeof Architecture>;

/** The GPUs of a machine. A member is absent where it cannot be known before a job runs there. */
export const Gpus = z.object({
  count: z.int().optional(),
  model: z.string().optional(),
  /** The CUDA compute capability, such as `8.6`. */
  capability: z.string().optional(),
});
export type Gpus = z.infer<typeof Gpus>;

export const InstanceType = z.object({
  /** Such as `g6.xlarge`. */
  type: z.string(),
  architecture: Architecture,
  vcpus: z.int(),
  memoryGib: z.number(),
  gpus: Gpus.optional(),
  dollarsPerHour: z.number().optional(),
});
export type InstanceType = z.infer<typeof InstanceType>;

/** What the name of an instance type looks like, whether or not EC2 has it. */
export const INSTANCE_TYPE_NAME = /^[a-z]+-?\d[a-z0-9-]{0,20}\.[a-z0-9-]{1,24}$/;

type GpuSize = readonly [size: string, gpus: number, memoryGib: number, dollarsPerHour?: number];

// biome-ignore format: a table
const GPU_FAMILIES: Readonly<Record<string, readonly GpuSize[]>> = {
  g4dn: [
    ['xlarge', 1, 16, 0.526], ['2xlarge', 1, 32, 0.752], ['4xlarge', 1, 64, 1.204], ['8xlarge', 1, 128, 2.176],
    ['12xlarge', 4, 192, 3.912], ['16xlarge', 1, 256, 4.352],
  ],
  g5: [
    ['xlarge', 1, 16, 1.006], ['2xlarge', 1, 32, 1.212], ['4xlarge', 1, 64, 1.624], ['8xlarge', 1, 128, 2.448],
    ['12xlarge', 4, 192, 5.672], ['16xlarge', 1, 256, 4.096], ['24xlarge', 4, 384, 8.144], ['48xlarge', 8, 768, 16.288],
  ],
  g5g: [['xlarge', 1, 8], ['2xlarge', 1, 16], ['4xlarge', 1, 32], ['8xlarge', 1, 64], ['16xlarge', 2, 128]],
  g6: [
    ['xlarge', 1, 16, 0.805], ['2xlarge', 1, 32, 0.978], ['4xlarge', 1, 64, 1.323], ['8xlarge', 1, 128, 2.014],
    ['12xlarge', 4, 192, 4.602], ['16xlarge', 1, 256, 3.397], ['24xlarge', 4, 384, 6.675], ['48xlarge', 8, 768, 13.35],
  ],
  gr6: [['4xlarge', 1, 128, 1.539], ['8xlarge', 1, 256, 2.446]],
  g6e: [
    ['xlarge', 1, 32, 1.861], ['2xlarge', 1, 64, 2.242], ['4xlarge', 1, 128, 3.004], ['8xlarge', 1, 256, 4.529],
    ['12xlarge', 4, 384, 10.493], ['16xlarge', 1, 512, 7.577], ['24xlarge', 4, 768, 15.066],
    ['48xlarge', 8, 1536, 30.131],
  ],
  g7: [
    ['2xlarge', 1, 32], ['4xlarge', 1, 64], ['8xlarge', 1, 128], ['12xlarge', 2, 192], ['24xlarge', 4, 384],
    ['48xlarge', 8, 768],
  ],
  g7e: [
    ['2xlarge', 1, 64, 3.363], ['4xlarge', 1, 128, 3.998], ['8xlarge', 1, 256, 5.268], ['12xlarge', 2, 512, 8.286],
    ['24xlarge', 4, 1024, 16.572], ['48xlarge', 8, 2048, 33.144],
  ],
  p4d: [['24xlarge', 8, 1152, 21.958]],
  p4de: [['24xlarge', 8, 1152, 27.447]],
  p5: [['4xlarge', 1, 256, 6.88], ['48xlarge', 8, 2048, 55.04]],
  p5e: [['48xlarge', 8, 2048]],
  p5en: [['48xlarge', 8, 2048, 63.296]],
  'p6-b200': [['48xlarge', 8, 2048, 113.933]],
  'p6-b300': [['48xlarge', 8, 4096, 142.416]],
};

const UP_TO_16 = ['large', 'xlarge', '2xlarge', '4xlarge', '8xlarge', '12xlarge', '16xlarge'];

/** Each generation comes as three families, such as c7i, m7i and r7i. These are its sizes above `16xlarge`. */
const CPU_GENERATIONS: Readonly<Record<string, readonly string[]>> = {
  '6i': ['24xlarge', '32xlarge'],
  '6a': ['24xlarge', '32xlarge', '48xlarge'],
  '6g': [],
  '7i': ['24xlarge', '48xlarge'],
  '7a': ['24xlarge', '32xlarge', '48xlarge'],
  '7g': [],
  '8i': ['24xlarge', '32xlarge', '48xlarge', '96xlarge'],
  '8a': ['24xlarge', '48xlarge'],
  '8g': ['24xlarge', '48xlarge'],
  '9g': ['24xlarge', '48xlarge'],
};
const GIB_PER_VCPU = { c: 2, m: 4, r: 8 };

/** The price of a family's `xlarge`. The other sizes cost in proportion to their vCPUs. */
// biome-ignore format: a table
const XLARGE_DOLLARS: Readonly<Record<string, number>> = {
  c6i: 0.17, c6a: 0.153, c6g: 0.136, c7i: 0.1785, c7g: 0.145,
  m6i: 0.192, m6a: 0.1728, m6g: 0.154, m7i: 0.2016, m7g: 0.1632,
  r6i: 0.252, r6g: 0.2016, r7g: 0.2142,
};

const vcpusOf = (size: string): number => (size === 'large' ? 2 : 4 * (Number.parseInt(size, 10) || 1));

function sized(family: string, size: string): Pick<InstanceType, 'type' | 'architecture' | 'vcpus'> {
  // A "g" after the generation stands for Graviton.
  const architecture = /^[a-z]+\d+g$/.test(family) ? 'aarch64' : 'x86_64';
  return { type: `${family}.${size}`, architecture, vcpus: vcpusOf(size) };
}

function gpuTypes(): InstanceType[] {
  return Object.entries(GPU_FAMILIES).flatMap(([family, sizes]) => {
    const gpu = GPUS.find(({ families }) => families.includes(family));
    return sizes.map(([size, count, memoryGib, dollarsPerHour]) => {
      const gpus = { count, model: gpu?.name, capability: gpu?.capability };
      return { ...sized(family, size), memoryGib, gpus, dollarsPerHour };
    });
  });
}

function cpuTypes(): InstanceType[] {
  return Object.entries(CPU_GENERATIONS).flatMap(([generation, largest]) =>
    Object.entries(GIB_PER_VCPU).flatMap(([letter, gibPerVcpu]) =>
      [...UP_TO_16, ...largest].map((size) => {
        const [vcpus, xlarge] = [vcpusOf(size), XLARGE_DOLLARS[letter + generation]];
        const dollarsPerHour = xlarge && (xlarge * vcpus) / 4;
        return { ...sized(letter + generation, size), memoryGib: vcpus * gibPerVcpu, dollarsPerHour };
      }),
    ),
  );
}

export const INSTANCE_TYPES: ReadonlyMap<string, InstanceType> = new Map(
  [...gpuTypes(), ...cpuTypes()].map((instance) => [instance.type, instance]),
);

/** What a description or a `BatchCompute` says of a type's hardware. */
interface Declaration extends Pick<InstanceType, 'vcpus' | 'memoryGib' | 'dollarsPerHour'> {
  readonly architecture?: Architecture;
  readonly gpus?: number;
  readonly gpuModel?: string;
  readonly capability?: string;
}

export function declaredType(type: string, declaration: Declaration): InstanceType {
  const { architecture = 'x86_64', vcpus, memoryGib, gpus: count, gpuModel: model, capability } = declaration;
  const gpus = count === undefined ? undefined : { count, model, capability };
  return { type, architecture, vcpus, memoryGib, gpus, dollarsPerHour: declaration.dollarsPerHour };
}

/**
 * Whether a job that asked for `wanted` can run on `other`, and alone there. It takes all of the GPUs, so no second job
 * fits beside it, as one would on a larger machine that has none.
 */
export function canStandIn(other: InstanceType, wanted: InstanceType): boolean {
  const [own, theirs] = [wanted.gpus, other.gpus];
  const hasSameGpus = own?.model !== undefined && own.model === theirs?.model && own.count === theirs.count;
  const isLargeEnough = other.vcpus >= wanted.vcpus && other.memoryGib >= wanted.memoryGib;
  return hasSameGpus && isLargeEnough && other.type !== wanted.type && other.architecture === wanted.architecture;
}

const familyOf = (type: string): string => type.replace(/\..*/, '');

/** The sizes of a type's family that can stand in for it, smallest first. */
export function largerSizes(wanted: InstanceType): InstanceType[] {
  const family = [...INSTANCE_TYPES.values()].filter(({ type }) => familyOf(type) === familyOf(wanted.type));
  return family.filter((other) => canStandIn(other, wanted));
}

/** The branch of NVIDIA's driver in Batch's own machine image, as of August 2026. */
const BATCH_DRIVER = 580;
/** The oldest branch that knows a family's GPU, where that is a later one. */
const OLDEST_DRIVERS: ReadonlyMap<string, number> = new Map([['g7', 595]]);

/** Why Batch's own machine image may find no GPU on this type. */
export function driverProblem(type: string): string | undefined {
  const needed = OLDEST_DRIVERS.get(familyOf(type));
  if (needed === undefined) return undefined;
  return `${type} needs NVIDIA's driver ${needed}, and Batch's machine image had ${BATCH_DRIVER} in August 2026.`;
}
