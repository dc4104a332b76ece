import { Token } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import type { BatchBinding } from '../../config';
import { machineOf } from '../../config';
import { unknownInstanceType } from '../../config/check/instance-types';
import type { Pipeline } from '../../config/pipeline';
import type { BatchCompute } from '../batch-compute';
import { failSynth } from '../fail-synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

const alreadyBound = new WeakSet<BatchCompute>();

/** What runs need to know of each `BatchCompute` that a pipeline binds. One that cannot work ends synthesis. */
export function describeBatchComputes(
  scope: IConstruct,
  { instanceTypes }: Pipeline,
  { batchComputes, fleets = {} }: WheelPipelineProps,
): Record<string, BatchBinding> | undefined {
  const describe = ([name, compute]: [string, BatchCompute]): [string, BatchBinding] => {
    if (alreadyBound.has(compute)) {
      failSynth(
        scope,
        `The BatchCompute ${compute.node.path} is bound twice. A job can read whatever earlier jobs left on its ` +
          'machine, so pipelines share no machines. Make one BatchCompute for each name in each pipeline.',
      );
    }
    alreadyBound.add(compute);
    if (machineOf(name).size || Object.hasOwn(fleets, name)) {
      failSynth(scope, `batchComputes binds "${name}", which is a CodeBuild size or a fleet. Choose another name.`);
    }
    const type = `${compute._props.instanceType}`;
    if (Token.isUnresolved(type)) failSynth(compute, 'instanceType is a token. Give the type itself.');
    if (instanceTypes.has(name) && name !== type) {
      failSynth(scope, `batchComputes binds "${name}" to machines of type ${type}. Choose another name.`);
    }
    const known = instanceTypes.get(type) ?? failSynth(compute, unknownInstanceType(type, instanceTypes));
    return [name, { ...known, queueSeconds: compute._props.queueTimeout?.toSeconds() }];
  };
  return batchComputes && Object.fromEntries(Object.entries(batchComputes).map(describe));
}
