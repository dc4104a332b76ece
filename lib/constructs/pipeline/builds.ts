import { Names, PhysicalName, Stack } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Construct } from 'constructs';
import { type BackendName, targetNameOf } from '../../aws/settings';
import { type Machine, machineOf, type Site } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import { WORK_ACCESS } from '../../records/layout';
import { bundleFolder } from '../bundled-function';
import type { BackendProps, ComputeBackend } from '../compute/backend';
import { BatchBackend, describeBatchComputes, ECS_TASKS } from '../compute/batch';
import { CodeBuildBackend } from '../compute/codebuild';
import { describeFleets } from '../compute/codebuild-environment';
import { PipelineLogGroup } from '../encryption';
import { acknowledgeWildcards } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { grantWork } from './buckets';
import { connectedSources, createBuildRole } from './connection';

export interface BuildsProps extends WheelPipelineProps {
  readonly pipeline: Pipeline;
  readonly workBucket: s3.IBucket;
}

/** Where attempts run: the backends, and the roles, log group and runner that they share. */
export class Builds extends Construct {
  readonly logGroup: logs.LogGroup;
  readonly prepareRole: iam.Role;
  /** The jobs of one pipeline share a role. Tokens, and not roles, keep their attempts apart. */
  readonly jobRole: iam.IRole;
  readonly securityGroups?: ec2.ISecurityGroup[];
  /** What the stack binds to the names that jobs give as their `compute`. */
  readonly bindings: Omit<Site, 'host'>;
  /** Those that jobs run on. */
  readonly machines: readonly Machine[];
  readonly backends: readonly ComputeBackend[];
  readonly projects: ReadonlyMap<string, codebuild.IProject>;

  constructor(scope: Construct, id: string, props: BuildsProps) {
    super(scope, id);
    const { pipeline, vpc } = props;
    const runner = new Asset(this, 'Runner', { path: bundleFolder('runner') });
    this.logGroup = new PipelineLogGroup(this, 'Logs', props);
    this.securityGroups = vpc && (props.securityGroups ?? [new ec2.SecurityGroup(this, 'SecurityGroup', { vpc })]);
    const fleets = describeFleets(this, props.fleets);
    this.bindings = { fleets, batchComputes: describeBatchComputes(this, pipeline, props) };
    const used = pipeline.jobs.map((job) => machineOf(job, { host: 'aws', ...this.bindings }));
    const distinct = new Map(used.map((machine) => [targetNameOf(machine), machine]));
    this.machines = [...distinct].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, machine]) => machine);

    const connected = connectedSources(this, pipeline, props.connections);
    const connections = connected.map(({ connection }) => connection);
    this.prepareRole = createBuildRole(this, 'PrepareRole', connections);
    const usesBatch = this.machines.some(({ backend }) => backend === 'batch');
    this.jobRole = props.role ? adoptRole(this, props.role, usesBatch) : createJobRole(this, usesBatch);

    const { logGroup, prepareRole, jobRole, securityGroups } = this;
    const propsOf = (name: BackendName): BackendProps => {
      const machines = this.machines.filter(({ backend }) => backend === name);
      return { ...props, machines, runner, jobRole, logGroup, securityGroups };
    };
    // The id `Default` is left out of logical ids, so the projects keep those that deployed stacks know them by.
    const codeBuild = new CodeBuildBackend(this, 'Default', { ...propsOf('codebuild'), prepareRole, connected });
    this.backends = usesBatch ? [codeBuild, new BatchBackend(this, 'Batch', propsOf('batch'))] : [codeBuild];
    this.projects = codeBuild.projects;

    for (const role of [this.prepareRole, this.jobRole]) {
      grantWork(props.workBucket, role, WORK_ACCESS.runner);
      // In a role that the user supplies, their grants share our policy, and cdk-nag must still report their wildcards.
      if (props.role && role === jobRole) continue;
      acknowledgeWildcards(
        role,
        "Keys and log streams are named at run time, the CDK's read grants name families of actions, and " +
          'ecr:GetAuthorizationToken takes no resource.',
      );
    }
  }
}

/** All who may assume it are named at once, since the report of `customizeRoles` misses those who are added later. */
function createJobRole(scope: Construct, usesBatch: boolean): iam.Role {
  const services = ['codebuild.amazonaws.com', ...(usesBatch ? [ECS_TASKS] : [])];
  return new iam.Role(scope, 'JobRole', {
    roleName: PhysicalName.GENERATE_IF_NEEDED,
    assumedBy: new iam.CompositePrincipal(...services.map((service) => new iam.ServicePrincipal(service))),
  });
}

/**
 * The user's role, as the pipeline grants to it. The policy of a role from another stack is kept in this one, because
 * there it would name our resources, and each stack would need the other.
 */
function adoptRole(scope: Construct, role: iam.IRole, usesBatch: boolean): iam.IRole {
  if (usesBatch && iam.Role.isRole(role)) {
    const principals = [new iam.ServicePrincipal(ECS_TASKS)];
    role.assumeRolePolicy?.addStatements(new iam.PolicyStatement({ actions: ['sts:AssumeRole'], principals }));
  }
  // The CDK has no test for a role that takes no policy, and only one that does has this member.
  const takesPolicies = 'attachedPolicies' in role;
  if (Stack.of(role) === Stack.of(scope) || !takesPolicies) return role;
  // Several pipelines may have the role, and its policies are told apart by name.
  const defaultPolicyName = Names.uniqueResourceName(scope, { maxLength: 64 });
  return iam.Role.fromRoleArn(scope, 'GivenRole', role.roleArn, { defaultPolicyName });
}
