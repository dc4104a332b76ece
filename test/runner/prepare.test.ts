import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { sha256 } from '../../lib/base/hash';
import { Prepared } from '../../lib/records/result';
import { JobFailure } from '../../lib/runner/context';
import { pullImage } from '../../lib/runner/images/pull';
import { readCredentials, readSecret } from '../../lib/runner/secrets';
import { makeRepository } from '../support/git';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { serve, serveGit } from '../support/servers';
import { logOf, PATH, runPrepare, takeSnapshot, taskContext } from '../support/task-context';
import { makeWheel, writeZip } from '../support/wheels';
import { fakeEngines } from './images/fake-engines';

const failure = (code: string, text: string | RegExp) => ({ code, message: expect.stringMatching(text) });

test('the host is described, without credentials, and its GPU only locally', async () => {
  const tools = tempFolder({ 'nvidia-smi': '#!/bin/sh\necho "NVIDIA A10G, 550.90.07"' });
  chmodSync(join(tools, 'nvidia-smi'), 0o755);
  const env = { PATH: `${tools}:${PATH}`, PIP_NO_INDEX: '0', PIP_INDEX_URL: 'https://me:p@ss@index.example/simple' };
  const prepared = await runPrepare({}, taskContext({ env }));
  expect(Prepared.parse(prepared).host).toMatchObject({
    platform: `${process.platform}-${process.arch}`,
    python: expect.stringMatching(/^cpython 3\.\d+\.\d+/),
    gpu: 'NVIDIA A10G',
    indexUrls: ['https://index.example/simple'],
  });
  expect((await runPrepare({}, taskContext({ env, run: { host: 'aws' } }))).host.gpu).toBeUndefined();
});

test("the host's Python is the one that a version manager chooses in the runner's own folder", async () => {
  const shim = `#!/bin/sh\n[ "$(pwd -P)" = '${process.cwd()}' ] && echo "\${0%/*}/chosen"`;
  const tools = tempFolder({ python3: shim, chosen: '#!/bin/sh\necho cpython 3.99.0' });
  for (const name of ['python3', 'chosen']) chmodSync(join(tools, name), 0o755);
  expect((await runPrepare({}, taskContext({ env: { PATH: tools } }))).host.python).toBe('cpython 3.99.0');
});

test('every mistake is reported at once, and nothing is left behind', async () => {
  const context = taskContext();
  const sources = {
    constructor: { kind: 'path', path: '/no/such/folder' },
    fine: { kind: 'path', path: tempFolder({ a: '1' }) },
    core: { kind: 'git', url: makeRepository().url, ref: 'mian' },
  } as const;
  const preparing = runPrepare({ sources, secrets: [{ name: 'ci/hf', variable: 'HF_TOKEN' }] }, context);
  await expect(preparing).rejects.toThrow(
    /^Source constructor: .*\nSource core: .*"mian".*\n.*ci.hf .* HF_TOKEN or CI_HF\.$/,
  );
  expect(readdirSync(context.scratch)).toEqual([]);
});

test('a stop ends the downloads under way, with its own reason', async () => {
  const controller = new AbortController();
  const reason = new JobFailure('stopped', 'Stopped.');
  const silent = await serve(() => silent.requests.length === 2 && controller.abort(reason));
  const sources = { a: { kind: 'git', url: `${silent.url}/a` }, b: { kind: 'sdist', requirement: 'b' } } as const;
  const env = { PIP_NO_INDEX: '0', PIP_INDEX_URL: silent.url, PIP_TIMEOUT: '1000' };
  await expect(runPrepare({ sources }, taskContext({ env, signal: controller.signal }))).rejects.toBe(reason);
});

describe('a published wheel', () => {
  test('is checked, and stored with its METADATA', async () => {
    const location = tempFolder();
    const path = await makeWheel({ name: 'demo', version: '1.0+cu12', folder: join(location, 'files') });
    const file = { location, key: `files/${basename(path)}`, filename: basename(path), job: 'core' };
    const context = taskContext();
    const { wheels } = await runPrepare({ wheels: [file] }, context);
    expect(wheels).toMatchObject([
      { project: 'demo', version: '1.0+cu12', job: 'core', sha256: sha256(readFileSync(path)) },
    ]);
    expect(await context.port.read(wheels[0]!)).toHaveLength(statSync(path).size);
    expect(String(await context.port.read(wheels[0]!.metadata))).toContain('Name: demo');

    const other = { ...file, sha256: sha256('other') };
    await expect(runPrepare({ wheels: [other] })).rejects.toMatchObject(failure('source', 'but was published with'));
  });

  test.each([
    ['broken', /demo-1.0-py3-none-any.whl/],
    ['absent', /absent no longer exists/],
  ])('that is %s fails the run', async (key, message) => {
    const file = { location: tempFolder({ broken: 'no zip' }), key, filename: 'demo-1.0-py3-none-any.whl' };
    await expect(runPrepare({ wheels: [file] })).rejects.toMatchObject(failure('source', message));
  });
});

