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
export { convertParameter, type ParameterType } from './variables/parameters';
export { type ResolvedArguments, resolveVariables } from './variables/resolve';
export type { ReadObject } from './variables/results';
