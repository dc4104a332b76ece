// Whether a job's machine exists, and has what the job asks of it.
import type { Findings } from '../findings';
import type { Group } from '../group';
import { isCatalogued, type MachineChoice, machineOf, namesInstanceType } from '../machine';
import type { Scope } from './cell';
import { unknownInstanceType } from './instance-types';

/** Checks the `compute` of one cell. */
export function checkCompute({ description: job, path }: Group, compute: string, scope: Scope): void {
  const { instanceTypes, findings } = scope;
  const instanceType = instanceTypes.get(compute);
  if (!instanceType && namesInstanceType(compute) && !findings.isUnusable(['instanceTypes', compute])) {
    findings.check([...path, 'compute'], unknownInstanceType(compute, instanceTypes));
  }
  const machine = machineOf({ compute, instanceType });
  const count = machine.gpus?.count ?? 0;
  const wanted = job.gpus ?? job.gpuDevices?.length ?? 0;
  if (!isCatalogued(machine) || wanted <= count) return;
  const offer = ['no GPU', 'one GPU'][count] ?? `${count} GPUs`;
  findings.error(
    [...path, job.gpus === undefined ? 'gpuDevices' : 'gpus'],
    'conflict',
    `${compute} has ${offer}, and the job asks for ${wanted}. ${largerThan(compute, wanted, scope)}`,
  );
}

/** Advice for a job that wants more GPUs than it has: a machine of the same kind, if there is one. */
function largerThan(compute: string, wanted: number, { instanceTypes }: Scope): string {
  if (!instanceTypes.has(compute) && wanted <= 4) return `Set "compute" to gpu-${wanted === 1 ? 'small' : 'large'}.`;
  const enough = [...instanceTypes.values()].filter(({ gpus }) => (gpus?.count ?? 0) >= wanted);
  const choice = enough.find(({ type }) => type.split('.')[0] === compute.split('.')[0]) ?? enough[0];
  return choice ? `Set "compute" to ${choice.type}.` : 'No single machine has that many.';
}

/** A flag cannot differ between the cells of a job, so it is enough that it has a meaning in one of them. */
export function checkComputes(
  { description: job, path }: Group,
  cells: readonly MachineChoice[],
  findings: Findings,
): void {
  const machines = cells.map((cell) => machineOf(cell));
  const name = machines[0]?.name;
  if (job.requireGpuUse && machines.every((machine) => isCatalogued(machine) && !machine.gpus)) {
    const message = `${name} has no GPU, so the test could never use one. Set "compute" to gpu-small, or remove this key.`;
    findings.error([...path, 'requireGpuUse'], 'conflict', message);
  }
  if (job.spot && machines.every(({ size }) => size)) {
    const message = `"spot" does nothing on ${name}, since CodeBuild has no spot machines. Set "compute" to an EC2 instance type, such as g6.xlarge or c7i.4xlarge.`;
    findings.warn([...path, 'spot'], 'unused', message);
  }
}