describe('a local secret', () => {
  const secrets = [{ name: 'ci/hf', variable: 'HF_TOKEN' }];

  test("is the job's variable, else the one named after the secret, and is masked", async () => {
    const context = taskContext({ env: { HF_TOKEN: 'by-variable', CI_HF: 'by-name' } });
    const values = [await readSecret(context, 'ci/hf', 'HF_TOKEN'), await readSecret(context, 'ci/hf', 'constructor')];
    context.log.line(values.join(' '));
    expect([values, logOf(context)]).toEqual([['by-variable', 'by-name'], '*** ***\n']);
  });

  test('has a version that follows its value, and that nobody else can work out', async () => {
    const version = async (HF_TOKEN: string, HOME: string) =>
      (await runPrepare({ secrets }, taskContext({ env: { HF_TOKEN, HOME } }))).secretVersions['ci/hf'];
    const home = tempFolder();
    const first = await version('1234', home);
    expect(await version('1234', home)).toBe(first);
    const others = [
      await version('1235', home),
      await version('1234', tempFolder()),
      await version('1234', '/dev/null'),
    ];
    expect(new Set([first, ...others]).size).toBe(4);
    expect(statSync(join(home, '.local/state/gpu-wheels/fingerprint-key')).mode & 0o777).toBe(0o600);
  });

  test.each(['{"password": "s3cr3t"', '{"token": "s3cr3t"}', 's3cr3t\nhost=other', '{"password": "s3cr3t\\nx"}'])(
    'that holds %j is no login, and is not quoted',
    async (GIT) => {
      const message =
        'The secret git cannot be used to log in. It must hold a token on one line, or JSON with "username" and "password".';
      await expect(readCredentials(taskContext({ env: { GIT } }), 'git')).rejects.toMatchObject({ message });
    },
  );

  test('is never sent unencrypted', async () => {
    const proxy = await serve((_, response) => response.writeHead(502).end());
    const context = taskContext({ env: { GIT: 'token', http_proxy: proxy.url } });
    await expect(takeSnapshot({ kind: 'git', url: 'http://git.invalid/a', secret: 'git' }, context)).rejects.toThrow(
      'Use https://',
    );
    expect(proxy.requests).toEqual([]);
  });
});

describe('on AWS', () => {
  const moto = useMoto();
  const onAws = (secrets = {}, env = {}) => taskContext({ env, run: { host: 'aws', secrets } });

  test('a secret is found by name or by its bound ARN, and has the version that Secrets Manager gives', async () => {
    const manager = new SecretsManager();
    const first = await manager.createSecret({ Name: 'ci/hf', SecretString: 'one' });
    const elsewhere = await new SecretsManager({ region: 'eu-west-1' }).createSecret({
      Name: 'far',
      SecretString: 'far',
    });
    const context = onAws({ bound: elsewhere.ARN }, { HF_TOKEN: 'not this' });
    const secrets = ['ci/hf', 'bound'].map((name) => ({ name, variable: 'HF_TOKEN' }));
    const versions = async () => (await runPrepare({ secrets }, context)).secretVersions;

    expect(await versions()).toEqual({ 'ci/hf': first.VersionId, bound: elsewhere.VersionId });
    const second = await manager.putSecretValue({ SecretId: 'ci/hf', SecretString: 'two' });
    expect((await versions())['ci/hf']).toBe(second.VersionId);
    expect([await readSecret(context, 'ci/hf', 'HF_TOKEN'), await readSecret(context, 'bound')]).toEqual([
      'two',
      'far',
    ]);
    await expect(readSecret(context, 'constructor')).rejects.toMatchObject(
      failure('setup', 'has no secret constructor'),
    );
  });

  test('a git token comes from Secrets Manager', async () => {
    await new SecretsManager().createSecret({ Name: 'ci/git', SecretString: '{"username":"bot","password":"s3cr3t"}' });
    const root = tempFolder();
    makeRepository({ a: '1' }, join(root, 'private'));
    const url = `${(await serveGit(root, 'bot:s3cr3t')).url}/private`;
    expect((await takeSnapshot({ kind: 'git', url, secret: 'ci/git' }, onAws())).files).toEqual({ a: '1' });
  });

  test('the asset of a path source is the same snapshot as its folder', async () => {
    const files = { 'setup.py': 'setup()', 'bin/é run': '#!/bin/sh' };
    const folder = tempFolder(files);
    chmodSync(join(folder, 'bin/é run'), 0o700);
    const Bucket = await moto.newBucket();
    const Body = readFileSync(await writeZip(join(tempFolder(), 'zip'), files));
    await moto.s3().send(new PutObjectCommand({ Bucket, Key: 'abc.zip', Body }));

    const { identity, archive } = await takeSnapshot({ kind: 'path', path: folder });
    expect(await takeSnapshot({ kind: 'path', path: `s3://${Bucket}/abc.zip` }, onAws())).toMatchObject({
      identity,
      archive,
      files,
    });
  });

  test("another account's ECR is entered with our own token", async () => {
    const host = '763104351884.dkr.ecr.us-west-2.amazonaws.com';
    const docker = fakeEngines({ docker: '' });
    const engine = { program: 'docker', kind: 'docker', rootless: false } as const;
    await pullImage(engine, `${host}/pytorch-training:2.5`, {}, onAws({}, docker.env));
    expect(docker.calls()).toEqual([
      `login --username AWS --password-stdin ${host}`,
      `pull --quiet ${host}/pytorch-training:2.5`,
    ]);
    expect(docker.passwords()).toEqual(['123456789012-auth-token']);
  });
});
