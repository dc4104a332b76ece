// Runs the code that a WheelBucket deploys: the edge function from the template, and the bundled handlers.
import * as crypto from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { runInNewContext } from 'node:vm';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { App, Duration, Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { transformSync } from 'esbuild';
import { Channel } from '../../../lib/channel';
import { WheelBucket } from '../../../lib/constructs/wheel-bucket';
import { IndexAccess, type WheelBucketProps } from '../../../lib/constructs/wheel-bucket-props';
import { openStore } from '../../../lib/store/open';
import { INDEX_ROUTES } from '../../support/index-routes';
import { install } from '../../support/installers';
import { useMoto } from '../../support/moto';
import { tempFolder } from '../../support/paths';
import { run } from '../../support/programs';
import { basic, serve } from '../../support/servers';
import { makeWheel } from '../../support/wheels';

process.env.CDK_VALIDATION = 'false';
const moto = useMoto();

/** The resources of a bucket, in which every reference to another resource becomes `reference`. */
function synth(props: WheelBucketProps) {
  const outdir = tempFolder();
  const stack = new Stack(new App({ outdir }), 'Test');
  new WheelBucket(stack, 'Wheels', props);
  const template = Template.fromStack(stack);
  const properties = (type: string) => Object.values(template.findResources(type))[0]!.Properties;
  const fill = (value: any, reference: string): string =>
    typeof value === 'string'
      ? value
      : (value['Fn::Join']?.[1].map((part: any) => fill(part, reference)).join('') ?? reference);
  return {
    edgeCode: (hash = '') => fill(properties('AWS::CloudFront::Function').FunctionCode, hash),
    invoke(event: object, bucket = '') {
      const { Code, Environment } = properties('AWS::Lambda::Function');
      const variables = Object.entries(Environment?.Variables ?? {}).map(([name, value]) => [
        name,
        fill(value, bucket),
      ]);
      const script = `require('./index.js').handler(${JSON.stringify(event)})`;
      const cwd = join(outdir, `asset.${Code.S3Key.replace('.zip', '')}`);
      return run(process.execPath, ['-e', script], { cwd, env: Object.fromEntries(variables) });
    },
  };
}

function edge(code: string) {
  const handler = runInNewContext(`${code}; handler`, { require: (name: string) => ({ crypto })[name] });
  return (uri: string, authorization?: string) =>
    handler({
      request: { uri, headers: authorization === undefined ? {} : { authorization: { value: authorization } } },
    });
}

/** As S3 reads a path: a bare plus is a space. */
const keyOf = (uri: string) => decodeURIComponent(uri.slice(1).replaceAll('+', ' '));

/** What a distribution does: ask the function, then fetch that exact key with credentials of its own. */
function distribution(code: string, Bucket: string) {
  const viewerRequest = edge(code);
  return serve(async ({ url, headers }: IncomingMessage, response: ServerResponse) => {
    const result = viewerRequest(url!, headers.authorization);
    if (result.statusCode) {
      const fields = Object.entries<any>(result.headers).map(([name, { value }]) => [name, value]);
      return response.writeHead(result.statusCode, fields.flat()).end();
    }
    try {
      const { Body, ContentType } = await moto.s3().send(new GetObjectCommand({ Bucket, Key: keyOf(result.uri) }));
      return (Body as Readable).pipe(response.writeHead(200, { 'content-type': ContentType }));
    } catch (error: any) {
      return response.writeHead(error.$metadata.httpStatusCode).end();
    }
  });
}

describe('the edge function of a public index', () => {
  const code = synth({ cloudFront: { access: IndexAccess.PUBLIC } }).edgeCode();

  test.each(INDEX_ROUTES)('%s gives %j', (path, outcome) => {
    const { uri, statusCode, headers } = edge(code)(path);
    expect(statusCode === 301 ? { redirect: headers.location.value } : (statusCode ?? { key: keyOf(uri) })).toEqual(
      outcome,
    );
  });

  test("keeps within CloudFront's size and syntax", () => {
    expect(Buffer.byteLength(code)).toBeLessThan(10_000);
    const supported = { 'const-and-let': true, 'template-literal': true };
    expect(transformSync(code, { target: 'es5', supported }).code).toBe(
      transformSync(code, { supported: { 'object-extensions': false } }).code,
    );
  });
});

describe('basic authentication', () => {
  const deployed = synth({ cloudFront: { access: IndexAccess.BASIC_AUTH } });
  const PASSWORD = 'pä:ss w0rd';

  /** Plays CloudFormation, and gives the custom resource's answer. */
  async function deploy(SecretString: string | undefined, RequestType = 'Create') {
    const Name = crypto.randomUUID();
    if (SecretString) await new SecretsManagerClient().send(new CreateSecretCommand({ Name, SecretString }));
    let answer: any;
    const { url: ResponseURL } = await serve(async (request, response) => {
      answer = { method: request.method, type: request.headers['content-type'], ...Object(await json(request)) };
      response.end();
    });
    const ids = { StackId: 'stack', RequestId: 'request', LogicalResourceId: 'Hash' };
    const ended = await deployed.invoke({ ...ids, RequestType, ResponseURL, ResourceProperties: { SecretId: Name } });
    expect(ended).toEqual({ code: 0, stdout: '', stderr: '' });
    expect(answer).toMatchObject({ ...ids, method: 'PUT', type: undefined, PhysicalResourceId: 'Hash' });
    return answer;
  }

  let code: string;
  beforeAll(async () => {
    code = deployed.edgeCode((await deploy(JSON.stringify({ username: 'wheels', password: PASSWORD }))).Data.Sha256);
  });

  test('lets the login in, and passes it no further', () => {
    for (const header of [basic(`wheels:${PASSWORD}`), basic(`wheels:${PASSWORD}`).replace('Basic', 'basic')]) {
      expect(edge(code)('/simple/', header)).toEqual({ uri: '/simple/index.html', headers: {} });
    }
  });

  test.each([undefined, '', 'Basic ', 'Basic public', basic('wheels:wrong'), basic(`other:${PASSWORD}`), 'Bearer x'])(
    'challenges %j on every path',
    (header) => {
      for (const [path] of INDEX_ROUTES) {
        expect(edge(code)(path, header)).toMatchObject({
          statusCode: 401,
          headers: { 'www-authenticate': { value: expect.stringMatching(/^Basic realm=/) } },
        });
      }
    },
  );

  test('a secret that is no login fails the deployment without being quoted, and never blocks a deletion', async () => {
    const answer = await deploy('hunter2');
    expect(answer).toMatchObject({ Status: 'FAILED', Reason: expect.stringContaining('"username"') });
    expect(JSON.stringify(answer)).not.toContain('hunter2');
    expect(await deploy(undefined, 'Delete')).toMatchObject({ Status: 'SUCCESS' });
  });

  test('pip and uv install a local version with the password, and its dependency from another index', async () => {
    const [ours, theirs] = [await moto.newBucket(), await moto.newBucket()];
    const demo = await makeWheel({ name: 'demo', version: '1.0+cu121', requires: ['six'] });
    await new Channel(openStore(`s3://${ours}`)).publishFiles([demo]);
    await new Channel(openStore(`s3://${theirs}`)).publishFiles([await makeWheel({ name: 'six', version: '1' })]);
    const { Data } = await deploy('{"username": "wheels", "password": "s3cret"}');
    const { url } = await distribution(deployed.edgeCode(Data.Sha256), ours);
    const { url: other } = await distribution(deployed.edgeCode('public'), theirs);
    const from = (index: string) => [
      '--index-url',
      `${other}/simple/`,
      '--extra-index-url',
      `${index}/simple/`,
      'demo',
    ];

    for (const tool of ['pip', 'uv'] as const) {
      const result = await install(tool, from(url.replace('//', '//wheels:s3cret@')));
      expect(result).toMatchObject({ code: 0, installed: ['demo-1.0+cu121', 'six-1'] });
    }
    expect(await install('uv', from(url))).toMatchObject({ code: 1, installed: [] });
  });
});

test('the daily prune deletes what has expired, but for the builds to keep', async () => {
  const bucket = await moto.newBucket();
  const channel = new Channel(openStore(`s3://${bucket}`));
  for (const [version, age] of Object.entries({ 1: 60, 2: 50, 3: 40, 4: 1 })) {
    const now = new Date(Date.now() - age * 86_400_000);
    await channel.publishFiles([await makeWheel({ name: 'demo', version })], { now });
  }
  const versionsAfter = async (props: WheelBucketProps) => {
    expect(await synth(props).invoke({}, bucket)).toMatchObject({ code: 0, stderr: '' });
    return (await channel.list()).map(({ version }) => version);
  };
  expect(await versionsAfter({ expireAfter: Duration.days(55) })).toEqual(['2', '3', '4']);
  expect(await versionsAfter({ expireAfter: Duration.hours(36), keepBuilds: 2 })).toEqual(['3', '4']);
  expect((await channel.verify()).problems).toEqual([]);
});
