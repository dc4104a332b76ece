import { kindOf, type Value, type ValueMap } from '../../base/values';
import { compactJson, isTruthy, sortedEntries, str } from '../python/values';
import {
  DISTRIBUTION_SWITCHES,
  HYPERPARAMETERS_PATH,
  malformed,
  readHyperparameters,
  TrainingError,
} from './hyperparameters';
import { commandArguments, environmentVariables } from './mapping';

/** What SageMaker's toolkit would find out from the machine. */
export interface TrainingContext {
  /** By default `SAGEMAKER_BASE_DIR` in `env`, or `/opt/ml`. */
  readonly baseDir?: string;
  readonly numCpus: number;
  readonly numGpus: number;
  readonly numNeurons: number;
  readonly env: Readonly<Record<string, string | undefined>>;
}

export interface TrainingEnvironment {
  readonly env: Record<string, string>;
  readonly args: string[];
}

type Fields = Record<string, Value>;

/** Fields that appear only inside `SM_TRAINING_ENV`, or in a variable of another name. */
const WITHOUT_OWN_VARIABLE = new Set([
  'hyperparameters',
  'additional_framework_parameters',
  'channel_input_dirs',
  'job_name',
  'distribution_hosts',
  'master_hostname',
  'is_master',
  'is_modelparallel_enabled',
  'is_smddprun_installed',
  'is_smddpmprun_installed',
]);

/**
 * The `SM_*` variables and the arguments that SageMaker gives a training script. `job` holds the three files of
 * `input/config` as `hyperparameters`, `resourceConfig` and `inputDataConfig`.
 */
export function trainingEnvironment(job: Value, context: TrainingContext): TrainingEnvironment {
  const { service, framework, user } = readHyperparameters(configFile(job, 'hyperparameters'));
  const resourceConfig = configFile(job, 'resourceConfig');
  const inputDataConfig = configFile(job, 'inputDataConfig');
  const base = (context.baseDir ?? context.env.SAGEMAKER_BASE_DIR ?? '/opt/ml').replace(/\/$/, '');
  const channels: ValueMap = new Map([...inputDataConfig.keys()].map((name) => [name, `${base}/input/data/${name}`]));
  const args = commandArguments(user, HYPERPARAMETERS_PATH);

  const fields: Fields = {
    hyperparameters: user,
    additional_framework_parameters: framework,
    resource_config: resourceConfig,
    input_data_config: inputDataConfig,
    channel_input_dirs: channels,
    ...folderFields(base),
    ...programFields(service, base, context.env),
    ...machineFields(context),
    ...clusterFields(resourceConfig, framework),
  };
  const hasVariable = ([name, value]: [string, Value]): boolean =>
    name === 'topology' ? isTruthy(value) : !WITHOUT_OWN_VARIABLE.has(name);
  const fixed = new Map<string, Value>([
    ...Object.entries(fields).filter(hasVariable),
    ['hps', user],
    ['framework_params', framework],
    ['channels', sortedEntries(channels).map(([name]) => name)],
    ['user_args', args],
    ['training_env', new Map(Object.entries(fields))],
  ]);
  const env = {
    ...environmentVariables(fixed, 'SM_', '$'),
    ...environmentVariables(channels, 'SM_CHANNEL_', '$.inputDataConfig'),
    ...environmentVariables(user, 'SM_HP_', HYPERPARAMETERS_PATH),
  };
  return { env, args };
}

function configFile(job: Value, name: string): ValueMap {
  if (!(job instanceof Map)) {
    throw new TrainingError(
      'T14',
      '$',
      'A job must be an object of hyperparameters, resourceConfig and inputDataConfig.',
    );
  }
  const file = job.get(name);
  if (file instanceof Map) return file;
  throw malformed(job, '$', name, 'an object');
}

function folderFields(base: string): Fields {
  return {
    input_dir: `${base}/input`,
    input_config_dir: `${base}/input/config`,
    model_dir: `${base}/model`,
    output_dir: `${base}/output`,
    output_data_dir: `${base}/output/data`,
    output_intermediate_dir: `${base}/output/intermediate`,
  };
}

function programFields(service: ValueMap, base: string, env: TrainingContext['env']): Fields {
  const program = memberOr(service, 'sagemaker_program', null);
  return {
    user_entry_point: env.SAGEMAKER_PROGRAM || program,
    module_name: (env.SAGEMAKER_PROGRAM ?? str(program)).replace(/\.py$/, ''),
    module_dir: str(memberOr(service, 'sagemaker_submit_directory', `${base}/code`)),
    log_level: memberOr(service, 'sagemaker_container_log_level', 20n),
    framework_module: env.SAGEMAKER_TRAINING_MODULE ?? null,
    job_name: env.TRAINING_JOB_NAME ?? null,
  };
}

