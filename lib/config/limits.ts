export const MAX_DESCRIPTION_BYTES = 1024 * 1024;
/** Matrix cells in one run. `prepare` and the merge of the fixtures do not count. */
export const MAX_JOBS = 1000;
/** Combinations of all matrices, before `matrixExclude`. */
export const MAX_COMBINATIONS = 10_000;
export const MAX_MATRIX_KEYS = 32;
export const MAX_MATRIX_VALUE_LENGTH = 1000;
/** The settings of all cells together, without their scripts. */
export const MAX_SETTINGS_BYTES = 10 * 1024 * 1024;
/** CodeBuild allows 2,160, and the runner needs time to start and to store what the job left. */
export const MAX_TIMEOUT_MINUTES = 2150;
export const MAX_RETRIES = 10;
export const MAX_DIAGNOSTICS = 200;
