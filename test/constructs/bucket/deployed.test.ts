// Runs the code that a WheelBucket deploys: the edge function from the template, and the bundled handlers.
import * as crypto from 'node:crypto';
import { json } from 'node:stream/consumers';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { Duration } from 'aws-cdk-lib';
import { transformSync } from 'esbuild';
import { Channel } from '../../../lib/channel/channel';
import { IndexAccess, type WheelBucketProps } from '../../../lib/constructs/wheel-bucket-props';
import { openStore } from '../../../lib/store/open';
import { release } from '../../channel/support';
import { ACCEPT_HEADERS, INDEX_ROUTES, JSON_TYPE } from '../../support/index-routes';
import { install } from '../../support/installers';
import { useMoto } from '../../support/moto';
import { basic, serve } from '../../support/servers';
import { makeWheel } from '../../support/wheels';
import { distribution, edge, keyOf, synth } from './edge';

const moto = useMoto();

describe('the edge function of a public index', () => {
  const cdn = synth({ cloudFront: { access: IndexAccess.PUBLIC } }).cdn();
  const { code } = cdn;
  let url: string;
  beforeAll(async () => {
    const bucket = await moto.newBucket();
    await release(new Channel(openStore(`s3://${bucket}`)), 'r', [{ name: 'demo', version: '1', index: 'cu124' }]);
    ({ url } = await distribution(cdn, moto.s3(), bucket));
  });

  test.each(INDEX_ROUTES)('%s gives %j', (path, outcome) => {
    const { uri, statusCode, headers } = edge(code)(path, { accept: JSON_TYPE });
    expect(statusCode === 301 ? { redirect: headers.location.value } : (statusCode ?? { key: keyOf(uri) })).toEqual(
      outcome,
    );
  });

  test.each(ACCEPT_HEADERS)('Accept: %s gets %s, with no redirect', async (accept, form) => {
    for (const path of ['/cu124/simple/', '/cu124/simple/demo/', '/cu124/simple/demo/index.html']) {
      const page = await fetch(url + path, { headers: accept ? { accept } : {}, redirect: 'manual' });
      expect([page.status, page.headers.get('content-type')]).toEqual([200, expect.stringContaining(form)]);
      expect(await page.text()).toMatch(form === 'json' ? /^\{.*demo/ : /^<.*demo/s);
    }
  });

  test.each(['/simple/absent/', '/_json/cu124/simple/demo/index.html'])('%s is 404 in either form', async (path) => {
    for (const accept of [JSON_TYPE, 'text/html'])
      expect((await fetch(url + path, { headers: { accept } })).status).toBe(404);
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
    code = deployed.cdn((await deploy(JSON.stringify({ username: 'wheels', password: PASSWORD }))).Data.Sha256).code;
  });

  test('lets the login in, and passes it no further', () => {
    for (const header of [basic(`wheels:${PASSWORD}`), basic(`wheels:${PASSWORD}`).replace('Basic', 'basic')]) {
      expect(edge(code)('/simple/', { authorization: header })).toEqual({ uri: '/simple/', headers: {} });
    }
  });

  test.each([undefined, '', 'Basic ', 'Basic public', basic('wheels:wrong'), basic(`other:${PASSWORD}`), 'Bearer x'])(
    'challenges %j on every path',
    (header) => {
      for (const [path] of INDEX_ROUTES) {
        expect(edge(code)(path, { authorization: header })).toMatchObject({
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
    const { url } = await distribution(deployed.cdn(Data.Sha256), moto.s3(), ours);
    const { url: other } = await distribution(deployed.cdn('public'), moto.s3(), theirs);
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
