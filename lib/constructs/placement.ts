// Where builds can run: checks that WheelPipeline and GpuProject share.
import { Annotations, Stack, Token } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type { IConstruct } from 'constructs';
import { GPU_REGIONS } from '../aws/codebuild/availability';
import { failSynth } from './fail-synth';

interface Network {
  readonly vpc?: ec2.IVpc;
  readonly vpcSubnets?: ec2.SubnetSelection;
  readonly securityGroups?: readonly ec2.ISecurityGroup[];
}

export function checkNetwork(scope: IConstruct, { vpc, vpcSubnets, securityGroups }: Network): void {
  if (!vpc && (vpcSubnets || securityGroups)) {
    failSynth(scope, 'vpcSubnets and securityGroups need a VPC. Give vpc as well, or leave them out.');
  }
  if (vpc?.selectSubnets(vpcSubnets).hasPublic) {
    failSynth(
      scope,
      'CodeBuild gives a build no public address, so it reaches nothing from a public subnet. ' +
        'Give vpcSubnets private subnets with a NAT gateway.',
    );
  }
}

/** Only a warning, since AWS adds regions. */
export function warnOfRegion(scope: IConstruct, compute: string): void {
  const { region } = Stack.of(scope);
  const regions = GPU_REGIONS.get(compute);
  if (!regions || Token.isUnresolved(region) || regions.includes(region)) return;
  Annotations.of(scope).addWarningV2(
    `cdk-gpu-wheels:region-${compute}`,
    `CodeBuild is not known to offer ${compute} in ${region}. It is offered in ${regions.join(', ')}.`,
  );
}
