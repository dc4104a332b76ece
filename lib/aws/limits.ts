// The limits that the state machine and its Lambda handlers must agree on.

/** An inline Map state runs at most this many iterations at once, and each lane is one iteration. */
export const MAX_LANES = 40;

/** How often the start of an attempt that its backend refused is tried again. */
export const START_RETRIES = 10;
/** How often a call of one of our functions is tried again. */
export const STEP_RETRIES = 4;

/** The error of a run whose input was refused. Trying again would not help. */
export const BAD_INPUT = 'BadInput';
