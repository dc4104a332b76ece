import { App, CfnOutput, Duration, Stack, Validations } from 'aws-cdk-lib';
import { Match, Template } from 'aws-cdk-lib/assertions';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as s3 from 'aws-cdk-lib/aws-s3';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import * as tasks from 'aws-cdk-lib/aws-stepfunctions-tasks';
import { AwsSolutionsChecks } from 'cdk-nag';
import {
  ConfigValidatorFunction,
  PipelineDefinition,
  PipelineVariable,
  VariableResolverFunction,
  WheelPipeline,
} from '../../lib';
import { handleResolveEvent } from '../../lib/sagemaker/variables/resolve';
import { readerOf, stored } from '../sagemaker/support';
import { tempFolder } from '../support/paths';

const newStack = () => new Stack(new App({ outdir: tempFolder() }), 'Test');

describe('the functions', () => {
  let template: Template;
  const actionsOf = (role: string) =>
    Object.entries(template.findResources('AWS::IAM::Policy'))
      .filter(([id]) => id.startsWith(role))
      .flatMap(([, policy]) =>
        policy.Properties.PolicyDocument.Statement.flatMap(({ Action }: { Action: string }) => Action),
      )
      .sort();

  beforeAll(() => {
    const stack = newStack();
    const buckets = [new s3.Bucket(stack, 'Results', { encryption: s3.BucketEncryption.KMS })];
    const resolver = new VariableResolverFunction(stack, 'Resolver', { buckets });
    new ConfigValidatorFunction(stack, 'Validator', {
      timeout: Duration.seconds(9),
      logRetention: logs.RetentionDays.ONE_DAY,
    });
    resolver.grantInvoke(new iam.Role(stack, 'Caller', { assumedBy: new iam.AccountRootPrincipal() }));
    resolver.grantInvoke(new iam.ServicePrincipal('events.amazonaws.com'));
    template = Template.fromStack(stack);
  });

  test('may do only what they need', () => {
    const logging = ['logs:CreateLogStream', 'logs:PutLogEvents'];
    expect(actionsOf('Resolver')).toEqual(['kms:Decrypt', ...logging, 's3:GetObject', 's3:ListBucket']);
    expect(actionsOf('Validator')).toEqual(logging);
    template.allResourcesProperties('AWS::IAM::Role', { ManagedPolicyArns: Match.absent() });
  });

  test('can be granted to a role or a service', () => {
    const arn = { 'Fn::GetAtt': [Match.stringLikeRegexp('^ResolverFunction'), 'Arn'] };
    template.hasResourceProperties('AWS::IAM::Policy', {
      PolicyDocument: { Statement: [{ Action: 'lambda:InvokeFunction', Resource: arn }] },
    });
    template.hasResourceProperties('AWS::Lambda::Permission', { Principal: 'events.amazonaws.com', FunctionName: arn });
  });

  test('take their options', () => {
    template.hasResourceProperties('AWS::Lambda::Function', {
      Description: Match.stringLikeRegexp('validate-config'),
      Timeout: 9,
    });
    template.hasResourceProperties('AWS::Logs::LogGroup', { RetentionInDays: 1 });
    const stack = newStack();
    const options = { logGroup: new logs.LogGroup(stack, 'Mine'), logRetention: logs.RetentionDays.ONE_DAY };
    expect(() => new ConfigValidatorFunction(stack, 'Validator', options)).toThrow('Give one or the other');
  });

  test('pass cdk-nag', () => {
    const app = new App({ outdir: tempFolder() });
    const stack = new Stack(app, 'Test');
    const buckets = ['one', 'two'].map((name) => s3.Bucket.fromBucketName(stack, name, `results-${name}`));
    new VariableResolverFunction(stack, 'Resolver', { buckets });
    new ConfigValidatorFunction(stack, 'Validator');
    Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
    expect(() => app.synth()).not.toThrow();
    expect(process.exitCode).toBeFalsy();
  });
});

