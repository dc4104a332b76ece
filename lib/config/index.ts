export { refProblem } from './formats';
export { possibleImages, resolveImage } from './images';
export { JobSettings } from './job-keys';
export { Fleet, Gpus, Machine, machineOf, PREPARE, type Site } from './machine';
export { bindParameters } from './parameters';
export { resolveSettings } from './settings';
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
