import { MAX_DEPTH } from '../base/values';

export const MAX_DESCRIPTION_BYTES = 1024 * 1024;
/** Counts keys, scalars, lists and mappings. The YAML library needs about a kilobyte of memory for each. */
export const MAX_VALUES = 100_000;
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
/** The work store expires an object this long after it was written, so no pass can be kept for longer. */
export const MAX_CACHE_DAYS = 30;
export const MAX_RETRIES = 10;
export const MAX_DIAGNOSTICS = 200;

export const TOO_LARGE = 'The description is larger than 1 MB. Move long scripts and data into a source.';
export const TOO_MANY_VALUES = 'The description has more than 100,000 keys and values. Move data into a source.';
export const TOO_DEEP = `Values are nested more than ${MAX_DEPTH} deep. Flatten them.`;

export const MAX_SHARDS = 32;
