import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CfnParameter, Duration, Lazy } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { PipelineDefinition, WheelBucket } from '../../lib';
import { may } from '../support/aws/policies';
import { assetPath, deploymentOf, newPipeline, newStack, resolved, SPEC, templateOf } from '../support/aws/synth';
import { tempFolder } from '../support/paths';

const FILE = `
name: local
sources: { core: { path: "my sourcé" } }
wheels: { core: { source: core, module: core } }
tests: { unit: { command: "true", hyperparameters: { rate: 4.0, seed: 12345678901234567890 } } }
`;

function synthesise(folder: string) {
  const stack = newStack();
  newPipeline(stack, {}, { definition: PipelineDefinition.fromFile(join(folder, 'pipeline.yaml')) });
  return { stack, ...deploymentOf(stack) };
}

test('a file travels without loss, and a path source as an asset without what git ignores', () => {
  const folder = tempFolder({
    'pipeline.yaml': FILE,
    'my sourcé/.gitignore': 'build/\n',
    'my sourcé/build/junk': '',
    'my sourcé/cdk.out/junk': '',
    'my sourcé/run.sh': 'true',
  });
  const before = synthesise(folder);
  expect(before.description).toMatch(/"rate": ?4\.0, ?"seed": ?12345678901234567890/);
  expect(readdirSync(assetPath(before.stack, before.pathSources.core)).sort()).toEqual(['.gitignore', 'run.sh']);

  chmodSync(join(folder, 'my sourcé/run.sh'), 0o755);
  const after = synthesise(folder);
  expect(after.pathSources.core).not.toBe(before.pathSources.core);
  expect(statSync(join(assetPath(after.stack, after.pathSources.core), 'run.sh')).mode & 0o100).toBe(0o100);
});

test('a token is lifted out of the asset, and its value stays text whatever it holds', () => {
  const [first, second] = [0, 1].map(() => {
    const stack = newStack();
    const value = new CfnParameter(stack, 'Greeting').valueAsString;
    newPipeline(stack, { tests: { unit: { command: 'true', env: { TWICE: `${value} and ${value}` } } } });
    return stack;
  });
  const Greeting = 'a "quoted" \\ line\n$&';
  const { description } = deploymentOf(first!, { Greeting });
  expect(JSON.parse(description).tests.unit.env.TWICE).toBe(`${Greeting} and ${Greeting}`);
  // Tokens are numbered as they are made, and that must not change the asset.
  expect(templateOf(second!).toJSON()).toEqual(templateOf(first!).toJSON());
  const key = /[0-9a-f]{64}\.json/.exec(JSON.stringify(templateOf(first!).findResources('AWS::Lambda::Function')))![0];
  expect(readFileSync(assetPath(first!, key), 'utf8')).not.toContain('Token');
});

test('refuses more tokens than a function has room for', () => {
  const env = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`V${n}`, Lazy.string({ produce: () => 'x' })]));
  expect(() => newPipeline(newStack(), { tests: { unit: { command: 'true', env } } })).toThrow('at most 32 fit');
});

test('refuses a token where the shape of the stack depends on it', () => {
  const token = Lazy.string({ produce: () => 'x' });
  const tests = { unit: { command: 'true', compute: token } };
  expect(() => PipelineDefinition.fromSpec({ ...SPEC, tests })).toThrow('token');
  const sources = { core: { url: 'https://example.com/a.git', secret: token } };
  expect(() => newPipeline(newStack(), { sources })).toThrow('bind that in secrets');
  expect(() => newPipeline(newStack(), { sources: { core: { path: token } } })).toThrow('token');
});

test('a git source that is a folder gets a warning, since only a laptop can read it', () => {
  const warnings = (url: string) => {
    const { stack } = synthesise(tempFolder({ 'pipeline.yaml': FILE.replace('path: "my sourcé"', `url: "${url}"`) }));
    return Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('"core" is a folder'));
  };
  expect(warnings('.')).toHaveLength(1);
  expect(warnings('https://git.example/core.git')).toEqual([]);
});

test("synthesis shows the definition's warnings", () => {
  const stack = newStack();
  newPipeline(stack, { wheels: { core: { command: 'build' } }, tests: {} });
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('No test installs these'));
  expect(warnings).toHaveLength(1);
});

test('a definition from a repository gives the stack what its limits allow, and no more', () => {
  const stack = newStack();
  const connection = 'arn:aws:codeconnections:us-east-1:123456789012:connection/1';
  const definition = PipelineDefinition.fromRepository('https://github.com/example/My_Lib.git', {
    connection,
    computes: ['cpu-medium', 'gpu-small'],
    secrets: ['ci/hf'],
    sources: { rules: { url: 'https://git.example/rules.git', secret: 'ci/git' } },
    images: ['123456789012.dkr.ecr.us-east-1.amazonaws.com/team/*'],
  });
  const channels = { shared: WheelBucket.fromBucketName(stack, 'Shared', 'shared-wheels') };
  const pipeline = newPipeline(stack, {}, { definition, channels, timeout: Duration.hours(2) });
  pipeline.addGitHubTrigger('Pushes', { branches: ['*'], parameters: { Unknown: 'until it runs' }, channel: 'shared' });
  expect(() => pipeline.addGitHubTrigger('Two', { branches: ['*'], refs: { code: 'v1' } })).toThrow(/event decides/);

  expect(Object.keys(pipeline.projects).sort()).toEqual(['cpu-medium', 'gpu-small', 'prepare']);
  expect(deploymentOf(stack).limits).toMatchObject({ name: 'My_Lib', projects: ['My_Lib'], timeoutSeconds: 7200 });
  const deployed = resolved(stack);
  const reads = (role: string, name: string) =>
    may(
      deployed,
      role,
      'secretsmanager:GetSecretValue',
      `arn:aws:secretsmanager:us-east-1:123456789012:secret:${name}-abcdef`,
    );
  expect(
    ['JobRole', 'PrepareRole'].map((role) => ['ci/hf', 'ci/git', 'prod/db'].filter((name) => reads(role, name))),
  ).toEqual([['ci/hf'], ['ci/git']]);
  const pulls = (name: string) =>
    may(deployed, 'JobRole', 'ecr:BatchGetImage', `arn:aws:ecr:us-east-1:123456789012:repository/${name}`);
  expect(['team/cuda', 'other/cuda'].filter(pulls)).toEqual(['team/cuda']);
  const { EnvironmentVariables } = deployed.find('AWS::CodeBuild::Project', 'Pushes').Properties.Environment;
  const input = EnvironmentVariables.find(({ Name }: { Name: string }) => Name === 'RUN_INPUT').Value;
  expect(JSON.parse(input).refs).toEqual({ repository: '<commit>' });
});
