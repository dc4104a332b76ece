import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, CfnParameter, Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import * as acm from 'aws-cdk-lib/aws-certificatemanager';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as s3 from 'aws-cdk-lib/aws-s3';
import * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import { AwsSolutionsChecks } from 'cdk-nag';
import { type IWheelBucket, WheelBucket } from '../../lib/constructs/wheel-bucket';
import { IndexAccess, type WheelBucketProps } from '../../lib/constructs/wheel-bucket-props';
import { pythonTool, tempFolder } from '../support/paths';
import { run } from '../support/programs';

const env = { account: '123456789012', region: 'eu-west-1' };
const context = { '@aws-cdk/core:enablePartitionLiterals': true };
const newStack = () => new Stack(new App({ outdir: tempFolder(), context }), 'Test', { env });
const endpoint = (stack: Stack) => ec2.GatewayVpcEndpoint.fromGatewayVpcEndpointId(stack, 'Endpoint', 'vpce-123');
const key = (stack: Stack) =>
  kms.Key.fromKeyArn(stack, 'Key', 'arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab');
const login = (stack: Stack) => secretsmanager.Secret.fromSecretNameV2(stack, 'Login', 'wheels/login');
const certificate = (stack: Stack) =>
  acm.Certificate.fromCertificateArn(stack, 'Certificate', 'arn:aws:acm:us-east-1:123456789012:certificate/c');

function synth(props: (stack: Stack) => WheelBucketProps = () => ({})) {
  const stack = newStack();
  const wheels = new WheelBucket(stack, 'Wheels', props(stack));
  const template = Template.fromStack(stack);
  const only = (type: string) => Object.values(template.findResources(`AWS::${type}`))[0]!;
  return { stack, wheels, template, only };
}

/** Each statement as `actions on resources`, with a resource's ARN shown as its logical id. */
function summary(statements: any[]) {
  const flat = (value: any): string => value['Fn::Join']?.[1].map(flat).join('') ?? value['Fn::GetAtt']?.[0] ?? value;
  return statements.map(({ Action, Resource }) => `${[Action].flat()} on ${[Resource].flat().map(flat)}`);
}

describe('the bucket', () => {
  test('is private, encrypted, TLS only and retained, and nothing in it expires', () => {
    const { template, only, stack, wheels } = synth();
    expect(Object.keys(template.toJSON().Resources)).toEqual(
      ['WheelsBucket', 'WheelsBucketPolicy'].map(expect.stringContaining),
    );
    const { Properties, DeletionPolicy, UpdateReplacePolicy } = only('S3::Bucket');
    expect([DeletionPolicy, UpdateReplacePolicy]).toEqual(['Retain', 'Retain']);
    expect(Object.values(Properties.PublicAccessBlockConfiguration)).toEqual([true, true, true, true]);
    expect(JSON.stringify(Properties.BucketEncryption)).toContain('AES256');
    expect(Properties.LifecycleConfiguration.Rules).toEqual([
      { AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 }, Status: 'Enabled' },
    ]);
    expect(only('S3::BucketPolicy').Properties.PolicyDocument.Statement).toMatchObject([
      { Effect: 'Deny', Action: 's3:*', Condition: { Bool: { 'aws:SecureTransport': 'false' } } },
    ]);
    expect(JSON.stringify(stack.resolve(wheels.indexUrl))).toMatch(/"https:\/\/".*RegionalDomainName.*"\/simple\/"/);
  });

  test('takes a key, versions, access logs and a removal policy', () => {
    const { Properties, DeletionPolicy } = synth((stack) => ({
      encryptionKey: key(stack),
      versioned: true,
      serverAccessLogsBucket: s3.Bucket.fromBucketName(stack, 'Logs', 'logs'),
      removalPolicy: RemovalPolicy.DESTROY,
    })).only('S3::Bucket');
    expect(DeletionPolicy).toBe('Delete');
    expect(JSON.stringify(Properties.BucketEncryption)).toMatch(/"BucketKeyEnabled":true.*key\/1234abcd.*aws:kms/);
    expect(Properties.LoggingConfiguration).toEqual({ DestinationBucketName: 'logs', LogFilePrefix: 'Test/Wheels/' });
    expect(Properties.LifecycleConfiguration.Rules).toMatchObject([
      { NoncurrentVersionExpiration: { NoncurrentDays: 30 } },
    ]);
  });

  test('keeps the logical ids of all that holds wheels, a URL or a password', () => {
    const { template } = synth(() => ({ cloudFront: { access: IndexAccess.BASIC_AUTH } }));
    const types = ['S3::Bucket', 'CloudFront::Distribution', 'SecretsManager::Secret'];
    expect(types.flatMap((type) => Object.keys(template.findResources(`AWS::${type}`)))).toEqual([
      'WheelsBucket72EC9953',
      'WheelsCloudFrontDistribution05B1131B',
      'WheelsCloudFrontBasicAuthCredentialsD842D6AA',
    ]);
  });

  test.each<[string, (stack: Stack) => WheelBucketProps]>([
    ['expireAfter must be a day or more', () => ({ expireAfter: Duration.hours(2) })],
    ['keepBuilds needs expireAfter', () => ({ keepBuilds: 2 })],
    ['keepBuilds must be a whole number', () => ({ expireAfter: Duration.days(1), keepBuilds: 0 })],
    ['Drop the key, or use cloudFront', (stack) => ({ vpcEndpoints: [endpoint(stack)], encryptionKey: key(stack) })],
    ['Give both or neither', () => ({ cloudFront: { access: IndexAccess.PUBLIC, domainName: 'pip.example.com' } })],
    ['asks for no credentials', (stack) => ({ cloudFront: { access: IndexAccess.PUBLIC, credentials: login(stack) } })],
  ])('refuses props with "%s"', (message, props) => {
    expect(() => synth(props)).toThrow(new RegExp(`^Test/Wheels.*${message}`));
  });
});

