// Writes schema/pipeline.schema.json: the shapes come from the zod schema, and the descriptions from the comments of
// `PipelineSpec`. Run it as `npm run schema`; with `--print` it leaves the file alone.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import * as z from 'zod';
import { anyScalar, cellFlag, KEY_RULES, matrixValue } from '../lib/config/job-keys';
import { pipelineSchema } from '../lib/config/schema';

type JsonSchema = z.core.JSONSchema.JSONSchema;

const ROOT = join(__dirname, '..');
const SCALAR = ['string', 'number', 'boolean'];
const EXPRESSION = { pattern: String.raw`^\$\{\{` };

const interfaces = new Map(
  ['lib/config/spec.ts', 'lib/sagemaker/profiler-spec.ts']
    .map((file) => ts.createSourceFile(file, readFileSync(join(ROOT, file), 'utf8'), ts.ScriptTarget.Latest, true))
    .flatMap(({ statements }) => statements.filter(ts.isInterfaceDeclaration))
    .map((declaration) => [declaration.name.text, declaration]),
);

function membersOf(name: string): ts.PropertySignature[] {
  const { members, heritageClauses = [] } = interfaces.get(name) ?? { members: [] };
  const parents = [...heritageClauses].flatMap(({ types }) => types.map((type) => type.getText()));
  return [...parents.flatMap(membersOf), ...[...members].filter(ts.isPropertySignature)];
}

function describe(schema: JsonSchema, name: string): void {
  for (const member of membersOf(name)) {
    const property = schema.properties?.[member.name.getText()] as JsonSchema | undefined;
    // A test inherits a key that it does not accept.
    if (!property) continue;
    const [comment] = ts.getJSDocCommentsAndTags(member).filter(ts.isJSDoc);
    const fallback = comment?.tags?.find(({ tagName }) => tagName.text === 'default')?.comment;
    const ending = fallback ? ` Default: ${String(fallback).replace(/^- /, '')}.` : '';
    property.description = `${comment?.comment}${ending}`.replace(/\s+/g, ' ');

    const type = member.type?.getText().match(/(\w+)>?$/)?.[1] ?? '';
    if (interfaces.has(type)) describe(property.properties ? property : valuesOf(property), type);
  }
}

const valuesOf = (record: unknown): JsonSchema => (record as JsonSchema).additionalProperties as JsonSchema;

const schema = z.toJSONSchema(pipelineSchema, {
  target: 'draft-7',
  io: 'input',
  unrepresentable: 'any',
  // The reader takes `3.10` and `true` as text where it wants text, and a key with nothing after it as empty.
  override: ({ zodSchema, jsonSchema }) => {
    const { type, pattern, enum: choices } = jsonSchema;
    if (zodSchema === anyScalar || (type === 'string' && !pattern && !choices))
      Object.assign(jsonSchema, { type: SCALAR });
    if (type === 'object' || type === 'array') Object.assign(jsonSchema, { type: [type, 'null'] });
    if (zodSchema === matrixValue) Object.assign(jsonSchema, { type: [...SCALAR, 'array'], items: { type: SCALAR } });
    if (zodSchema === cellFlag)
      Object.assign(jsonSchema, { anyOf: undefined, type: ['boolean', 'string'], ...EXPRESSION });
    if (type === 'array' && KEY_RULES.some(([, { takes, shape }]) => takes && Object.is(shape, zodSchema)))
      Object.assign(jsonSchema, { type: ['array', 'string', 'null'], ...EXPRESSION });
    // Not every validator knows Unicode classes.
    if (/\\p\{/i.test(pattern ?? '')) delete jsonSchema.pattern;
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  },
});
describe(schema, 'PipelineSpec');

const { sources, fixtures, tests } = schema.properties ?? {};
valuesOf(sources).oneOf = ['url', 'sdist', 'path'].map((key) => ({ required: [key] }));
for (const jobs of [fixtures, tests]) valuesOf(jobs).required = ['command'];

const document = {
  $schema: schema.$schema,
  title: 'cdk-gpu-wheels pipeline',
  description: 'What to build, how to test it and where to publish it. `gpu-wheels validate` checks the meaning too.',
  ...schema,
  type: 'object',
  properties: { $schema: { type: 'string', description: 'Where an editor finds this schema.' }, ...schema.properties },
};
const text = `${JSON.stringify(document, null, 2)}\n`;
if (process.argv.includes('--print')) process.stdout.write(text);
else writeFileSync(join(ROOT, 'schema', 'pipeline.schema.json'), text);
