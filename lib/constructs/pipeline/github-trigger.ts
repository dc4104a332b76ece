import { Duration, Stack } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { MAX_BUILD_MINUTES } from '../../aws/limits';
import { wildcardRegex } from '../../base/globs';
import { machineOf } from '../../config/machine';
import { REPOSITORY } from '../../records/plan';
import { buildImage } from '../build-image';
import { environmentOf } from '../compute/codebuild-environment';
import { acknowledgeProject, acknowledgeWildcards, failSynth } from '../synth';
import { type GitHubTriggerOptions, gitSource, type RunTarget, runInputOf } from '../trigger-options';
import { connectionArnOf, createBuildRole, gitHubRepository, throughConnection } from './connection';

const { EventAction, FilterGroup } = codebuild;

const START_MINUTES = 10;

/**
 * Where a build may wait for a run, cheapest first. CodeBuild has a quota for each size, often of one build, so a build
 * that waited on a size that the run uses could keep the run from ever starting.
 */
const WAITING_SIZES = ['arm-small', 'arm-medium', 'cpu-medium', 'arm-large', 'cpu-large'];

export interface GitHubTriggerProps {
  readonly options: GitHubTriggerOptions;
  readonly target: RunTarget;
  readonly stateMachine: sfn.IStateMachine;
  readonly logGroup: logs.ILogGroup;
  /** The longest that a run may take. */
  readonly runTimeout: Duration;
}

/** A small CodeBuild project whose webhook starts a run: the way to hear from GitHub with no endpoint of our own. */
export class GitHubTrigger extends Construct {
  readonly project: codebuild.Project;
  /** The on-demand size of its builds. */
  readonly size: string;

  constructor(scope: Construct, id: string, props: GitHubTriggerProps) {
    super(scope, id);
    const { options, target, stateMachine, logGroup, runTimeout } = props;
    const { reportStatus = false } = options;
    const name =
      options.source ??
      (target.isInRepository
        ? REPOSITORY
        : failSynth(this, 'Give source, the name of the source that GitHub tells of.'));
    const source = gitSource(this, target, name);
    const repository = gitHubRepository(source.url) ?? failSynth(this, `The source "${name}" is not on github.com.`);
    const named =
      options.connectionArn ??
      source.connection ??
      failSynth(this, `The source "${name}" has no connection. Give it one, or give the trigger a connectionArn.`);
    const connection = connectionArnOf(this, named, target.connections);
    if (Object.keys(options.refs ?? {}).some((other) => gitSource(this, target, other) === source)) {
      failSynth(this, `The GitHub event decides which commit of "${name}" is built. Take that source out of refs.`);
    }
    const { refs, ...choices } = runInputOf(this, target, options);
    // The build replaces only the first occurrence of each placeholder, so they must come before any text of the
    // user's.
    const input = { triggerId: `${this.node.addr}/<event>`, refs: { [name]: '<commit>', ...refs }, ...choices };

    const webhook = {
      webhookFilters: filtersOf(this, options, target),
      cloneDepth: 1,
      reportBuildStatus: reportStatus,
      buildStatusContext: reportStatus ? `${target.pipeline.name} (${id})` : undefined,
    };
    this.size = reportStatus ? waitingSize(this, target) : 'cpu-small';
    const { type, image, computeType } = environmentOf(this, machineOf(this.size));
    const minutes = START_MINUTES + (reportStatus ? Math.ceil(runTimeout.toMinutes({ integral: false })) : 0);
    const role = createBuildRole(this, 'Role', [connection]);
    this.project = new codebuild.Project(this, 'Project', {
      description: `Starts ${target.pipeline.name} on events of ${repository.owner}/${repository.repo}`.slice(0, 255),
      role,
      source: throughConnection(codebuild.Source.gitHub({ ...repository, ...webhook }), connection),
      buildSpec: codebuild.BuildSpec.fromObject({
        version: '0.2',
        env: { shell: 'bash' },
        phases: { build: { commands: reportStatus ? START_AND_AWAIT_RUN : START_RUN } },
      }),
      environment: { buildImage: buildImage(type, image), computeType: computeType as codebuild.ComputeType },
      environmentVariables: {
        STATE_MACHINE_ARN: { value: stateMachine.stateMachineArn },
        CLONED_BY_CODEBUILD: { value: `${source.connection !== undefined}` },
        RUN_INPUT: { value: Stack.of(this).toJsonString(input) },
      },
      timeout: Duration.minutes(Math.min(minutes, MAX_BUILD_MINUTES)),
      logging: { cloudWatch: { logGroup, prefix: 'triggers' } },
      grantReportGroupPermissions: false,
    });
    stateMachine.grantStartExecution(role);
    if (reportStatus) stateMachine.grantExecution(role, 'states:DescribeExecution');
    if (reportStatus && options.pullRequests) {
      stateMachine.grantExecution(role, 'states:StopExecution');
      const actions = ['codebuild:ListBuildsForProject', 'codebuild:BatchGetBuilds'];
      iam.Grant.addToPrincipal({ grantee: role, actions, resourceArns: [this.project.projectArn] });
    }
    acknowledgeWildcards(
      role,
      'Log streams and executions are named at run time, and the use of their key takes families of actions.',
    );
    acknowledgeProject(this.project);
  }
}

