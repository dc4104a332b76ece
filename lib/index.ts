export * from './config/expr';
export * from './config/spec';
export {
  BatchCompute,
  type BatchComputeAttributes,
  type BatchComputeOptions,
  type BatchComputeProps,
  type IBatchCompute,
} from './constructs/batch-compute';
export * from './constructs/gpu-project';
export * from './constructs/handler-functions';
export type { IWheelPipeline, WheelPipelineAttributes } from './constructs/pipeline/base';
export * from './constructs/pipeline-definition';
export * from './constructs/pipeline-variable';
export type { GitHubTriggerOptions, RunOptions, ScheduleOptions } from './constructs/trigger-options';
export * from './constructs/wheel-bucket';
export * from './constructs/wheel-bucket-props';
export * from './constructs/wheel-pipeline';
export * from './constructs/wheel-pipeline-props';
export * from './sagemaker/profiler-spec';
