export {
  EXECUTION_NAMES,
  parseTemplate,
  possibleImages,
  resolveEarly,
  resolveImage,
  resolveSettings,
} from './expressions';
export { refProblem } from './formats';
export { handleValidateEvent } from './handler';
export { defaultOf, type JobKind, JobSettings, SETTING_RULES } from './job-keys';
export { CONFIG_KINDS, type ConfigKind, recogniseKind, validateConfig } from './kinds';
export { MAX_CACHE_DAYS } from './limits';
export { BatchBinding, Fleet, isCatalogued, Machine, machineOf, PREPARE, type Site } from './machine';
export { bindParameters } from './parameters';
export {
  type ChannelPolicy,
  type Job,
  MERGED_FIXTURES,
  type Parameter,
  type Pipeline,
  type PublishPolicy,
  type RunValues,
} from './pipeline';
export { readConfigFile } from './read/file';
export { isFolder, moveTogether, partsWith, Source } from './sources';
export type { PipelineSpec } from './spec';
export {
  type CheckedPipeline,
  checkPipelineFile,
  checkSpec,
  parsePipeline,
  readPipelineFile,
  validatePipeline,
  validateSpec,
} from './validate';
