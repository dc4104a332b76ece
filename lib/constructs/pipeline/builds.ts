import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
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
import { BatchBackend, describeBatchComputes } from '../compute/batch';
import { CodeBuildBackend } from '../compute/codebuild';
import { describeFleets } from '../compute/codebuild-environment';
import { acknowledgeWildcards } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { connectedSources, createBuildRole } from './connection';
import { PipelineLogGroup } from './log-group';
import { grantWork } from './work-bucket';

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
    this.jobRole = props.role ?? createBuildRole(this, 'JobRole');

    const { logGroup, prepareRole, jobRole, securityGroups } = this;
    const propsOf = (name: BackendName): BackendProps => {
      const machines = this.machines.filter(({ backend }) => backend === name);
      return { ...props, machines, runner, jobRole, logGroup, securityGroups };
    };
    // The id `Default` is left out of logical ids, so the projects keep those that deployed stacks know them by.
    const codeBuild = new CodeBuildBackend(this, 'Default', { ...propsOf('codebuild'), prepareRole, connected });
    const onBatch = propsOf('batch');
    this.backends = onBatch.machines.length > 0 ? [codeBuild, new BatchBackend(this, 'Batch', onBatch)] : [codeBuild];
    this.projects = codeBuild.projects;

    for (const role of [this.prepareRole, this.jobRole]) {
      grantWork(props.workBucket, role, WORK_ACCESS.runner);
      // In a role that the user supplies, their grants share our policy, and cdk-nag must still report their wildcards.
      if (role === props.role) continue;
      acknowledgeWildcards(
        role,
        "Keys and log streams are named at run time, the CDK's read grants name families of actions, and " +
          'ecr:GetAuthorizationToken takes no resource.',
      );
    }
  }
}
