import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { MAX_QUEUE_MINUTES } from '../../aws/codebuild/limits';
import { type Machine, machineOf, PREPARE } from '../../config';
import { acknowledgeProject } from '../acknowledge';
import { buildImage, grantImagePull } from '../build-image';
import { type ConnectedSource, throughConnection } from '../pipeline/connection';
import { warnOfRegion } from '../placement';
import { type BackendProps, type ComputeBackend, grantSyncRule, type Route } from './backend';
import { type BuildEnvironment, environmentOf } from './codebuild-environment';
import { buildStates, ordered } from './codebuild-states';

export interface CodeBuildBackendProps extends BackendProps {
  readonly prepareRole: iam.IRole;
  readonly connected: readonly ConnectedSource[];
}

/** A project for each machine in use, and one for `prepare`, which always runs here. Each runs the same runner. */
export class CodeBuildBackend extends Construct implements ComputeBackend {
  readonly name = 'codebuild';
  /** By the name of the machine. */
  readonly projects = new Map<string, codebuild.Project>();

  constructor(
    scope: Construct,
    id: string,
    private readonly props: CodeBuildBackendProps,
  ) {
    super(scope, id);
    const prepare = this.addProject(machineOf(PREPARE), props.prepareRole);
    for (const { source, connection } of props.connected)
      prepare.addSecondarySource(throughConnection(source, connection));

    const reports = new codebuild.ReportGroup(this, 'Reports', {
      removalPolicy: RemovalPolicy.DESTROY,
      deleteReports: true,
    });
    reports.grantWrite(props.jobRole);
    for (const machine of props.machines) {
      this.addProject(machine, props.jobRole, reports);
      if (machine.size) warnOfRegion(this, machine.size);
    }
  }

  get targets(): Record<string, string> {
    return Object.fromEntries([...this.projects].map(([machine, { projectName }]) => [machine, projectName]));
  }

  routes(next: sfn.IChainable): Route[] {
    const { logGroup, connected } = this.props;
    const plain = { conditions: [], state: buildStates(this, 'Build', { logGroup, next, withSources: false }) };
    if (connected.length === 0) return [plain];
    const state = buildStates(this, 'Build with sources', { logGroup, next, withSources: true });
    return [{ conditions: [sfn.Condition.isPresent(ordered('sourceVersions'))], state }, plain];
  }

  grantRun(stateMachine: iam.IGrantable): void {
    this.grant(stateMachine, 'codebuild:StartBuild', 'codebuild:StopBuild', 'codebuild:BatchGetBuilds');
    grantSyncRule(this, stateMachine, 'StepFunctionsGetEventForCodeBuildStartBuildRule');
  }

  grantStopLeftovers(grantee: iam.IGrantable): void {
    this.grant(grantee, 'codebuild:ListBuildsForProject', 'codebuild:BatchGetBuilds', 'codebuild:StopBuild');
  }

  private grant(grantee: iam.IGrantable, ...actions: string[]): void {
    const resourceArns = [...this.projects.values()].map(({ projectArn }) => projectArn);
    iam.Grant.addToPrincipal({ grantee, actions, resourceArns });
  }

  private addProject(machine: Machine, role: iam.IRole, reports?: codebuild.IReportGroup): codebuild.Project {
    const { vpc, vpcSubnets, securityGroups, runner, workBucket, logGroup, encryptionKey } = this.props;
    const { name } = machine;
    const environment = environmentOf(this, machine, this.props);
    const project = new codebuild.Project(this, `Project-${name}`, {
      description: `Runs the ${name} jobs of ${this.props.pipeline.name}`.slice(0, 255),
      role,
      source: codebuild.Source.s3({ bucket: runner.bucket, path: runner.s3ObjectKey }),
      buildSpec: runnerBuildSpec(environment, reports),
      environment: {
        buildImage: buildImage(environment.type, environment.image),
        computeType: environment.computeType as codebuild.ComputeType,
        // The runner starts each job's image through Docker.
        privileged: environment.type.endsWith('_CONTAINER'),
      },
      environmentVariables: { GPU_WHEELS_STORE: { value: workBucket.s3UrlForObject() } },
      queuedTimeout: Duration.minutes(MAX_QUEUE_MINUTES),
      logging: { cloudWatch: { logGroup } },
      grantReportGroupPermissions: false,
      encryptionKey,
      ...(!environment.fleet && { vpc, subnetSelection: vpcSubnets, securityGroups }),
    });
    if (environment.fleet) {
      // The CDK's own prop throws for a fleet imported by a token.
      const resource = project.node.defaultChild as codebuild.CfnProject;
      resource.addPropertyOverride('Environment.Fleet.FleetArn', environment.fleet.fleetArn);
    }
    grantImagePull(role, [environment.image]);
    acknowledgeProject(project);
    this.projects.set(name, project);
    return project;
  }
}

/** The same for every job: what to do is in the work store. */
function runnerBuildSpec({ type, image }: BuildEnvironment, reports?: codebuild.IReportGroup): codebuild.BuildSpec {
  // The curated container images hold several versions of Node. A machine image must bring its own.
  const choosesNode = type.endsWith('_CONTAINER') && image.startsWith('aws/codebuild/');
  return codebuild.BuildSpec.fromObject({
    version: '0.2',
    phases: {
      ...(choosesNode && { install: { 'runtime-versions': { nodejs: 22 } } }),
      // The report's folder has to exist even if the job writes no JUnit file.
      build: { commands: [...(reports ? ['mkdir -p junit'] : []), 'node index.js'] },
    },
    ...(reports && { reports: { [reports.reportGroupArn]: { 'base-directory': 'junit', files: ['**/*.xml'] } } }),
  });
}
