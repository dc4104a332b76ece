import { codeBuildQuotas, quotaOf } from '../../lib/aws/limits';
import { groupBy } from '../../lib/base/collections';
import { INSTANCE_TYPES, type InstanceType } from '../../lib/config/instance-types';
import { machineOf, SIZES } from '../../lib/config/machine';
import { code, table } from './markdown';

function sizeRow(name: string): string[] {
  const machine = machineOf(name);
  const { gpus, dollarsPerMinute = '' } = machine;
  const [quota] = codeBuildQuotas(machine);
  const hardware = gpus ? [gpus.count, gpus.model].join(' ').trim() : '';
  return [code(name), hardware, `${dollarsPerMinute}`, quota ? code(quota.code) : '', quota?.regions?.join(', ') ?? ''];
}

function quotaCodes(compute: string): string[] {
  return [false, true].map((spot) => code(quotaOf(machineOf({ compute, spot }))?.code ?? ''));
}

function instanceRow({ type, gpus, vcpus, dollarsPerHour }: InstanceType): string[] {
  const hardware = [`${gpus?.count} ${gpus?.model}`, gpus?.capability ?? '', `${vcpus}`];
  return [code(type), ...hardware, `${dollarsPerHour ?? ''}`, ...quotaCodes(type)];
}

export function machinesPage(): string[] {
  const withGpus = [...INSTANCE_TYPES.values()].filter(({ gpus }) => gpus);
  const smallest = [...groupBy(withGpus, ({ gpus }) => gpus?.model).values()].flatMap((types) => types.slice(0, 1));
  return [
    '# Machines',
    "These are the names that a job's `compute` may have. [Choosing GPUs](../guides/choosing-gpus.md) compares them, and shows\n" +
      'how to ask for quota. Prices are list prices for Linux on demand in us-east-1, and are left out where we know none.',
    '## CodeBuild sizes',
    'The prices are those of November 2026. The quotas belong to the service `codebuild`.',
    table(['Size', 'GPUs', 'Dollars a minute', 'Quota', 'Only in'], [...SIZES.keys()].map(sizeRow)),
    '## EC2 instance types',
    'This is the smallest type with each GPU, at the prices of October 2026. The quotas belong to the service `ec2`.',
    table(['Type', 'GPUs', 'Capability', 'vCPUs', 'Dollars an hour', 'Quota', 'Spot quota'], smallest.map(instanceRow)),
    'The larger types with these GPUs are known too. So are the CPU families `c`, `m` and `r` of generations 6 to 9, such as\n' +
      `\`c7i.16xlarge\`, whose quotas are ${quotaCodes('c7i.16xlarge').join(' and, for spot machines, ')}.`,
  ];
}
