import type { Value, ValueMap } from '../../base/values';
import { compactJson, isTruthy } from '../python/text';
import { kindOf } from '../wording';
import { malformed, TrainingError } from './errors';
import { DISTRIBUTION_SWITCHES, HYPERPARAMETERS_PATH } from './hyperparameters';

const PATH = '$.resourceConfig';
const DISTRIBUTION_GROUPS = 'sagemaker_distribution_instance_groups';

interface Group {
  readonly name: string;
  readonly hosts: Value[];
  readonly whole: ValueMap;
}

/** The fields of the training environment that describe its hosts. */
export function clusterFields(resourceConfig: ValueMap, framework: ValueMap): Record<string, Value> {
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
export function memberOr(object: ValueMap, key: string, otherwise: Value): Value {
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