describe('PipelineVariable', () => {
  const propertyReferences = {
    'Parameters.Folds': '3',
    'Parameters.Amp': 'True',
    'Execution.Id': 'r1',
    'Steps.a.Name': 'a',
  };
  const folds = PipelineVariable.integerParameter('Folds');

  test("a state machine's payload resolves to typed values", async () => {
    const stack = newStack();
    const uri = [
      PipelineVariable.s3BaseUri(),
      PipelineVariable.execution('Id'),
      PipelineVariable.stepProperty('Steps.a.Name'),
    ];
    const event = PipelineVariable.event({
      propertyReferences,
      s3BaseUri: 's3://b',
      args: [['-k', folds], PipelineVariable.floatParameter('Folds'), PipelineVariable.stringParameter('Folds')],
      kwargs: {
        hp: { amp: PipelineVariable.booleanParameter('Amp') },
        loss: PipelineVariable.result(uri, ['losses', -1]),
      },
    });
    const task = new tasks.LambdaInvoke(stack, 'Resolve', {
      lambdaFunction: new VariableResolverFunction(stack, 'Resolver'),
      payload: sfn.TaskInput.fromObject(event),
      payloadResponseOnly: true,
    });
    const payload = JSON.stringify(stack.resolve(task.toStateJson()).Parameters);
    expect(await handleResolveEvent(payload, readerOf(stored('s3://b/r1/a', '{"losses": [0.5, 0.25]}')))).toBe(
      '{"args":[["-k",3],3.0,"3"],"kwargs":{"hp":{"amp":true},"loss":0.25}}',
    );
  });

  test("references and the key may come from the state's input", () => {
    const event = PipelineVariable.event({
      propertyReferences: { 'Parameters.Folds': sfn.JsonPath.stringAt('$.folds') },
      hmacKey: sfn.JsonPath.stringAt('$.key'),
      args: [folds],
    });
    expect(sfn.FieldUtils.renderObject(event)).toMatchObject({
      context: { propertyReferences: { 'Parameters.Folds.$': '$.folds' } },
      'hmacKey.$': '$.key',
    });
  });

  test.each<[string, () => unknown]>([
    [
      'kwargs.flag joins a pipeline variable',
      () => PipelineVariable.event({ propertyReferences, kwargs: { flag: `--folds=${folds}` } }),
    ],
    [
      'uri[0] joins',
      () => PipelineVariable.event({ propertyReferences, args: [PipelineVariable.result([`s3://b/${folds}`])] }),
    ],
    ['args[0] reads "Parameters.Folds"', () => PipelineVariable.event({ args: [folds] })],
    ['needs an s3BaseUri', () => PipelineVariable.event({ args: [PipelineVariable.s3BaseUri()] })],
    ['written into the template', () => PipelineVariable.event({ hmacKey: 'secret' })],
    ['step of a path', () => PipelineVariable.result(['s3://b'], [0.5])],
    ['cannot be part of a URI', () => PipelineVariable.result([PipelineVariable.result(['s3://b'])])],
  ])('refuses: %s', (message, misuse) => {
    expect(misuse).toThrow(message);
  });

  test('a variable in any other string fails at synthesis', () => {
    const stack = newStack();
    new CfnOutput(stack, 'Flag', { value: `--folds=${folds}` });
    expect(() => Template.fromStack(stack)).toThrow('used outside PipelineVariable.event()');
  });
});

test('a profiled job synthesises to the same bytes an hour later', () => {
  const synthesiseAt = (time: string) => {
    jest.useFakeTimers({ now: new Date(time) });
    const stack = newStack();
    const fixtures = { fit: { command: 'true', profiler: { python: { startStep: 9, numSteps: 3 } } } };
    new WheelPipeline(stack, 'Pipeline', { definition: PipelineDefinition.fromSpec({ name: 'profiled', fixtures }) });
    return JSON.stringify(Template.fromStack(stack).toJSON());
  };
  try {
    expect(synthesiseAt('2030-01-01T00:30:00Z')).toBe(synthesiseAt('2029-12-31T23:30:00Z'));
  } finally {
    jest.useRealTimers();
  }
});
