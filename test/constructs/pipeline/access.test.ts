import validateAsl from 'asl-validator';
import * as ecr from 'aws-cdk-lib/aws-ecr';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { type PipelineSpec, WheelBucket } from '../../../lib';
import { taskStates } from '../../support/aws/execution';
import { may, statementsOf } from '../../support/aws/policies';
import { ACCOUNT, REGION, type ResolvedStack } from '../../support/aws/resolve';
import { deploymentOf, newPipeline, newStack, resolved } from '../../support/aws/synth';

const CONNECTION = `arn:aws:codeconnections:${REGION}:${ACCOUNT}:connection/1`;
const SPEC: Partial<PipelineSpec> = {
  sources: {
    core: { url: 'https://github.com/example/core.git', secret: 'ci/git' },
    'my-rules': { url: 'https://github.com/example/rules', connection: 'github' },
  },
  registries: { 'nvcr.io': { secret: 'ci/ngc' } },
  tests: {
    unit: {
      extraSources: ['my-rules'],
      image: '763104351884.dkr.ecr.us-west-2.amazonaws.com/pytorch-training:2.5',
      secrets: { CODECOV_TOKEN: 'codecov' },
      command: 'true',
    },
  },
};

const secret = (name: string) => `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:${name}-AbCdEf`;
const objectIn = (deployed: ResolvedStack, output: string, key: string) =>
  `${deployed.output(output).replace('s3://', 'arn:aws:s3:::')}/${key}`;
const whoMay = (deployed: ResolvedStack, action: string, resource: string) =>
  deployed
    .all('AWS::IAM::Role')
    .filter(({ id }) => may(deployed, id, action, resource))
    .map(({ id }) => /(Prepare|Job|Plan|Next|Conclude|StateMachine)Role/.exec(id)?.[1] ?? id)
    .sort()
    .join(' ');

