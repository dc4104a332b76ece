import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import * as library from '../../dist/lib';
import { createProgram } from '../../lib/cli/program';
import { validatePipeline } from '../../lib/config/validate';
import { pythonTool, ROOT, writeFiles } from '../support/paths';
import { mustRun, run } from '../support/programs';
import { FENCE, pages, read } from './pages';

const snippets = pages.flatMap((page) =>
  [...read(page).matchAll(FENCE)].map(({ 1: indent, 2: language, 3: code, index }) => ({
    place: `${page}:${read(page).slice(0, index).split('\n').length}`,
    language,
    code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
  })),
);
const written = (...languages: string[]) => snippets.filter(({ language }) => languages.includes(language));

test('every snippet is in a language that is checked here, or is plain text', () => {
  const known = ['yaml', 'json', 'ts', 'python', 'sh', 'text', ''];
  expect(snippets.filter(({ language }) => !known.includes(language)).map(({ place }) => place)).toEqual([]);
});

test.each(written('yaml'))('$place is YAML, and is valid if it is part of a pipeline', ({ code }) => {
  const keys = Object.keys(parse(code));
  if (keys.includes('jobs') || keys.includes('steps')) return; // A GitHub workflow.
  const errors = validatePipeline(code).diagnostics.filter(({ severity }) => severity === 'error');
  // A fragment may leave out its sources, or its jobs.
  const isLeftOut = ({ message }) => /^There is no source .* There are none|^The pipeline has no jobs/.test(message);
  expect(errors.filter((error) => keys.includes('name') || !isLeftOut(error))).toEqual([]);
});

test.each(written('json'))('$place is JSON', ({ code }) => {
  expect(() => JSON.parse(code)).not.toThrow();
});

test.each(written('python'))('$place is Python', async ({ code }) => {
  await mustRun(pythonTool('python'), ['-c', 'import ast, sys; ast.parse(sys.stdin.read())'], { input: code });
});

test.each(written('sh'))('$place is shell, and uses only commands and flags that exist', async ({ code }) => {
  await mustRun('bash', ['-n'], { input: code });
  const { commands } = await createProgram();
  for (const [, name, rest] of code.replaceAll('\\\n', '').matchAll(/(?:^|\s)gpu-wheels ([a-z]+)([^\n#|&)]*)/g)) {
    const flags = commands.find((command) => command.name() === name)?.options.map(({ long }) => long);
    expect({ name, flags }).toEqual({ name, flags: expect.arrayContaining(rest.match(/(?<=\s)--[a-z-]+/g) ?? []) });
  }
});

test('every TypeScript snippet compiles against the built package', async () => {
  const modules = { ec2: 'ec2', iam: 'iam', kms: 'kms', logs: 'logs', s3: 's3', sns: 'sns', codebuild: 'codebuild' };
  const aliases = { secretsmanager: 'secretsmanager', sfn: 'stepfunctions', tasks: 'stepfunctions_tasks' };
  const given = Object.entries({ ...modules, ...aliases, targets: 'events_targets' });
  const prelude = [
    "import * as $cdk from 'aws-cdk-lib';",
    "import * as $ours from 'cdk-gpu-wheels';",
    'declare global {',
    ...given.map(([name, module]) => `export import ${name} = $cdk.aws_${module};`),
    ...['Duration', 'RemovalPolicy'].map((name) => `export import ${name} = $cdk.${name};`),
    ...Object.keys(library).map((name) => `export import ${name} = $ours.${name};`),
    'const pipeline: $ours.WheelPipeline, bucket: $ours.WheelBucket, role: $cdk.aws_iam.Role;',
    '}',
  ];
  const IMPORT = /^import [^;]*;$/gm;
  const files = written('ts').map(({ place, code }) => [
    `${place.replace(/\W/g, '-')}.ts`,
    `${code.match(IMPORT)?.join('\n') ?? ''}
    export async function snippet(this: import('aws-cdk-lib').Stack) {\n${code.replace(IMPORT, '')}\n}`,
  ]);
  // Inside the checkout, so that the package's own name resolves.
  const folder = join(ROOT, '.cache', 'snippets');
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: 'node16', types: ['node'] };
  writeFiles(folder, {
    ...Object.fromEntries(files),
    'prelude.ts': prelude.join('\n'),
    'tsconfig.json': JSON.stringify({ compilerOptions }),
  });
  expect(files.length).toBeGreaterThan(5);
  expect(await run(join(ROOT, 'node_modules/.bin/tsc'), ['--project', folder])).toMatchObject({ stdout: '', code: 0 });
});