describe('an imported channel', () => {
  test('has a location and an index URL', () => {
    const stack = newStack();
    const bucket = s3.Bucket.fromBucketName(stack, 'Bucket', 'wheels.example.com');
    const describe = ({ location, indexUrl }: IWheelBucket) => JSON.stringify(stack.resolve([location, indexUrl]));
    expect(describe(WheelBucket.fromBucketName(stack, 'A', 'plain'))).toMatch(
      /^\["s3:\/\/plain",.*https:\/\/plain\.s3\.eu-west-1\..*\/simple\/"/,
    );
    expect(describe(WheelBucket.fromWheelBucketAttributes(stack, 'B', { bucket, prefix: '/a b/c/' }))).toMatch(
      /^\["s3:\/\/wheels.example.com\/a b\/c",.*https:\/\/s3\.eu-west-1\..*\/wheels.example.com\/a%20b\/c\/simple\/"/,
    );
    const indexUrl = 'https://pip.example.com/simple/';
    expect(WheelBucket.fromWheelBucketAttributes(stack, 'C', { bucket, indexUrl }).indexUrl).toBe(indexUrl);
    expect(() => WheelBucket.fromWheelBucketAttributes(stack, 'D', { bucket, prefix: '*' })).toThrow('not a pattern');
  });
});

describe.each<[string, (stack: Stack) => IWheelBucket, string]>([
  ['a new bucket', (stack) => new WheelBucket(stack, 'Wheels', { encryptionKey: key(stack) }), 'B/'],
  [
    'a folder of an imported one',
    (stack) => {
      const bucket = s3.Bucket.fromBucketAttributes(stack, 'Bucket', { bucketName: 'old', encryptionKey: key(stack) });
      return WheelBucket.fromWheelBucketAttributes(stack, 'Wheels', { bucket, prefix: 'nightly' });
    },
    'B/nightly/',
  ],
])('the grants on %s', (_, make, keys) => {
  const write = `s3:GetObject,s3:PutObject,s3:AbortMultipartUpload,s3:ListBucket on ${keys}*,B`;
  const remove = `s3:DeleteObject on ${keys}files/*,${keys}*/files/*,${keys}fixtures/*,${keys}????-??-??*`;
  test.each([
    ['grantRead', [`s3:GetObject,s3:ListBucket on ${keys}*,B`, 'kms:Decrypt on K']],
    ['grantPublish', [write, 'kms:Decrypt,kms:GenerateDataKey on K']],
    ['grantPrune', [write, remove, 'kms:Decrypt,kms:GenerateDataKey on K']],
  ] as const)('%s gives no more than it must', (method, expected) => {
    const stack = newStack();
    make(stack)
      [method](new iam.Role(stack, 'Role', { assumedBy: new iam.AccountRootPrincipal() }))
      .assertSuccess();
    const [policy] = Object.values(Template.fromStack(stack).findResources('AWS::IAM::Policy'));
    const shorten = (line: string) =>
      line.replace(/WheelsBucket\w+|arn:aws:s3:::old/g, 'B').replace(/arn:aws:kms.*/, 'K');
    expect(summary(policy!.Properties.PolicyDocument.Statement).map(shorten)).toEqual(expected);
  });
});

describe('serving', () => {
  const allowed = ({ only }: ReturnType<typeof synth>) =>
    only('S3::BucketPolicy').Properties.PolicyDocument.Statement.filter(({ Effect }: any) => Effect === 'Allow');

  test('CloudFront signs its requests, may list so that a missing project is 404, and caches no page or error', () => {
    const made = synth(() => ({ cloudFront: { access: IndexAccess.PUBLIC } }));
    expect(allowed(made)).toMatchObject([
      { Action: ['s3:GetObject', 's3:ListBucket'], Principal: { Service: 'cloudfront.amazonaws.com' } },
    ]);
    expect(JSON.stringify(allowed(made)[0].Condition)).toContain('WheelsCloudFrontDistribution');
    const gated = { ViewerProtocolPolicy: 'https-only', FunctionAssociations: [{ EventType: 'viewer-request' }] };
    expect(made.only('CloudFront::Distribution').Properties.DistributionConfig).toMatchObject({
      Origins: Array(2).fill({ OriginAccessControlId: expect.anything() }),
      DefaultCacheBehavior: gated,
      CacheBehaviors: [gated],
      CustomErrorResponses: [403, 404].map((ErrorCode) => ({ ErrorCode, ErrorCachingMinTTL: 0 })),
    });
    expect(made.only('CloudFront::CachePolicy').Properties.CachePolicyConfig).toMatchObject({
      MinTTL: 0,
      DefaultTTL: 0,
      ParametersInCacheKeyAndForwardedToOrigin: { QueryStringsConfig: { QueryStringBehavior: 'none' } },
    });
    expect(JSON.stringify(made.stack.resolve(made.wheels.indexUrl))).toContain('WheelsCloudFrontDistribution');
    expect([made.wheels.credentials, made.only('Lambda::Function')]).toEqual([undefined, undefined]);
  });

  test('a generated password stays in Secrets Manager', () => {
    const { template, only } = synth(() => ({ cloudFront: { access: IndexAccess.BASIC_AUTH } }));
    expect(only('SecretsManager::Secret').Properties.GenerateSecretString).toMatchObject({
      GenerateStringKey: 'password',
    });
    expect(JSON.stringify(template.toJSON())).not.toContain('{{resolve:');
    template.hasResource('Custom::CredentialsHash', {
      DependsOn: Match.arrayWith([Match.stringLikeRegexp('HasherRoleDefaultPolicy')]),
    });
  });

  test('a login and a domain of your own are used', () => {
    const { template, wheels } = synth((stack) => ({
      cloudFront: {
        access: IndexAccess.BASIC_AUTH,
        credentials: login(stack),
        credentialsRevision: 2,
        domainName: 'pip.example.com',
        certificate: certificate(stack),
      },
    }));
    template.resourceCountIs('AWS::SecretsManager::Secret', 0);
    template.hasResourceProperties('Custom::CredentialsHash', { SecretId: 'wheels/login', Revision: 2 });
    template.hasResourceProperties('AWS::CloudFront::Distribution', {
      DistributionConfig: { Aliases: ['pip.example.com'] },
    });
    expect(wheels.indexUrl).toBe('https://pip.example.com/simple/');
  });

  test('a VPC endpoint reads pages and wheels, and gets 404 for the missing ones', () => {
    const statements = allowed(synth((stack) => ({ vpcEndpoints: [endpoint(stack)] })));
    expect(summary(statements).map((line) => line.replace(/WheelsBucket\w+/g, 'B'))).toEqual([
      's3:GetObject on B/index.html,B/simple/*,B/files/*,B/*/simple/*,B/*/files/*',
      's3:ListBucket on B',
    ]);
    for (const { Condition } of statements)
      expect(Condition).toEqual({ StringEquals: { 'aws:SourceVpce': ['vpce-123'] } });
  });
});

test('expireAfter prunes daily, and adds no lifecycle rule', () => {
  const { only } = synth((stack) => ({
    expireAfter: Duration.days(new CfnParameter(stack, 'Days', { type: 'Number' }).valueAsNumber),
  }));
  expect(only('Events::Rule').Properties).toMatchObject({ ScheduleExpression: 'rate(1 day)', Targets: [{}] });
  expect(only('Lambda::Function').Properties.Environment.Variables.GPU_WHEELS_EXPIRE_DAYS).toEqual({ Ref: 'Days' });
  expect(only('S3::Bucket').Properties.LifecycleConfiguration).toEqual(
    synth().only('S3::Bucket').Properties.LifecycleConfiguration,
  );
});

test('the daily prune may read, list and write every key, as a migration does', () => {
  const { only } = synth(() => ({ expireAfter: Duration.days(30) }));
  const granted = summary(only('IAM::Policy').Properties.PolicyDocument.Statement);
  expect(granted.map((line) => line.replace(/WheelsBucket\w+/g, 'B'))).toEqual(
    expect.arrayContaining(['s3:GetObject,s3:PutObject,s3:AbortMultipartUpload,s3:ListBucket on B/*,B']),
  );
});

describe('every kind of bucket', () => {
  function everyKind() {
    const stack = newStack();
    const logs = s3.Bucket.fromBucketName(stack, 'Logs', 'logs');
    new WheelBucket(stack, 'Plain');
    new WheelBucket(stack, 'Inside', { vpcEndpoints: [endpoint(stack)], versioned: true });
    new WheelBucket(stack, 'Nightly', {
      cloudFront: { access: IndexAccess.BASIC_AUTH },
      expireAfter: Duration.days(30),
    });
    new WheelBucket(stack, 'Stable', {
      cloudFront: {
        access: IndexAccess.PUBLIC,
        domainName: 'a.example.com',
        certificate: certificate(stack),
        logBucket: logs,
      },
    });
    return stack;
  }

  test('passes cdk-nag with no warning, and hides no finding of its neighbours', () => {
    const stack = everyKind();
    new s3.Bucket(stack, 'Neighbour', { enforceSSL: true });
    const { violations } = new AwsSolutionsChecks(stack).validateScope(stack);
    expect(
      violations.flatMap(({ ruleName, violatingResources }) =>
        violatingResources.map(({ constructPath }) => [ruleName, constructPath]),
      ),
    ).toEqual([['AwsSolutions-S1', 'Test/Neighbour/Resource']]);
    expect(
      Annotations.fromStack(stack)
        .findWarning('*', Match.anyValue())
        .map(({ entry }) => entry.data),
    ).toEqual([]);
  });

  test('passes cfn-lint', async () => {
    const file = join(tempFolder(), 'template.json');
    writeFileSync(file, JSON.stringify(Template.fromStack(everyKind()).toJSON()));
    // W3005: the CDK makes a function depend on the role that it also names.
    const linted = await run(pythonTool('cfn-lint'), [
      '--template',
      file,
      '--region',
      env.region,
      '--ignore-checks',
      'W3005',
    ]);
    expect(linted).toMatchObject({ code: 0, stdout: '' });
  });
});
