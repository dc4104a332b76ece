import type { Machine } from '../../config';
import type { Quota } from '../quotas';

/** EC2 limits the vCPUs that run at a time in each group of families. A new account has 0 for G and for P. */
const GROUPS = [
  { families: /^(g|vt\d)/, name: 'G and VT', onDemand: 'L-DB2E81BA', spot: 'L-3819A6DF' },
  { families: /^p\d/, name: 'P', onDemand: 'L-417A185B', spot: 'L-7212CCBC' },
  { families: /^[acdhimrtz]\d/, name: 'standard', onDemand: 'L-1216C47A', spot: 'L-34B43A08' },
];

/**
 * The quota that an attempt on this machine counts against. Undefined for an instance family that is not in `GROUPS`.
 */
export function quotaOf({ instance, spot }: Machine): Quota | undefined {
  const group = GROUPS.find(({ families }) => families.test(instance?.type ?? ''));
  if (!instance || !group) return undefined;
  return {
    name: `EC2 ${spot ? 'spot' : 'on-demand'} ${group.name}`,
    service: 'ec2',
    code: spot ? group.spot : group.onDemand,
    unit: 'vCPUs',
    needed: instance.vcpus,
    optional: spot,
  };
}

/** A job that prefers spot machines falls back on one on demand, so it counts against both quotas. */
export function quotasOf(machine: Machine): Quota[] {
  const machines = machine.spot ? [{ ...machine, spot: false }, machine] : [machine];
  return machines.flatMap((one) => quotaOf(one) ?? []);
}
