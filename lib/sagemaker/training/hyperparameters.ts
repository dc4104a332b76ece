import { JsonError, parseJson } from '../../base/json';
import { quote } from '../../base/quote';
import type { Value, ValueMap } from '../../base/values';
import { memberPath } from '../wording';
import { TrainingError } from './errors';

export const HYPERPARAMETERS_PATH = '$.hyperparameters';

/** Keys that belong to SageMaker itself, and so reach neither the script nor its framework. */
const SERVICE_KEYS = new Set([
  'sagemaker_program',
  'sagemaker_submit_directory',
  'sagemaker_container_log_level',
  'sagemaker_job_name',
  'sagemaker_region',
  'sagemaker_s3_output',
  'sagemaker_enable_cloudwatch_metrics',
  'default_user_module_name',
  '_tuning_objective_metric',
]);

/** Any of these turns on distributed training. */
export const DISTRIBUTION_SWITCHES = [
  'mpi',
  'parameter_server',
  'distributed_dataparallel',
  'pytorch_ddp',
  'pytorch_xla_multi_worker',
  'multi_worker_mirrored_strategy',
  'torch_distributed',
].map((name) => `sagemaker_${name}_enabled`);

export type Hyperparameters = Readonly<Record<'service' | 'framework' | 'user', ValueMap>>;

/** Decodes the members of `hyperparameters.json`, and sorts them by who they are for. */
export function readHyperparameters(stored: ValueMap): Hyperparameters {
  const sorted: Hyperparameters = { service: new Map(), framework: new Map(), user: new Map() };
  for (const [key, value] of stored) sorted[ownerOf(key)].set(key, decode(key, value));
  return sorted;
}

function ownerOf(key: string): keyof Hyperparameters {
  if (SERVICE_KEYS.has(key)) return 'service';
  return key.startsWith('sagemaker_') ? 'framework' : 'user';
}

/** SageMaker stores every value as a string: one that holds JSON is decoded, and any other is kept as it is. */
function decode(key: string, stored: Value): Value {
  if (typeof stored !== 'string') return stored;
  try {
    return parseJson(stored);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (error.code !== 'too-deep') return stored;
    throw new TrainingError('LIMIT', memberPath(HYPERPARAMETERS_PATH, key), `In ${quote(key)}, ${error.problem}.`);
  }
}
