// The numbers that the state machine is built with, and that its handlers reckon with.

/** A start that was refused for want of quota. */
export const QUOTA_ERROR = 'CodeBuild.AccountLimitExceededException';
/** A start that was refused or throttled. A build that ran and failed raises none of these. */
export const START_ERRORS = [QUOTA_ERROR, 'CodeBuild.AWSCodeBuildException', 'CodeBuild.CodeBuildException'];
/** Part of the cause of a refusal when the account may run no such build at all, which no waiting changes. */
export const ZERO_QUOTA = 'more than 0 ';

/** How often a start that CodeBuild refused is tried again. */
export const START_RETRIES = 10;
/** How often a call of one of our functions is tried again. */
export const STEP_RETRIES = 4;

/** CodeBuild's longest timeout, and its longest wait in the queue. */
export const MAX_BUILD_MINUTES = 2160;
export const MAX_QUEUE_MINUTES = 480;

/** The machine of the `prepare` project. */
export const PREPARE_COMPUTE = 'cpu-small';

/** The error of a run whose input was refused. Trying again would not help. */
export const BAD_INPUT = 'BadInput';
