export { renderProfilerConfig } from './profiler/render';
export { ProfilerConfigParser, validateProfiler } from './profiler/validate';
export type { DataloaderProfiling, ProfilerSpec, ProfilerWindow, PythonProfiling } from './profiler-spec';
export { type TrainingContext, type TrainingEnvironment, trainingEnvironment } from './training/environment';
export {
  envText,
  type Mapping,
  type Split,
  type SplitCriteria,
  splitByCriteria,
  toCmdArgs,
  toEnvVars,
} from './training/mapping';
export { validateTraining } from './training/validate';
export { convertParameter, type ParameterType } from './variables/event';
export { readJsonBytes } from './variables/payloads';
export { type ResolvedArguments, resolveVariables, writableValue } from './variables/resolve';
export type { ReadObject } from './variables/results';
