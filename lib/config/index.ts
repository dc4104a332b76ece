export { refProblem } from './formats';
export { possibleImages, resolveImage } from './images';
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
