import { Duration, Stack } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { acknowledgeProject, acknowledgeWildcards } from '../acknowledge';
import { failSynth } from '../fail-synth';
import type { GitHubTriggerOptions } from '../trigger-options';
import { connectionArnOf, createBuildRole, gitHubRepository, throughConnection } from './connection';
import { gitSource, type RunTarget, runInputOf } from './run-input';

const { EventAction, FilterGroup } = codebuild;

/**
 * Puts the commit, and a hash of the branch, tag or pull request, into the input. Both are hexadecimal, so no name that
 * a contributor chose reaches the JSON. It leaves the checkout first, and runs nothing from it.
 */
const START_RUN = [
  'cd /',
  'event=$(echo "$CODEBUILD_RESOLVED_SOURCE_VERSION $CODEBUILD_WEBHOOK_TRIGGER" | sha256sum | cut -c 1-32)',
  'input=${RUN_INPUT/<commit>/$CODEBUILD_RESOLVED_SOURCE_VERSION}',
  'aws stepfunctions start-execution --state-machine-arn "$STATE_MACHINE_ARN" --input "${input/<event>/$event}"',
];

export interface GitHubTriggerProps {
  readonly options: GitHubTriggerOptions;
  readonly target: RunTarget;
  readonly stateMachine: sfn.IStateMachine;
  readonly logGroup: logs.ILogGroup;
}

/** A small CodeBuild project whose webhook starts a run: the way to hear from GitHub with no endpoint of our own. */
export class GitHubTrigger extends Construct {
  readonly project: codebuild.Project;

  constructor(scope: Construct, id: string, { options, target, stateMachine, logGroup }: GitHubTriggerProps) {
    super(scope, id);
    const name = options.source;
    const source = gitSource(this, target.pipeline, name);
    const repository = gitHubRepository(source.url) ?? failSynth(this, `The source "${name}" is not on github.com.`);
    const named =
      options.connectionArn ??
      source.connection ??
      failSynth(this, `The source "${name}" has no connection. Give it one, or give the trigger a connectionArn.`);
    const connection = connectionArnOf(this, named, target.connections);
    if (Object.hasOwn(options.refs ?? {}, name)) {
      failSynth(this, `The event decides the commit of "${name}". Take it out of refs.`);
    }
    const { refs, ...choices } = runInputOf(this, target, options);
    // The build fills the first of each placeholder, so they come before any text of the user's.
    const input = { triggerId: `${this.node.addr}/<event>`, refs: { [name]: '<commit>', ...refs }, ...choices };

    const webhook = { webhookFilters: filtersOf(this, options, target), cloneDepth: 1, reportBuildStatus: false };
    const role = createBuildRole(this, 'Role', [connection]);
    this.project = new codebuild.Project(this, 'Project', {
      description: `Starts ${target.pipeline.name} on events of ${repository.owner}/${repository.repo}`.slice(0, 255),
      role,
      source: throughConnection(codebuild.Source.gitHub({ ...repository, ...webhook }), connection),
      buildSpec: codebuild.BuildSpec.fromObject({
        version: '0.2',
        env: { shell: 'bash' },
        phases: { build: { commands: START_RUN } },
      }),
      environment: { buildImage: codebuild.LinuxBuildImage.STANDARD_7_0, computeType: codebuild.ComputeType.SMALL },
      environmentVariables: {
        STATE_MACHINE_ARN: { value: stateMachine.stateMachineArn },
        RUN_INPUT: { value: Stack.of(this).toJsonString(input) },
      },
      timeout: Duration.minutes(10),
      logging: { cloudWatch: { logGroup, prefix: 'triggers' } },
      grantReportGroupPermissions: false,
    });
    stateMachine.grantStartExecution(role);
    acknowledgeWildcards(
      role,
      'Log streams are named at run time, and the use of their key takes families of actions.',
    );
    acknowledgeProject(this.project);
  }
}

function filtersOf(scope: Construct, options: GitHubTriggerOptions, target: RunTarget): codebuild.FilterGroup[] {
  const { branches = [], tags = [], pullRequests = false } = options;
  if (pullRequests && !target.untrusted) {
    failSynth(
      scope,
      "A pull request is other people's code. Add this trigger to a second pipeline with untrusted: true.",
    );
  }
  const pushes = [...branches.map((glob) => `refs/heads/${glob}`), ...tags.map((glob) => `refs/tags/${glob}`)];
  const { PUSH, PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED } = EventAction;
  const filters = [
    ...pushes.map((glob) => FilterGroup.inEventOf(PUSH).andHeadRefIs(patternOf(glob))),
    ...(pullRequests ? [FilterGroup.inEventOf(PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED)] : []),
  ];
  if (filters.length === 0) failSynth(scope, 'Nothing would start a run. Give branches, tags or pullRequests.');
  return filters;
}

/** CodeBuild's patterns match anywhere, so that a bare `main` would also take `main-old`. */
function patternOf(glob: string): string {
  return `^${glob.replace(/[.+?^${}()|[\]\\]/g, '\\$&').replace(/\*+/g, '.*')}$`;
}
