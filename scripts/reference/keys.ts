import * as jsii from '@jsii/spec';
import { KEY_RULES } from '../../lib/config/job-keys';
import { defaultOf, prose, shortName, types } from './assembly';
import { code, link, table } from './markdown';

/** The types that make up a pipeline file, each with the heading of its section. */
export const SECTIONS = new Map([
  ['PipelineSpec', 'Top level'],
  ['ParameterSpec', 'Parameter'],
  ['SourceSpec', 'Source'],
  ['JobSpec', 'Job'],
  ['WheelJobSpec', 'Wheel job'],
  ['TestJobSpec', 'Test job'],
  ['ChannelSpec', 'Channel'],
  ['PublishSpec', 'Publishing'],
  ['RegistrySpec', 'Registry'],
  ['InstanceTypeSpec', 'Instance type'],
  ['ProfilerSpec', 'Profiler'],
  ['ProfilerWindow', 'Profiler window'],
  ['DataloaderProfiling', 'Data loader window'],
  ['PythonProfiling', 'Python window'],
]);
const EXPRESSIONS = { matrix: '`matrix`', parameters: '`matrix`, `Parameters`', anything: 'all' };

function sectionLink(fqn: string): string {
  const heading = SECTIONS.get(shortName(fqn));
  if (!heading) throw new Error(`A pipeline file can hold a ${fqn}. Give that type a heading in SECTIONS.`);
  return link(heading.toLowerCase(), heading);
}

function valueName(type: jsii.TypeReference): string {
  if (jsii.isNamedTypeReference(type)) return sectionLink(type.fqn);
  if (jsii.isUnionTypeReference(type)) return type.union.types.map(valueName).join(' or ');
  if (!jsii.isCollectionTypeReference(type)) return jsii.describeTypeReference(type).replace('string', 'text');
  const { kind, elementtype } = type.collection;
  return `${kind === jsii.CollectionKind.Array ? 'list' : 'map'} of ${valueName(elementtype)}`;
}

function expressionsIn({ name }: jsii.Property): string {
  const takes = new Map<string, (typeof KEY_RULES)[number][1]>(KEY_RULES).get(name)?.takes;
  return takes ? EXPRESSIONS[takes] : '';
}

function section(type: jsii.InterfaceType): string[] {
  const isJob = type.name.endsWith('JobSpec');
  const lineOf = (key: jsii.Property): number => key.locationInModule?.line ?? 0;
  const rows = (type.properties ?? [])
    .toSorted((one, other) => lineOf(one) - lineOf(other))
    .map((key) => [
      code(key.name),
      valueName(key.type),
      prose(key),
      defaultOf(key),
      ...(isJob ? [expressionsIn(key)] : []),
    ]);
  const parents = (type.interfaces ?? []).map((fqn) => `It also has every key of a ${sectionLink(fqn)}.`);
  return [
    `## ${SECTIONS.get(type.name)}`,
    [prose(type), ...parents].join(' '),
    table(['Key', 'Value', 'Meaning', 'Default', ...(isJob ? ['Expressions'] : [])], rows),
  ];
}

export function keysPage(): string[] {
  const interfaces = types.filter(jsii.isInterfaceType);
  return [
    '# Keys of a pipeline',
    'These are the keys of a pipeline file, and of `PipelineDefinition.fromSpec`. An unknown key is an error.\n' +
      '[The pipeline file](../pipeline-file.md) explains matrices, `needs` and expressions. In the tables of jobs, the\n' +
      'last column says which expressions a value may hold.',
    ...[...SECTIONS.keys()].flatMap((wanted) => interfaces.filter(({ name }) => name === wanted).flatMap(section)),
  ];
}
