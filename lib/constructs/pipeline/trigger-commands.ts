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
export const START_RUN = startRun('$CODEBUILD_RESOLVED_SOURCE_VERSION $CODEBUILD_WEBHOOK_TRIGGER');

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
export const START_AND_AWAIT_RUN = [
  ...startRun('$CODEBUILD_BUILD_ID'),
  AWAIT_RUN,
  'aws stepfunctions describe-execution --execution-arn "$run" --query "[status, cause || output]" --output text || true',
  '[ "$status" = SUCCEEDED ]',
];
