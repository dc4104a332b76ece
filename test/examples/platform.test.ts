// Twenty pipelines and their twins for pull requests, as examples/cdk-platform lays them out.
import { App, Stack } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { pythonTool, tempFolder } from '../support/paths';
import { run } from '../support/programs';

// The example app imports the package by its name.
jest.mock('cdk-gpu-wheels', () => jest.requireActual('../../lib'), { virtual: true });

let app: App;
let templates: Record<string, any>;
beforeAll(() => {
  const synth = jest.spyOn(App.prototype, 'synth');
  require('../../examples/cdk-platform/app');
  app = synth.mock.contexts[0] as App;
  templates = Object.fromEntries(synth.mock.results[0]!.value.stacks.map((one: any) => [one.stackName, one.template]));
  synth.mockRestore();
});

const countOf = (type: string) =>
  Object.values(templates).flatMap(({ Resources }) => Object.values(Resources).filter(({ Type }: any) => Type === type))
    .length;

test('there are forty pipelines, on eight queues', () => {
  expect([countOf('AWS::StepFunctions::StateMachine'), countOf('AWS::Batch::JobQueue')]).toEqual([40, 8]);
});

test.each([
  ['AWS::Batch::JobQueue', 50],
  ['AWS::Batch::ComputeEnvironment', 50],
  ['AWS::EC2::VPC', 5],
  ['AWS::Events::Rule', 300],
  ['AWS::IAM::Role', 1000],
  ['AWS::CodeBuild::Project', 5000],
])('a new account has room for each %s', (type, quota) => {
  expect(countOf(type)).toBeGreaterThan(0);
  expect(countOf(type)).toBeLessThanOrEqual(quota);
});

test("each stack is within CloudFormation's limits", () => {
  for (const template of Object.values(templates)) {
    expect(Object.keys(template.Resources).length).toBeLessThanOrEqual(500);
    expect(Object.keys(template.Outputs).length).toBeLessThanOrEqual(200);
    expect(JSON.stringify(template, null, 1).length).toBeLessThan(1_000_000);
  }
});

test('every stack passes cdk-nag', () => {
  const violations = app.node.children
    .filter(Stack.isStack)
    .flatMap((stack) => new AwsSolutionsChecks().validateScope(stack).violations);
  expect(violations.map(({ ruleName, violatingResources }) => [ruleName, violatingResources[0]])).toEqual([]);
});

test("the shared stack passes cfn-lint, and so does a repository's, from which the others differ only in names", async () => {
  const files = Object.fromEntries(
    ['Shared', 'Wheels-fused-ops'].map((name) => [`${name}.json`, JSON.stringify(templates[name])]),
  );
  // W3005 is a DependsOn that a reference already implies, which the CDK adds to every function. W6001 is an output
  // that repeats another stack's, as a pipeline's must in order to tell the command where its channels are.
  const args = ['--ignore-checks', 'W3005', 'W6001', '--template', ...Object.keys(files)];
  const linted = await run(pythonTool('cfn-lint'), args, { cwd: tempFolder(files) });
  expect(linted).toEqual({ code: 0, stdout: '', stderr: '' });
});
