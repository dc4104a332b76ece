// How jobs reach the network: their subnets, and the mirror that their variables name.

import { Annotations, Aws } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { IConstruct } from 'constructs';
import { failSynth, TOKEN_PATTERN as TOKEN } from './synth';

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

const WAY_TO_PACKAGES = /^(PIP_(INDEX_URL|NO_INDEX|PROXY)|(HTTPS|ALL)_PROXY)$/i;

/** Only a warning, since a transit gateway or the images' own settings may lead out. */
export function warnOfIsolation(scope: IConstruct, { vpc, vpcSubnets }: Network, variables: readonly string[]): void {
  const isIsolated = vpc?.selectSubnets(vpcSubnets).subnets.some((subnet) => vpc.isolatedSubnets.includes(subnet));
  if (!isIsolated || variables.some((name) => WAY_TO_PACKAGES.test(name))) return;
  Annotations.of(scope).addWarningV2(
    'cdk-gpu-wheels:isolated',
    'Jobs run in isolated subnets, from which they cannot reach PyPI. ' +
      'Set PIP_INDEX_URL to a mirror, or HTTPS_PROXY to a proxy, in the prop env.',
  );
}

// Any part of the address may be a token, such as the name of a domain that the stack makes.
const NAME = String.raw`(?:[\w.-]|${TOKEN})+`;
const CODEARTIFACT_INDEX = new RegExp(
  String.raw`https://(${NAME})-(\d{12}|${TOKEN})\.d\.codeartifact\.([a-z\d-]+|${TOKEN})\.(?:amazonaws\.com|${TOKEN})/pypi/(${NAME})/`,
  'g',
);

/** Lets `role` install from the CodeArtifact indexes that `env` names. Another account's domain must allow it too. */
export function grantMirrors(role: iam.IGrantable, env: Readonly<Record<string, string>> = {}): void {
  const indexes = `${env.PIP_INDEX_URL} ${env.PIP_EXTRA_INDEX_URL}`;
  for (const [, domain, owner, region, repository] of indexes.matchAll(CODEARTIFACT_INDEX)) {
    const prefix = `arn:${Aws.PARTITION}:codeartifact:${region}:${owner}`;
    const grant = (action: string, resource: string, conditions?: Record<string, Record<string, unknown>>): iam.Grant =>
      iam.Grant.addToPrincipal({ grantee: role, actions: [action], resourceArns: [resource], conditions });
    grant('codeartifact:GetAuthorizationToken', `${prefix}:domain/${domain}`);
    grant('codeartifact:ReadFromRepository', `${prefix}:repository/${domain}/${repository}`);
    grant('sts:GetServiceBearerToken', '*', { StringEquals: { 'sts:AWSServiceName': 'codeartifact.amazonaws.com' } });
  }
}
