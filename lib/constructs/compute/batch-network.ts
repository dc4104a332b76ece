import { Validations } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type { Construct } from 'constructs';

/** No region has more zones than this, so a scarce GPU is looked for in every zone that the stack knows of. */
const MAX_ZONES = 6;

/**
 * A network that costs nothing while no machine runs. A NAT gateway is billed by the hour, so the subnets are public,
 * and the machines' security group lets nothing in.
 */
export function createIdleFreeVpc(scope: Construct, id: string): ec2.Vpc {
  const vpc = new ec2.Vpc(scope, id, {
    maxAzs: MAX_ZONES,
    natGateways: 0,
    subnetConfiguration: [{ name: 'Public', subnetType: ec2.SubnetType.PUBLIC, cidrMask: 20 }],
    // No machine is in the default security group, and restricting it takes a function of its own.
    restrictDefaultSecurityGroup: false,
  });
  const reason =
    'The VPC holds only machines that accept no connection. For flow logs, give the pipeline your own vpc.';
  Validations.of(vpc).acknowledge({ id: 'AwsSolutions-VPC7', reason });
  return vpc;
}