function waitingSize(scope: Construct, { pipeline }: RunTarget): string {
  return (
    WAITING_SIZES.find((size) => !pipeline.jobs.some(({ compute }) => compute === size)) ??
    failSynth(
      scope,
      `reportStatus needs a size of machine that no job uses, but jobs use all of ${WAITING_SIZES.join(', ')}. ` +
        'Move the jobs of one of these sizes to another.',
    )
  );
}

function filtersOf(scope: Construct, options: GitHubTriggerOptions, target: RunTarget): codebuild.FilterGroup[] {
  const { branches = [], tags = [], pullRequests = false } = options;
  if (pullRequests && !target.untrusted) {
    failSynth(
      scope,
      "pullRequests would run other people's code in a trusted pipeline. Add this trigger to a second pipeline with untrusted: true.",
    );
  }
  const pushes = [...branches.map((glob) => `refs/heads/${glob}`), ...tags.map((glob) => `refs/tags/${glob}`)];
  const { PUSH, PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED } = EventAction;
  const filters = [
    ...pushes.map((glob) => FilterGroup.inEventOf(PUSH).andHeadRefIs(wildcardRegex(glob))),
    ...(pullRequests ? [FilterGroup.inEventOf(PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED)] : []),
  ];
  if (filters.length === 0) failSynth(scope, 'Nothing would start a run. Give branches, tags or pullRequests.');
  return filters;
}

// The commands of a GitHub trigger's build, in bash. They leave the checkout first, and run nothing from it.

/** Only the commit, a pull request's number and a hash are filled in, so no name that a contributor chose reaches the JSON. */
const startRun = (event: string): string[] => [
  'cd /',
  `event=$(echo "${event}" | sha256sum | cut -c 1-32)`,
  'commit=$CODEBUILD_RESOLVED_SOURCE_VERSION',
  // CodeBuild is not known to find a fork's commit by its hash alone.
  'if [[ $CLONED_BY_CODEBUILD = true && $CODEBUILD_SOURCE_VERSION =~ ^pr/([0-9]+)$ ]]; then ' +
    'commit="refs/pull/${BASH_REMATCH[1]}/head^{$commit}"; fi',
  'input=${RUN_INPUT/<commit>/$commit}',
  'run=$(aws stepfunctions start-execution --state-machine-arn "$STATE_MACHINE_ARN" ' +
    '--input "${input/<event>/$event}" --query executionArn --output text)',
  'echo "Started the run ${run##*:}."',
];

/** A second delivery of one event starts a run that succeeds at once and does nothing. */
const START_RUN = startRun('$CODEBUILD_RESOLVED_SOURCE_VERSION $CODEBUILD_WEBHOOK_TRIGGER');

/**
 * Waits for the run, and stops it if its pull request gets a newer push. The older build has to look for the newer one:
 * with a quota of one build, the newer one stays queued until the older one has ended. A call that fails is made again
 * in the next round.
 */
const AWAIT_RUN = `
has_newer_push() {
  [[ $CODEBUILD_SOURCE_VERSION =~ ^pr/[0-9]+$ ]] || return 1
  ids=$(aws codebuild list-builds-for-project --project-name "\${CODEBUILD_BUILD_ID%%:*}" --no-paginate --query ids --output text) || return 1
  newer="builds[?sourceVersion=='$CODEBUILD_SOURCE_VERSION' && buildNumber>\\\`$CODEBUILD_BUILD_NUMBER\\\`].id"
  [ -n "$(aws codebuild batch-get-builds --ids $ids --query "$newer" --output text)" ]
}
while :; do
  status=$(aws stepfunctions describe-execution --execution-arn "$run" --query status --output text) || status=RUNNING
  [ "$status" = RUNNING ] || break
  if has_newer_push; then
    aws stepfunctions stop-execution --execution-arn "$run" --cause 'A newer push to the pull request replaced this run.' || true
  fi
  sleep 30
done
`.trim();

/**
 * The build passes or fails with the run, and CodeBuild reports that to GitHub. Even a repeated event gets a real run,
 * since a duplicate run succeeds at once and would turn the check green.
 */
const START_AND_AWAIT_RUN = [
  ...startRun('$CODEBUILD_BUILD_ID'),
  AWAIT_RUN,
  'aws stepfunctions describe-execution --execution-arn "$run" --query "[status, cause || output]" --output text || true',
  '[ "$status" = SUCCEEDED ]',
];
