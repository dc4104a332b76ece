// The page is also the API report: a test holds it to the code, so a change to the public API shows in its diff.
import * as jsii from '@jsii/spec';
import { defaultOf, prose, shortName, types } from './assembly';
import { SECTIONS } from './keys';
import { table } from './markdown';

function typeName(type: jsii.TypeReference): string {
  if (jsii.isNamedTypeReference(type)) return shortName(type.fqn);
  if (!jsii.isCollectionTypeReference(type)) return jsii.describeTypeReference(type);
  const element = typeName(type.collection.elementtype);
  return type.collection.kind === jsii.CollectionKind.Array ? `${element}[]` : `Record<string, ${element}>`;
}

function declaration({ name, optional, variadic, type }: jsii.Parameter): string {
  return variadic ? `...${name}: ${typeName(type)}[]` : `${name}${optional ? '?' : ''}: ${typeName(type)}`;
}

function signature(name: string, { parameters = [] }: jsii.Callable): string {
  return `${name}(${parameters.map(declaration).join(', ')})`;
}

function keysOf({ properties = [] }: jsii.InterfaceType): string {
  const rows = properties.map((key) => [`\`${key.name}\``, `\`${typeName(key.type)}\``, defaultOf(key), prose(key)]);
  return table(['Key', 'Type', 'Default', 'Meaning'], rows);
}

function membersOf(type: jsii.ClassType | jsii.InterfaceType): string {
  const initializer = jsii.isClassType(type) && !type.abstract ? type.initializer : undefined;
  const row = (member: jsii.Method | jsii.Property, text: string): string[][] =>
    member.protected ? [] : [[`\`${member.static ? 'static ' : ''}${text}\``, prose(member)]];
  return table(
    ['Member', 'Meaning'],
    [
      ...(initializer ? [[`\`${signature(`new ${type.name}`, initializer)}\``, '']] : []),
      ...(type.properties ?? []).flatMap((property) => row(property, declaration(property))),
      ...(type.methods ?? []).flatMap((method) =>
        row(method, `${signature(method.name, method)}: ${method.returns ? typeName(method.returns.type) : 'void'}`),
      ),
    ],
  );
}

function parentsOf(type: jsii.ClassType | jsii.InterfaceType): string {
  const parents = [...(jsii.isClassType(type) && type.base ? [type.base] : []), ...(type.interfaces ?? [])];
  const links = parents.map((fqn) =>
    fqn.startsWith(type.assembly) ? `[${shortName(fqn)}](#${shortName(fqn).toLowerCase()})` : `\`${shortName(fqn)}\``,
  );
  return links.length > 0 ? `Has all of ${links.join(' and ')}.` : '';
}

function section(type: jsii.Type): string[] {
  const head = [`### ${type.name}`, prose(type)];
  if (jsii.isEnumType(type)) {
    return [
      ...head,
      table(
        ['Value', 'Meaning'],
        type.members.map((member) => [`\`${member.name}\``, prose(member)]),
      ),
    ];
  }
  return [...head, parentsOf(type), jsii.isInterfaceType(type) && type.datatype ? keysOf(type) : membersOf(type)];
}

export function constructsPage(): string[] {
  return [
    '# Constructs',
    'All of this is exported by `cdk-gpu-wheels`, and in Python by `cdk_gpu_wheels`, with names in snake case.\n' +
      '[Running on AWS](../aws.md) and [Serving a channel](../serving.md) show the constructs in use. `PipelineSpec` and the\n' +
      'types in it have [a page of their own](keys.md).',
    '## Classes',
    ...types.filter(jsii.isClassType).flatMap(section),
    '## Props, interfaces and enums',
    ...types.filter((type) => !jsii.isClassType(type) && !SECTIONS.has(type.name)).flatMap(section),
  ];
}
