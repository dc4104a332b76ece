import { Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import type { BuildOrder } from '../../aws/codebuild';
import {
  MAX_BUILD_MINUTES,
  MAX_QUEUE_MINUTES,
  QUOTA_ERROR,
  START_ERRORS,
  START_RETRIES,
  ZERO_QUOTA,
} from '../../aws/limits';
import { type Machine, machineOf, PREPARE } from '../../config/machine';
import { buildImage, grantImagePull } from '../build-image';
import { type ConnectedSource, throughConnection } from '../pipeline/connection';
import { acknowledgeProject, warnOfRegion } from '../synth';
import { type BackendProps, type ComputeBackend, grantSyncRule, type Route } from './backend';
import { type BuildEnvironment, environmentOf } from './codebuild-environment';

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

const { Condition } = sfn;

const ordered = (member: keyof BuildOrder): string => `$.order.${member}`;

interface BuildStatesProps {
  readonly logGroup: logs.ILogGroup;
  readonly next: sfn.IChainable;
  /**
   * Whether the order names versions of sources. A state cannot omit a parameter at run time, so such orders get their
   * own states.
   */
  readonly withSources: boolean;
}

/** Starts a build and waits for it. Its result travels through the work store. */
function buildStates(scope: Construct, name: string, props: BuildStatesProps): sfn.IChainable {
  const { next } = props;
  const stateJson = startBuild(scope, props);
  const caught = { resultPath: '$.error' };
  const again = new sfn.CustomState(scope, `${name} when there is room`, { stateJson })
    .addRetry({
      errors: START_ERRORS,
      maxAttempts: START_RETRIES - 1,
      interval: Duration.seconds(30),
      maxDelay: Duration.hours(1),
      jitterStrategy: sfn.JitterType.FULL,
    })
    .addCatch(next, caught);
  again.next(next);

  const cause = '$.error.Cause';
  const quotaIsZero = Condition.and(
    Condition.isPresent(cause),
    Condition.isString(cause),
    Condition.stringMatches(cause, `*${ZERO_QUOTA}*`),
  );
  // If the run's own builds fill the quota, the start is not retried here. The job waits for one of them to end,
  // however long that takes, and the lane does other work.
  const behindOwnBuilds = Condition.and(
    Condition.stringEquals('$.error.Error', QUOTA_ERROR),
    Condition.booleanEquals(ordered('alone'), false),
  );
  const refused = new sfn.Choice(scope, `${name} refused`)
    .when(Condition.or(quotaIsZero, behindOwnBuilds), next)
    .otherwise(again);

  // A retrier cannot see the cause of a refusal, so the first try has no retrier and passes a refusal to the choice
  // above.
  const first = new sfn.CustomState(scope, name, { stateJson })
    .addCatch(refused, { ...caught, errors: START_ERRORS })
    .addCatch(next, caught);
  first.next(next);
  return first;
}

/** Written by hand, since `CodeBuildStartBuild` has one fixed project and overrides nothing but variables. */
function startBuild(scope: Construct, { logGroup, withSources }: BuildStatesProps): Record<string, unknown> {
  return {
    Type: 'Task',
    Resource: `arn:${Stack.of(scope).partition}:states:::codebuild:startBuild.sync`,
    Parameters: {
      'ProjectName.$': ordered('project'),
      'TimeoutInMinutesOverride.$': ordered('timeoutMinutes'),
      'EnvironmentVariablesOverride.$': ordered('variables'),
      ...(withSources && { 'SecondarySourcesVersionOverride.$': ordered('sourceVersions') }),
      LogsConfigOverride: {
        CloudWatchLogs: { Status: 'ENABLED', GroupName: logGroup.logGroupName, 'StreamName.$': ordered('logStream') },
      },
    },
    // CodeBuild ends the build well before this.
    TimeoutSeconds: Duration.minutes(MAX_QUEUE_MINUTES + MAX_BUILD_MINUTES + 60).toSeconds(),
    ResultPath: null,
  };
}
