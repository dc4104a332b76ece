import { CfnOutput, Lazy, Stack } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import type { StackManifest } from '../../aws/manifest';

/** `computes` is read at synthesis, since a trigger may still add to it. */
export function createOutputs(
  scope: Construct,
  computes: ReadonlySet<string>,
  manifest: Omit<StackManifest, 'computes'>,
): void {
  const output = (id: string, value: string, description: string): CfnOutput =>
    new CfnOutput(scope, id, { value, description });
  output('StateMachineArn', manifest.stateMachineArn, 'Each execution is a run');
  output('WorkStore', manifest.workStore, 'Reports, logs and the cache');
  output('LogGroup', manifest.logGroup, 'The logs of builds');
  for (const [name, { location, indexUrl }] of Object.entries(manifest.channels)) {
    const title = name.replace(/^./, (initial) => initial.toUpperCase());
    output(`Channel${title}`, location, `Where the channel ${name} is stored`);
    output(`IndexUrl${title}`, indexUrl, `The pip index of the channel ${name}`);
  }
  const produce = (): string => Stack.of(scope).toJsonString({ ...manifest, computes: [...computes] });
  output('Manifest', Lazy.string({ produce }), 'What the gpu-wheels command reads');
}
