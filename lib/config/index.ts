export { refProblem } from './formats';
export { possibleImages, resolveImage } from './images';
export { bindParameters } from './parameters';
export { resolveSettings } from './settings';
export type { PipelineSpec } from './spec';
export { parsePipeline, pipelineFromSpec, readPipelineFile, validatePipeline, validateSpec } from './validate';
