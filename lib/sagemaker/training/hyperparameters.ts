import { InputError } from '../../base/errors';
import { JsonError, parseJson } from '../../base/json';
import { quote } from '../../base/text';
import { kindOf, memberPath, type Value, type ValueMap } from '../../base/values';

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

/** Something that SageMaker would crash on or silently get wrong. The codes are listed in docs/reference/sagemaker.md. */
export class TrainingError extends InputError {
  constructor(
    code: 'T9' | 'T10' | 'T14' | 'T15' | 'LIMIT',
    /** Such as `$.hyperparameters.lr`. */
    readonly path: string,
    message: string,
  ) {
    super(message, code);
  }
}

/** For the member `key` of `object`, which lies at `parent`. */
export function malformed(object: ValueMap, parent: string, key: string, wanted: string): TrainingError {
  const found = object.get(key);
  const kind = Array.isArray(found) && found.length === 0 ? 'an empty list' : kindOf(found);
  // SageMaker's API and its files spell these keys differently.
  const fold = (name: string): string => name.toLowerCase().replaceAll('_', '');
  const misspelt = object.has(key) ? undefined : [...object.keys()].find((name) => fold(name) === fold(key));
  const fix = misspelt === undefined ? '' : ` Write ${quote(misspelt)} as "${key}".`;
  return new TrainingError('T14', `${parent}.${key}`, `${key} must be ${wanted}, but is ${kind}.${fix}`);
}
