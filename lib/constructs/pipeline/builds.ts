import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Construct } from 'constructs';
import { MAX_QUEUE_MINUTES, PREPARE_COMPUTE } from '../../aws/limits';
import { secondarySourceId } from '../../aws/settings';
import type { Pipeline } from '../../config/pipeline';
import { acknowledgeProject, acknowledgeWildcards } from '../acknowledge';
import { buildImage, grantImagePull } from '../build-image';
import { bundleFolder } from '../bundles';
import { failSynth } from '../fail-synth';
import { warnOfRegion } from '../placement';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { connectionArnOf, createBuildRole, gitHubRepository, throughConnection } from './connection';
import { PipelineLogGroup } from './log-group';
import { type Machine, machineOf } from './machines';
import { grantWork } from './work-bucket';

const MAX_SECONDARY_SOURCES = 12;

export interface BuildsProps extends WheelPipelineProps {
  readonly pipeline: Pipeline;
  readonly workBucket: s3.IBucket;
}

/** The CodeBuild projects: one for `prepare`, and one for each compute in use. Each runs the same runner. */
export class Builds extends Construct {
  readonly logGroup: logs.LogGroup;
  readonly prepareRole: iam.Role;
  /** The jobs of one pipeline trust each other, so they share a role. */
  readonly jobRole: iam.IRole;
  readonly computes: readonly string[];
  /** By compute, and `prepare`. */
  readonly projects = new Map<string, codebuild.Project>();
  readonly securityGroups?: ec2.ISecurityGroup[];

  private readonly runner = new Asset(this, 'Runner', { path: bundleFolder('runner') });

  constructor(
    scope: Construct,
    id: string,
    private readonly props: BuildsProps,
  ) {
    super(scope, id);
    const { pipeline, vpc } = props;
    this.logGroup = new PipelineLogGroup(this, 'Logs', props);
    this.securityGroups = vpc && (props.securityGroups ?? [new ec2.SecurityGroup(this, 'SecurityGroup', { vpc })]);
    this.computes = [...new Set(pipeline.jobs.map(({ compute }) => compute))].sort();

    const connected = connectedSources(this, props);
    const connections = connected.map(({ connection }) => connection);
    this.prepareRole = createBuildRole(this, 'PrepareRole', connections);
    const prepare = this.addProject('prepare', machineOf(this, PREPARE_COMPUTE, props), this.prepareRole);
    for (const { source, connection } of connected) prepare.addSecondarySource(throughConnection(source, connection));

    this.jobRole = props.role ?? createBuildRole(this, 'JobRole');
    const reports = new codebuild.ReportGroup(this, 'Reports', {
      removalPolicy: RemovalPolicy.DESTROY,
      deleteReports: true,
    });
    reports.grantWrite(this.jobRole);
    for (const compute of this.computes) {
      this.addProject(compute, machineOf(this, compute, props), this.jobRole, reports);
      warnOfRegion(this, compute);
    }

    for (const role of [this.prepareRole, this.jobRole]) {
      grantWork(props.workBucket, role, {
        read: ['blobs/*', 'runs/*'],
        write: ['blobs/*', 'runs/*/results/*', 'runs/*/logs/*'],
      });
      // A role of the user's has one policy for their grants and ours, and we must not excuse theirs.
      if (role === props.role) continue;
      acknowledgeWildcards(
        role,
        "Keys and log streams are named at run time, the CDK's read grants name families of actions, and " +
          'ecr:GetAuthorizationToken takes no resource.',
      );
    }
  }

  private addProject(
    name: string,
    machine: Machine,
    role: iam.IRole,
    reports?: codebuild.IReportGroup,
  ): codebuild.Project {
    const { vpc, vpcSubnets, workBucket, encryptionKey } = this.props;
    const project = new codebuild.Project(this, `Project-${name}`, {
      description: `Runs the ${name} jobs of ${this.props.pipeline.name}`.slice(0, 255),
      role,
      source: codebuild.Source.s3({ bucket: this.runner.bucket, path: this.runner.s3ObjectKey }),
      buildSpec: runnerBuildSpec(machine, reports),
      environment: {
        buildImage: buildImage(machine.type, machine.image),
        computeType: machine.computeType as codebuild.ComputeType,
        // The runner starts each job's image through Docker.
        privileged: machine.type.endsWith('_CONTAINER'),
      },
      environmentVariables: { GPU_WHEELS_STORE: { value: workBucket.s3UrlForObject() } },
      queuedTimeout: Duration.minutes(MAX_QUEUE_MINUTES),
      logging: { cloudWatch: { logGroup: this.logGroup } },
      grantReportGroupPermissions: false,
      encryptionKey,
      ...(!machine.fleet && { vpc, subnetSelection: vpcSubnets, securityGroups: this.securityGroups }),
    });
    if (machine.fleet) {
      // The CDK's own prop throws for a fleet imported by a token.
      const resource = project.node.defaultChild as codebuild.CfnProject;
      resource.addPropertyOverride('Environment.Fleet.FleetArn', machine.fleet.fleetArn);
    }
    grantImagePull(role, [machine.image]);
    acknowledgeProject(project);
    this.projects.set(name, project);
    return project;
  }
}

/** The same for every job: what to do is in the work store. */
function runnerBuildSpec({ image }: Machine, reports?: codebuild.IReportGroup): codebuild.BuildSpec {
  return codebuild.BuildSpec.fromObject({
    version: '0.2',
    phases: {
      ...(image.startsWith('aws/codebuild/') && { install: { 'runtime-versions': { nodejs: 22 } } }),
      build: { commands: ['node index.js'] },
    },
    ...(reports && { reports: { [reports.reportGroupArn]: { 'base-directory': 'junit', files: ['**/*.xml'] } } }),
  });
}

/** No program can ask a connection for a token, so CodeBuild itself has to check these sources out. */
function connectedSources(
  scope: Construct,
  { pipeline, connections }: BuildsProps,
): { source: codebuild.ISource; connection: string }[] {
  const connected = [...pipeline.sources].flatMap(([name, source]) => {
    if (source.kind !== 'git' || source.connection === undefined) return [];
    const repository =
      gitHubRepository(source.url) ??
      failSynth(scope, `The source "${name}" has a connection, but is not on github.com. Give it a secret instead.`);
    const options = { identifier: secondarySourceId(name), fetchSubmodules: true, reportBuildStatus: false };
    const connection = connectionArnOf(scope, source.connection, connections);
    return [{ source: codebuild.Source.gitHub({ ...repository, ...options }), connection }];
  });
  if (connected.length > MAX_SECONDARY_SOURCES) {
    failSynth(scope, `At most ${MAX_SECONDARY_SOURCES} sources can have a connection. Give the others a secret.`);
  }
  return connected;
}
