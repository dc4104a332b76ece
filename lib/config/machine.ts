// What a job's `compute` stands for. Keys, budgets, guards and reports read the Machine, and never take its name apart.

import { distance } from 'fastest-levenshtein';
import * as z from 'zod';
import { memberOf } from '../base/collections';
import { quote } from '../base/text';
import { Architecture, Gpus, INSTANCE_TYPES, InstanceType } from './instance-types';

/** What a stack knows of a reserved fleet that it binds. */
export const Fleet = z.object({ architecture: Architecture, gpus: Gpus.optional() });
export type Fleet = z.infer<typeof Fleet>;

/** What a stack knows of a `BatchCompute` that it binds. */
export const BatchBinding = InstanceType.extend({
  /** How long a job waits for a machine, if not for the default time. */
  queueSeconds: z.int().optional(),
  /** It has no spot machines, so a job that asks for one runs on demand. */
  onDemandOnly: z.boolean().optional(),
  /** The minor number of the glibc that a job with no image gets, where we know it. */
  glibc: z.int().optional(),
});
export type BatchBinding = z.infer<typeof BatchBinding>;

export const Machine = z.object({
  /** The `compute` as written, or `prepare`. It names the machine to people, and to the stack that made room for it. */
  name: z.string(),
  /** What starts the job. */
  backend: z.enum(['local', 'codebuild', 'batch']),
  /** CodeBuild's on-demand size, such as `cpu-small`. Absent for a fleet and for an EC2 instance. */
  size: z.string().optional(),
  /** The EC2 instance that AWS Batch starts for the job. */
  instance: BatchBinding.pick({ type: true, vcpus: true, memoryGib: true, queueSeconds: true, glibc: true }).optional(),
  /** Absent in a local run, where every job gets the user's own computer, and for a fleet that is not bound. */
  architecture: Architecture.optional(),
  /** Absent if the machine is meant to have none. */
  gpus: Gpus.optional(),
  /** The on-demand price on AWS, where we know it. A local run uses it to say what the run would have cost there. */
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
  /** Likewise, the `BatchCompute` constructs that it binds. */
  readonly batchComputes?: Readonly<Record<string, BatchBinding>>;
}

type Hardware = Pick<Machine, 'architecture' | 'gpus' | 'dollarsPerMinute'>;

/** CodeBuild's on-demand sizes, with their list prices in us-east-1 in November 2026. */
export const SIZES: ReadonlyMap<string, Hardware> = new Map<string, Hardware>([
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

/** What a job says of its machine. */
export interface MachineChoice {
  readonly compute: string;
  /** What the description knows of the instance type that `compute` names, if it names one. */
  readonly instanceType?: InstanceType;
  readonly spot?: boolean;
}

/** The machine that a `compute` stands for. Without a site, it is what can be said from the description alone. */
export function machineOf(choice: string | MachineChoice, site: Site = { host: 'aws' }): Machine {
  const machine = awsMachineOf(typeof choice === 'string' ? { compute: choice } : choice, site);
  return site.host === 'aws' ? machine : onThisComputer(machine);
}

function awsMachineOf({ compute: name, instanceType, spot = false }: MachineChoice, site: Site): Machine {
  const batch: BatchBinding | undefined =
    memberOf(site.batchComputes, name) ?? instanceType ?? INSTANCE_TYPES.get(name);
  if (batch) {
    const { architecture, gpus, dollarsPerHour, onDemandOnly, ...instance } = batch;
    const dollarsPerMinute = dollarsPerHour && dollarsPerHour / 60;
    return { name, backend: 'batch', instance, architecture, gpus, dollarsPerMinute, spot: spot && !onDemandOnly };
  }
  const size = name === PREPARE ? PREPARE_SIZE : SIZES.has(name) ? name : undefined;
  return { name, backend: 'codebuild', size, ...(size ? SIZES.get(size) : memberOf(site.fleets, name)), spot: false };
}

/** What stands in for a machine of AWS in a local run: the user's own computer, with whatever GPUs it has. */
function onThisComputer(machine: Machine): Machine {
  const { name, size, instance, gpus, architecture, dollarsPerMinute } = machine;
  // Most names are bound for the sake of their GPUs, so a job whose hardware is unknown gets the GPUs at hand.
  const wantsGpus = gpus !== undefined || architecture === undefined;
  return { name, backend: 'local', size, instance, gpus: wantsGpus ? {} : undefined, dollarsPerMinute, spot: false };
}

/** Whether it is a size or an instance type, whose hardware we know. Any other name means only what a stack binds to it. */
export function isCatalogued({ size, instance }: Machine): boolean {
  return size !== undefined || instance !== undefined;
}

const SIZE_LIKE = /^(cpu|gpu|arm|arm64|x86|build_general1)?[-_. ]?(nano|micro|tiny|small|medium|large|\d*x+l(arge)?)?$/;

/** A name with a dot is taken for an instance type, and checked against those that the description knows. */
export function namesInstanceType(name: string): boolean {
  return /^(ml\.)?[a-z]+-?\d[\w-]{0,20}\.[\w-]{1,24}$/i.test(name);
}

/** Any other name is one that the stack binds, unless it is so like a size that it is probably a mistyped one. */
export function computeProblem(name: string): string | undefined {
  if (SIZES.has(name) || namesInstanceType(name)) return undefined;
  const folded = name.toLowerCase().slice(0, 100);
  const isMistyped = SIZE_LIKE.test(folded) || [...SIZES.keys()].some((size) => distance(folded, size) <= 2);
  if (!isMistyped && name !== PREPARE && /^[A-Za-z0-9][\w-]{0,63}$/.test(name)) return undefined;
  const family = [...SIZES.keys()].filter((size) => size.slice(0, 3) === folded.slice(0, 3));
  const sizes = family.length > 0 ? family : [...SIZES.keys()];
  return (
    `There is no compute ${quote(name)}. Choose from: ${sizes.join(', ')}. ` +
    'An EC2 instance type such as g6.xlarge works too. ' +
    'If you mean a reserved fleet or a BatchCompute, give it a name that is less like these, of letters, digits, "_" and "-".'
  );
}
