// CodeBuild's errors and limits, which both the states that start builds and the handlers reckon with.

/** A start that was refused for want of quota. */
export const QUOTA_ERROR = 'CodeBuild.AccountLimitExceededException';
/** A start that was refused or throttled. A build that ran and failed raises none of these. */
export const START_ERRORS = [QUOTA_ERROR, 'CodeBuild.AWSCodeBuildException', 'CodeBuild.CodeBuildException'];
/** Part of the cause of a refusal when the account may run no such build at all, which no waiting changes. */
export const ZERO_QUOTA = 'more than 0 ';

/** CodeBuild's longest timeout, and its longest wait in the queue. */
export const MAX_BUILD_MINUTES = 2160;
export const MAX_QUEUE_MINUTES = 480;