describe('a trusted pipeline', () => {
  const stack = newStack();
  newPipeline(stack, SPEC, {
    connections: { github: CONNECTION },
    secrets: { codecov: new Secret(stack, 'Codecov') },
    repositories: [ecr.Repository.fromRepositoryName(stack, 'Images', 'team/base')],
    fromBuckets: [s3.Bucket.fromBucketName(stack, 'Old', 'old-nightlies')],
  });
  const deployed = resolved(stack);
  const codecov = secret(deployed.find('AWS::SecretsManager::Secret').name);
  const work = (key: string) => objectIn(deployed, 'WorkStore', key);
  const project = `arn:aws:codebuild:${REGION}:${ACCOUNT}:project/${deployed.all('AWS::CodeBuild::Project')[0]!.name}`;
  const channel = objectIn(deployed, 'ChannelStable', 'simple/index.html');

  test.each([
    ['secretsmanager:GetSecretValue', secret('ci/git'), 'Prepare'],
    ['secretsmanager:GetSecretValue', secret('ci/git-admin'), ''],
    ['secretsmanager:GetSecretValue', secret('ci/ngc'), 'Job Prepare'],
    ['secretsmanager:GetSecretValue', codecov, 'Job'],
    ['secretsmanager:DescribeSecret', codecov, 'Job Prepare'],
    ['codeconnections:GetConnectionToken', CONNECTION, 'Prepare'],
    ['ecr:BatchGetImage', 'arn:aws:ecr:us-west-2:763104351884:repository/pytorch-training', 'Job Prepare'],
    ['ecr:BatchGetImage', `arn:aws:ecr:${REGION}:${ACCOUNT}:repository/team/base`, 'Job Prepare'],
    ['ecr:BatchGetImage', `arn:aws:ecr:${REGION}:${ACCOUNT}:repository/other`, ''],
    ['s3:GetObject', 'arn:aws:s3:::old-nightlies/2020-01-01/a.whl', 'Plan Prepare'],
    ['s3:GetObject', channel, 'Conclude Next Plan Prepare'],
    ['s3:PutObject', channel, 'Conclude'],
    ['s3:DeleteObject', channel, ''],
    ['s3:PutObject', work('blobs/1'), 'Conclude Next'],
    ['s3:DeleteObject', work('blobs/1'), ''],
    ['s3:ListBucket', work('').slice(0, -1), 'Conclude Next Plan'],
    ['s3:PutObject', work('runs/1/attempts/token/out/result.json'), 'Job Prepare'],
    ['s3:PutObject', work('runs/1/logs/0-1.log'), 'Conclude Next'],
    ['s3:GetObject', work('runs/1/plan.json'), 'Conclude Next Plan'],
    // These would show the token in the variables of another build.
    ['codebuild:BatchGetBuilds', project, 'Conclude StateMachine'],
    [
      'states:GetExecutionHistory',
      `${deployed.output('StateMachineArn').replace(':stateMachine:', ':execution:')}:1`,
      'Next',
    ],
    ['s3:PutObject', work('runs/1/plan.json'), 'Plan'],
    ['s3:PutObject', work('trust.json'), 'Plan'],
    ['s3:PutObject', work('runs/1/progress.json'), 'Next'],
    ['s3:GetObject', work('runs/1/progress.json'), 'Conclude Next Plan'],
    ['s3:PutObject', work('runs/1/attempts/token/task.json'), 'Next'],
    ['s3:PutObject', work('runs/1/frozen/1-1.json'), 'Next'],
    ['states:SendTaskSuccess', '*', 'Next'],
    ['s3:PutObject', work('cache/1.json'), 'Next'],
    ['s3:PutObject', work('runs/1/verdict.json'), 'Conclude'],
  ])('%s on %s is for: %s', (action, resource, roles) => {
    expect(whoMay(deployed, action, resource)).toBe(roles);
  });

  test('no role has a whole service, and only actions that take no resource have every one', () => {
    const statements = deployed.all('AWS::IAM::Role').flatMap(({ name }) => statementsOf(deployed, name));
    expect(statements.flatMap(({ Action }) => Action).filter((action) => /(^|:)\*$/.test(action))).toEqual([]);
    const unbounded = statements.filter(({ Resource }) => [Resource].flat().includes('*'));
    expect(new Set(unbounded.flatMap(({ Action }) => Action))).toEqual(
      new Set(['ecr:GetAuthorizationToken', 'states:SendTaskSuccess']),
    );
  });

  test('tells the runner of bound secrets, and the CLI of all', () => {
    expect(deploymentOf(stack).secrets).toEqual({ codecov });
    expect(JSON.parse(deployed.output('Manifest')).secrets).toEqual(['ci/git', 'ci/ngc', codecov]);
  });

  test('names versions of sources only in the states for an order that has some', () => {
    expect(validateAsl(deployed.definition).errorsText()).toBe('');
    const naming = taskStates(deployed.definition).filter(
      ([, { Parameters }]) => Parameters['SecondarySourcesVersionOverride.$'],
    );
    expect(naming.map(([name]) => name).sort()).toEqual([
      'Build with sources',
      'Build with sources when there is room',
    ]);
    const { Choices } = deployed.definition.States.Lanes.ItemProcessor.States['What now?'];
    expect(Choices.map(({ Next }: any) => Next)).toEqual(['Park', 'Build with sources', 'Build', 'Lane done']);
    expect(Choices[1].And).toContainEqual({ Variable: '$.order.sourceVersions', IsPresent: true });
  });

  test('has CodeBuild check a connected source out for prepare alone', () => {
    const projects = deployed.all('AWS::CodeBuild::Project').filter(({ Properties }) => Properties.SecondarySources);
    expect(projects.map(({ id }) => id)).toEqual([expect.stringContaining('prepare')]);
    expect(projects[0]!.Properties.SecondarySources).toMatchObject([
      {
        SourceIdentifier: 'source_my_rules',
        Location: 'https://github.com/example/rules.git',
        Auth: { Type: 'CODECONNECTIONS', Resource: CONNECTION },
      },
    ]);
  });
});

test('an untrusted pipeline reads no job secret and writes no channel', () => {
  const stack = newStack();
  const channels = { nightly: new WheelBucket(stack, 'Nightly') };
  newPipeline(stack, SPEC, { untrusted: true, channels, connections: { github: CONNECTION } });
  const deployed = resolved(stack);
  expect(whoMay(deployed, 'secretsmanager:GetSecretValue', secret('codecov'))).toBe('');
  expect(whoMay(deployed, 's3:PutObject', objectIn(deployed, 'ChannelNightly', 'simple/index.html'))).toBe('');
  expect(deploymentOf(stack).untrusted).toBe(true);
});

test('an image is granted from a URI made of tokens', () => {
  const stack = newStack();
  const image = new ecr.Repository(stack, 'Images').repositoryUriForTag('latest');
  newPipeline(stack, { tests: { unit: { image, command: 'true' } } });
  const deployed = resolved(stack);
  const { name } = deployed.find('AWS::ECR::Repository');
  expect(whoMay(deployed, 'ecr:BatchGetImage', `arn:aws:ecr:${REGION}:${ACCOUNT}:repository/${name}`)).toBe(
    'Job Prepare',
  );
});

test('refuses to let jobs read a git secret, and to bind a secret that nothing names', () => {
  const connections = { github: CONNECTION };
  const shared = { ...SPEC, registries: { 'ghcr.io': { secret: 'ci/git' } } };
  expect(() => newPipeline(newStack(), shared, { connections })).toThrow('only prepare may read');
  const stack = newStack();
  const secrets = { codcov: new Secret(stack, 'Codecov') };
  expect(() => newPipeline(stack, SPEC, { connections, secrets })).toThrow('Did you mean "codecov"?');
});
