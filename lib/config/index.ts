export { refProblem } from './formats';
export { possibleImages, resolveEarly, resolveImage } from './images';
export { defaultOf, JobSettings, SETTING_RULES } from './job-keys';
export { Fleet, Gpus, Machine, machineOf, PREPARE, type Site } from './machine';
export { bindParameters } from './parameters';
export { type ChannelPolicy, type Job, MERGED_FIXTURES, type Pipeline, type RunValues, Source } from './pipeline';
export { resolveSettings } from './settings';
export { isFolder } from './sources';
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
