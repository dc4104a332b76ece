// What a security review runs, on every example and on a pipeline with every prop.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import validateAsl from 'asl-validator';
import { App, Duration, Size, Stack, type StackProps } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import { ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import * as sns from 'aws-cdk-lib/aws-sns';
import recommendedFlags from 'aws-cdk-lib/recommended-feature-flags.json';
import { AwsSolutionsChecks } from 'cdk-nag';
import { BatchCompute, GpuProject, PipelineDefinition } from '../../lib';
import { newPipeline, newStack, resolved, templateOf } from '../support/aws/synth';
import { pythonTool, ROOT, tempFolder } from '../support/paths';
import { run } from '../support/programs';

// The example app imports the package by its name.
jest.mock('cdk-gpu-wheels', () => jest.requireActual('../../lib'), { virtual: true });

const fileOf = (example: string) => join(ROOT, 'examples', example, 'pipeline.yaml');
const examples = readdirSync(join(ROOT, 'examples'))
  .filter((example) => existsSync(fileOf(example)))
  .map((example): [string, Stack] => {
    const stack = newStack();
    newPipeline(stack, {}, { definition: PipelineDefinition.fromFile(fileOf(example)) });
    return [example, stack];
  });

function everyProp(stack = newStack()) {
  const connection = 'arn:aws:codeconnections:us-east-1:123456789012:connection/1';
  const pipeline = newPipeline(
    stack,
    { sources: { core: { url: 'https://github.com/example/core.git', connection } } },
    {
      vpc: new ec2.Vpc(stack, 'Vpc', { maxAzs: 1, flowLogs: { All: {} } }),
      encryptionKey: new kms.Key(stack, 'Key', { enableKeyRotation: true }),
      notificationTopic: new sns.Topic(stack, 'Topic', { enforceSSL: true }),
      dashboard: true,
    },
  );
  pipeline.addSchedule('Nightly', { schedule: ScheduleExpression.cron({ hour: '2', minute: '0' }) });
  pipeline.addGitHubTrigger('Pushes', { source: 'core', branches: ['main'] });
  pipeline.addGitHubTrigger('Checked', { source: 'core', tags: ['v*'], reportStatus: true });
  return stack;
}

/** Machines with the defaults, on demand and spot, and machines with every setting. */
function onBatch(stack = newStack()) {
  const reserved = new BatchCompute(stack, 'Reserved', {
    instanceType: new ec2.InstanceType('p5.4xlarge'),
    machineImage: ec2.MachineImage.fromSsmParameter('/amis/gpu'),
    vpc: new ec2.Vpc(stack, 'Vpc', { maxAzs: 1, flowLogs: { All: {} } }),
    capacityReservation: 'cr-0123456789abcdef0',
    diskSize: Size.gibibytes(500),
    maxVcpus: 32,
    queueTimeout: Duration.hours(4),
  });
  const unit = { matrix: { on: ['g6.xlarge', 'c8g.large', 'reserved'] }, compute: '${{ matrix.on }}', spot: true };
  const props = { batchComputes: { reserved }, encryptionKey: new kms.Key(stack, 'Key', { enableKeyRotation: true }) };
  newPipeline(stack, { tests: { unit: { ...unit, command: 'true' } } }, props);
  return stack;
}

/** Its Python twin gives the same template. */
function exampleApp() {
  const synth = jest.spyOn(App.prototype, 'synth');
  require('../../examples/cdk-typescript/app');
  const [app] = synth.mock.contexts;
  synth.mockRestore();
  return app!.node.findChild('Kernels') as Stack;
}

const ONE_OFF = { image: 'nvcr.io/nvidia/pytorch:25.01-py3', command: 'nvidia-smi' };

function gpuProjects(props?: StackProps) {
  const stack = newStack(props);
  new GpuProject(stack, 'Plain', ONE_OFF);
  new GpuProject(stack, 'Private', {
    ...ONE_OFF,
    image: '763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:2.5',
    vpc: new ec2.Vpc(stack, 'Vpc', { maxAzs: 1, flowLogs: { All: {} } }),
  });
  return stack;
}

const stacks: [string, Stack][] = [
  ...examples,
  ['every-prop', everyProp()],
  ['as-cdk-init-sets-it-up', everyProp(new Stack(new App({ outdir: tempFolder(), context: recommendedFlags })))],
  ['cdk-typescript', exampleApp()],
  ['on-batch', onBatch()],
  ['on-batch-as-cdk-init-sets-it-up', onBatch(new Stack(new App({ outdir: tempFolder(), context: recommendedFlags })))],
  ['gpu-projects', gpuProjects()],
];

const findingsOf = (stack: Stack) =>
  new AwsSolutionsChecks()
    .validateScope(stack)
    .violations.map(({ ruleName, violatingResources }) => [ruleName, violatingResources.map((r) => r.constructPath)]);

test.each(stacks)('%s passes cdk-nag', (_, stack) => {
  templateOf(stack);
  expect(findingsOf(stack)).toEqual([]);
});

test('so does a GpuProject whose account and region are known', () => {
  const stack = gpuProjects({ env: { account: '123456789012', region: 'us-east-1' } });
  templateOf(stack);
  expect(findingsOf(stack)).toEqual([]);
});

test.each(examples)('%s has a valid state machine', (_, stack) => {
  expect(validateAsl(resolved(stack).definition).errorsText()).toBe('');
});

test('every template passes cfn-lint', async () => {
  const files = Object.fromEntries(stacks.map(([name, stack]) => [`${name}.json`, JSON.stringify(templateOf(stack))]));
  // W3005 is a DependsOn that a reference already implies, which the CDK adds to every function.
  const args = ['--ignore-checks', 'W3005', '--template', ...Object.keys(files)];
  expect(await run(pythonTool('cfn-lint'), args, { cwd: tempFolder(files) })).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });
});

test("our acknowledgements do not excuse the user's own grants", () => {
  const stack = newStack();
  iam.Grant.addToPrincipal({ grantee: newPipeline(stack), actions: ['s3:*'], resourceArns: ['arn:aws:s3:::data'] });
  expect(findingsOf(stack)).toEqual([['AwsSolutions-IAM5[Action::s3:*]', [expect.stringContaining('Grants')]]]);
});

test("nor a GpuProject's", () => {
  const stack = newStack();
  const grantee = new GpuProject(stack, 'OneOff', ONE_OFF);
  iam.Grant.addToPrincipal({ grantee, actions: ['s3:GetObject'], resourceArns: ['*'] });
  expect(findingsOf(stack)).toEqual([['AwsSolutions-IAM5[Resource::*]', [expect.stringContaining('OneOff')]]]);
});
