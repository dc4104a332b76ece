// Writes docs/constructs.md from the jsii assembly. The page is also the API report: a test holds it to the code, so
// a change to the public API shows in its diff. `--print` writes to stdout instead.
import { writeFileSync } from 'node:fs';
import { TypeSystem } from 'jsii-reflect';

/** @typedef {import('jsii-reflect').ReferenceType} ReferenceType */
/** @typedef {import('jsii-reflect').Callable} Callable */

const system = new TypeSystem();
const assembly = await system.loadModule('.', { validate: false });
const ours = (/** @type {{ assembly: unknown }} */ type) => type.assembly === assembly;

/** @param {string | undefined} text */
const cell = (text = '') =>
  text
    .replace(/\s*\n\s*/g, ' ')
    .replaceAll('|', '\\|')
    .trim();

/** @param {import('jsii-reflect').Docs} docs */
const prose = ({ summary, remarks }) => [summary, remarks].filter(Boolean).join('\n\n');

/**
 * @param {import('jsii-reflect').TypeReference} reference
 * @returns {string}
 */
function typeName(reference) {
  if (reference.arrayOfType) return `${typeName(reference.arrayOfType)}[]`;
  if (reference.mapOfType) return `Record<string, ${typeName(reference.mapOfType)}>`;
  return reference.fqn?.replace(/^(cdk-gpu-wheels|constructs|aws-cdk-lib)\.(aws_)?/, '') ?? String(reference);
}

/** @param {Callable} callable */
function parameters(callable) {
  return callable.parameters
    .map(({ name, variadic, optional, type }) =>
      variadic ? `...${name}: ${typeName(type)}[]` : `${name}${optional ? '?' : ''}: ${typeName(type)}`,
    )
    .join(', ');
}

/** @type {(heading: string[], rows: string[][]) => string} */
const table = (heading, rows) =>
  rows.length === 0
    ? ''
    : [heading, heading.map(() => '---'), ...rows].map((row) => `| ${row.map(cell).join(' | ')} |`).join('\n');

/** @param {ReferenceType} type */
function members(type) {
  const properties = type.ownProperties.filter((property) => !property.protected);
  if (type.isDataType()) {
    const rows = properties.map(({ name, type, optional, docs }) => [
      `\`${name}\``,
      `\`${typeName(type)}\``,
      optional ? (docs.docs.default?.replace(/^- /, '') ?? 'none') : 'required',
      prose(docs),
    ]);
    return table(['Key', 'Type', 'Default', 'Meaning'], rows);
  }
  const initializer = type.isClassType() && !type.abstract ? type.initializer : undefined;
  const modifier = (/** @type {{ static: boolean }} */ member) => (member.static ? 'static ' : '');
  const rows = [
    ...(initializer ? [[`new ${type.name}(${parameters(initializer)})`, '']] : []),
    ...properties.map((it) => [
      `${modifier(it)}${it.name}${it.optional ? '?' : ''}: ${typeName(it.type)}`,
      prose(it.docs),
    ]),
    ...type.ownMethods
      .filter((method) => !method.protected)
      .map((it) => [`${modifier(it)}${it.name}(${parameters(it)}): ${typeName(it.returns.type)}`, prose(it.docs)]),
  ];
  return table(
    ['Member', 'Meaning'],
    rows.map(([signature, meaning = '']) => [`\`${signature}\``, meaning]),
  );
}

/** @param {import('jsii-reflect').Type} type */
function section(type) {
  const parts = [`### ${type.name}`, prose(type.docs)];
  if (type.isEnumType()) {
    parts.push(
      table(
        ['Value', 'Meaning'],
        type.members.map(({ name, docs }) => [`\`${name}\``, prose(docs)]),
      ),
    );
  } else if (type.isClassType() || type.isInterfaceType()) {
    const parents = [...(type.isClassType() && type.base ? [type.base] : []), ...type.interfaces];
    const names = parents.map((it) => (ours(it) ? `[${it.name}](#${it.name.toLowerCase()})` : `\`${it.name}\``));
    parts.push(names.length > 0 ? `Has all of ${names.join(' and ')}.` : '', members(type));
  }
  return parts.filter(Boolean).join('\n\n');
}

const types = [...assembly.types].sort((a, b) => (a.name < b.name ? -1 : 1));
const isSpec = (/** @type {import('jsii-reflect').Type} */ type) => type.isDataType() && /Spec$/.test(type.name);
const groups = {
  Classes: types.filter((type) => type.isClassType()),
  'Props, interfaces and enums': types.filter((type) => !type.isClassType() && !isSpec(type)),
  'The pipeline in code': types.filter(isSpec),
};
const page = `${[
  '# Constructs',
  '<!-- Made by `npm run docs` from the comments in lib/. -->',
  'All of this is exported by `cdk-gpu-wheels`, and in Python by `cdk_gpu_wheels`, with names in snake case.\n' +
    '[Running on AWS](aws.md) and [Serving a channel](serving.md) show the constructs in use.',
  ...Object.entries(groups).flatMap(([title, members]) => [`## ${title}`, ...members.map(section)]),
].join('\n\n')}\n`;

if (process.argv.includes('--print')) process.stdout.write(page);
else writeFileSync('docs/constructs.md', page);
