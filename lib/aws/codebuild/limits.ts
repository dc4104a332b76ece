// CodeBuild's errors and limits, which both the state machine and the Lambda handlers use.

/** A start that was refused for want of quota. */
export const QUOTA_ERROR = 'CodeBuild.AccountLimitExceededException';
/** A start that was refused or throttled. A build that ran and failed raises none of these. */
export const START_ERRORS = [QUOTA_ERROR, 'CodeBuild.AWSCodeBuildException', 'CodeBuild.CodeBuildException'];
/** CodeBuild's refusal holds this text when the account's quota is 0, in which case waiting does not help. */
export const ZERO_QUOTA = 'more than 0 ';

/** CodeBuild's longest timeout, and its longest wait in the queue. */
export const MAX_BUILD_MINUTES = 2160;
export const MAX_QUEUE_MINUTES = 480;

/** The phases in which a build has no machine. */
export const UNBILLED_PHASES = ['SUBMITTED', 'QUEUED', 'COMPLETED'];