function machineFields({ numCpus, numGpus, numNeurons, env }: TrainingContext): Fields {
  const modelParallel = env.SM_HP_MP_PARAMETERS;
  return {
    num_cpus: BigInt(numCpus),
    num_gpus: BigInt(numGpus),
    num_neurons: BigInt(numNeurons),
    is_modelparallel_enabled: modelParallel ? modelParallel !== '{}' : (modelParallel ?? null),
    is_smddprun_installed: false,
    is_smddpmprun_installed: false,
  };
}

const PATH = '$.resourceConfig';
const DISTRIBUTION_GROUPS = 'sagemaker_distribution_instance_groups';

interface Group {
  readonly name: string;
  readonly hosts: Value[];
  readonly whole: ValueMap;
}

/** The fields of the training environment that describe its hosts. */
function clusterFields(resourceConfig: ValueMap, framework: ValueMap): Record<string, Value> {
  const hosts = resourceConfig.get('hosts');
  if (!Array.isArray(hosts) || hosts.length === 0)
    throw malformed(resourceConfig, PATH, 'hosts', 'a list of host names');
  const currentHost = resourceConfig.get('current_host');
  if (currentHost === undefined) throw malformed(resourceConfig, PATH, 'current_host', 'the name of a host');

  const groups = readGroups(resourceConfig);
  const currentGroup = memberOr(resourceConfig, 'current_group_name', 'homogeneousCluster');
  const distributed = distributionGroups(framework, currentGroup);
  const distributedNames = new Set(distributed);
  const distributionHosts =
    groups.length === 0 ? hosts : groups.filter(({ name }) => distributedNames.has(name)).flatMap(({ hosts }) => hosts);
  const [master = null] = distributionHosts.length > 0 ? distributionHosts : hosts;

  return {
    hosts,
    current_host: currentHost,
    network_interface_name: memberOr(resourceConfig, 'network_interface_name', 'eth0'),
    current_instance_type: memberOr(resourceConfig, 'current_instance_type', 'local'),
    topology: memberOr(resourceConfig, 'topology', []),
    current_instance_group: currentGroup,
    instance_groups: groups.map(({ name }) => name),
    instance_groups_dict: new Map(groups.map(({ name, whole }) => [name, whole])),
    current_instance_group_hosts: groups.find(({ name }) => name === currentGroup)?.hosts ?? [],
    is_hetero: groups.length > 1,
    distribution_instance_groups: distributed,
    distribution_hosts: distributionHosts,
    master_hostname: master,
    is_master: compactJson(master) === compactJson(currentHost),
  };
}

/** Python's `dict.get`: the default stands in for an absent key, but not for null. */
function memberOr(object: ValueMap, key: string, otherwise: Value): Value {
  const member = object.get(key);
  return member === undefined ? otherwise : member;
}

function readGroups(resourceConfig: ValueMap): Group[] {
  const groups = memberOr(resourceConfig, 'instance_groups', []);
  if (!Array.isArray(groups)) throw malformed(resourceConfig, PATH, 'instance_groups', 'a list');
  return groups.map((whole, index) => {
    const path = `${PATH}.instance_groups[${index}]`;
    if (!(whole instanceof Map))
      throw new TrainingError('T14', path, `A group must be an object, but is ${kindOf(whole)}.`);
    const [name, hosts] = [whole.get('instance_group_name'), whole.get('hosts')];
    if (typeof name !== 'string') throw malformed(whole, path, 'instance_group_name', 'a string');
    if (!Array.isArray(hosts)) throw malformed(whole, path, 'hosts', 'a list');
    return { name, hosts, whole };
  });
}

function distributionGroups(framework: ValueMap, currentGroup: Value): Value[] {
  const named = framework.get(DISTRIBUTION_GROUPS);
  if (named === undefined) {
    return DISTRIBUTION_SWITCHES.some((key) => isTruthy(framework.get(key) ?? null)) ? [currentGroup] : [];
  }
  if (Array.isArray(named) && named.every((name) => typeof name === 'string')) return named;
  const message = `${DISTRIBUTION_GROUPS} must be a JSON list of group names, such as ["gpu"].`;
  throw new TrainingError('T15', `${HYPERPARAMETERS_PATH}.${DISTRIBUTION_GROUPS}`, message);
}
