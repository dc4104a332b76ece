// What a job's `compute` stands for. Keys, budgets, guards and reports read the Machine, and never take its name apart.
import { distance } from 'fastest-levenshtein';
import * as z from 'zod';
import { quote } from '../base/quote';

/** The GPUs of a machine. A member is absent where it cannot be known before a job runs there. */
export const Gpus = z.object({
  count: z.int().optional(),
  model: z.string().optional(),
  /** The CUDA compute capability, such as `8.6`. */
  capability: z.string().optional(),
});
export type Gpus = z.infer<typeof Gpus>;

/** What a stack knows of a reserved fleet that it binds. */
export const Fleet = z.object({ architecture: z.enum(['x86_64', 'aarch64']), gpus: Gpus.optional() });
export type Fleet = z.infer<typeof Fleet>;

export const Machine = z.object({
  /** The `compute` as written, or `prepare`. It names the machine to people, and to the stack that made room for it. */
  name: z.string(),
  /** What starts the job. */
  backend: z.enum(['local', 'codebuild']),
  /** The on-demand size, such as `cpu-small`. Absent for a fleet. */
  size: z.string().optional(),
  /** Absent in a local run, where every job gets the user's own computer, and for a fleet that is not bound. */
  architecture: Fleet.shape.architecture.optional(),
  /** Absent if the machine is meant to have none. */
  gpus: Gpus.optional(),
  /** The list price on AWS, where we know it. A local run uses it to say what the run would have cost there. */
  dollarsPerMinute: z.number().optional(),
  /** Whether AWS may take the machine back while a job runs. */
  spot: z.boolean(),
});
export type Machine = z.infer<typeof Machine>;

/** Where a run takes place. */
export interface Site {
  readonly host: 'local' | 'aws';
  /** The fleets that the stack binds, by the name that jobs give as their `compute`. */
  readonly fleets?: Readonly<Record<string, Fleet>>;
}

type Hardware = Pick<Machine, 'architecture' | 'gpus' | 'dollarsPerMinute'>;

/** CodeBuild's on-demand sizes, with their list prices in us-east-1 in November 2026. */
const SIZES = new Map<string, Hardware>([
  ['cpu-small', { architecture: 'x86_64', dollarsPerMinute: 0.005 }],
  ['cpu-medium', { architecture: 'x86_64', dollarsPerMinute: 0.01 }],
  ['cpu-large', { architecture: 'x86_64', dollarsPerMinute: 0.02 }],
  ['cpu-xlarge', { architecture: 'x86_64', dollarsPerMinute: 0.0798 }],
  ['cpu-2xlarge', { architecture: 'x86_64', dollarsPerMinute: 0.2 }],
  ['arm-small', { architecture: 'aarch64' }],
  ['arm-medium', { architecture: 'aarch64' }],
  ['arm-large', { architecture: 'aarch64' }],
  ['arm-xlarge', { architecture: 'aarch64' }],
  ['arm-2xlarge', { architecture: 'aarch64' }],
  [
    'gpu-small',
    { architecture: 'x86_64', gpus: { count: 1, model: 'A10G', capability: '8.6' }, dollarsPerMinute: 0.05 },
  ],
  // AWS documents four V100s (7.0), but builds have been given four A10Gs (8.6), so neither is assumed.
  ['gpu-large', { architecture: 'x86_64', gpus: { count: 4 } }],
]);

/** The `compute` of the job that pins a run's sources and images. */
export const PREPARE = 'prepare';
const PREPARE_SIZE = 'cpu-small';

/** The machine that a `compute` stands for. Without a site, it is what can be said from the description alone. */
export function machineOf(compute: string, { host, fleets = {} }: Site = { host: 'aws' }): Machine {
  const size = compute === PREPARE ? PREPARE_SIZE : SIZES.has(compute) ? compute : undefined;
  const hardware: Hardware | undefined = size ? SIZES.get(size) : new Map(Object.entries(fleets)).get(compute);
  const machine = { name: compute, size, spot: false };
  if (host === 'aws') return { ...machine, backend: 'codebuild', ...hardware };
  // Nothing binds a fleet locally. Most are reserved for their GPUs, so a job that names one gets the GPUs at hand.
  const wantsGpus = !hardware || hardware.gpus;
  return { ...machine, backend: 'local', gpus: wantsGpus && {}, dollarsPerMinute: hardware?.dollarsPerMinute };
}

const SIZE_LIKE = /^(cpu|gpu|arm|arm64|x86|build_general1)?[-_. ]?(nano|micro|tiny|small|medium|large|\d*x+l(arge)?)?$/;

/** A name that is not a size is taken for a fleet's, unless it is so like a size that it is probably a mistyped one. */
export function computeProblem(name: string): string | undefined {
  if (SIZES.has(name)) return undefined;
  const folded = name.toLowerCase().slice(0, 100);
  const isMistyped = SIZE_LIKE.test(folded) || [...SIZES.keys()].some((size) => distance(folded, size) <= 2);
  if (!isMistyped && name !== PREPARE && /^[A-Za-z0-9][\w-]{0,63}$/.test(name)) return undefined;
  const family = [...SIZES.keys()].filter((size) => size.slice(0, 3) === folded.slice(0, 3));
  const sizes = family.length > 0 ? family : [...SIZES.keys()];
  return (
    `There is no compute ${quote(name)}. Choose from: ${sizes.join(', ')}. ` +
    'If you mean a reserved fleet, give it a name that is less like these, of letters, digits, "_" and "-".'
  );
}
