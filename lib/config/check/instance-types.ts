import { closest, distance } from 'fastest-levenshtein';
import { quote } from '../../base/quote';
import type { Findings } from '../findings';
import { INSTANCE_TYPES, type InstanceType } from '../instance-types';
import type { Description } from '../schema';

/** The instance types that we know, and those that the description declares. A declaration replaces what we know. */
export function readInstanceTypes(
  { instanceTypes }: Description,
  findings: Findings,
): ReadonlyMap<string, InstanceType> {
  if (!instanceTypes) return INSTANCE_TYPES;
  const declared = Object.entries(instanceTypes).map(([type, spec]): [string, InstanceType] => {
    const {
      architecture = 'x86_64',
      vcpus,
      memoryGib,
      gpus: count,
      gpuModel: model,
      capability,
      dollarsPerHour,
    } = spec;
    if (count === undefined && (model ?? capability) && !findings.isUnusable(['instanceTypes', type, 'gpus'])) {
      findings.error(['instanceTypes', type, 'gpus'], 'missing-key', 'Add "gpus": how many GPUs the machine has.');
    }
    const gpus = count === undefined ? undefined : { count, model, capability };
    return [type, { type, architecture, vcpus, memoryGib, gpus, dollarsPerHour }];
  });
  return new Map([...INSTANCE_TYPES, ...declared]);
}

/** What to tell someone who named an instance type that is not among `known`. */
export function unknownInstanceType(name: string, known: ReadonlyMap<string, InstanceType>): string {
  const folded = name.toLowerCase().replace(/^ml\./, '');
  const names = [...known.keys()];
  const family = names.filter((other) => other.split('.')[0] === folded.split('.')[0]);
  const nearest = closest(folded, family.length > 0 ? family : names);
  const guess = distance(folded, nearest) <= 2 ? `Did you mean "${nearest}"? ` : '';
  const sizes = family.length > 0 && !known.has(folded) ? `Its family has ${family.join(', ')}. ` : '';
  return (
    `There is no instance type ${quote(name)} in our table. ${guess}${sizes}` +
    'If EC2 has this type, describe it under "instanceTypes" at the top of the file.'
  );
}
