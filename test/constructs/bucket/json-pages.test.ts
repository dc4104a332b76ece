// Real installers, through the two servers that choose between HTML and JSON: `serve`, and the synthesised edge function.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { Channel } from '../../../lib/channel/channel';
import { serveIndex } from '../../../lib/cli/commands/serve';
import { IndexAccess } from '../../../lib/constructs/wheel-bucket-props';
import { openStore } from '../../../lib/store/open';
import { day, killedAt, release, type Sample, sampleInS3 } from '../../channel/support';
import { JSON_TYPE } from '../../support/index-routes';
import { toolEnvironment } from '../../support/installers';
import { useMoto } from '../../support/moto';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { distribution, synth } from './edge';

const moto = useMoto();
const PYTHON = pythonTool('python');
const runsOldPip = execFileSync(PYTHON, ['-c', 'import sys; print(sys.version_info < (3, 12))']).includes('True');
if (!runsOldPip) console.warn('pip 20.3 does not start on Python 3.12 or later, so it is not tested here.');

const LOGIN = 'wheels:s3cret';
const deployed = synth({ cloudFront: { access: IndexAccess.BASIC_AUTH } });
const cdn = deployed.cdn(sha256(Buffer.from(LOGIN).toString('base64')));
const servers: Server[] = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

const WAYS = ['serve', 'CloudFront'] as const;

async function servedChannel(sample?: Sample) {
  const bucket = await moto.newBucket();
  const channel = sample ? await sampleInS3(sample, `s3://${bucket}`) : new Channel(openStore(`s3://${bucket}`));
  const server = await serveIndex(channel.store, 0, () => {});
  servers.push(server);
  const roots = {
    serve: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    CloudFront: (await distribution(cdn, moto.s3(), bucket)).url,
  };
  return { channel, roots };
}

const withLogin = (url: string) => url.replace('//', `//${LOGIN}@`);
const CUTOFF = day(2).toISOString().replace('.000', '');

/** Runs an installer in a project and an environment of its own, with none of this machine's settings. */
async function installed(program: string, commands: string[][], files: Record<string, string> = {}, env = {}) {
  const cwd = tempFolder(files);
  const venv = join(cwd, '.venv');
  await mustRun(PYTHON, ['-m', 'venv', '--without-pip', venv]);
  const cleared = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
  const own = { PATH: `${venv}/bin:/usr/bin:/bin`, HOME: cwd, VIRTUAL_ENV: venv, PIP_CONFIG_FILE: '/dev/null' };
  for (const args of commands) await mustRun(program, args, { cwd, env: { ...cleared, ...own, ...env } });
  return readdirSync(cwd, { recursive: true, encoding: 'utf8' })
    .flatMap((path) => /^(?:target|\.venv\/lib\/.*site-packages)\/([^/]+)\.dist-info$/.exec(path)?.[1] ?? [])
    .sort();
}

async function pip(version: string, url: string, ...args: string[]) {
  const program = join(await toolEnvironment(`pip==${version}`), 'pip');
  const quiet = ['--disable-pip-version-check', '--no-input'];
  return installed(program, [['install', ...quiet, '--target', 'target', '--index-url', withLogin(url), ...args]]);
}

const uv = (url: string, ...args: string[]) =>
  installed(pythonTool('uv'), [['pip', 'install', '--no-config', '--index-url', withLogin(url), ...args]]);

const PROJECT = '[project]\nname = "user"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["app"]\n';
// PDM cannot use the newest versions of its HTTP libraries.
const MANAGERS = {
  poetry: ['poetry==2.5.3'],
  pdm: ['pdm==2.29.4', 'hishel==1.4.0', 'httpx2==2.14.0', 'filelock==3.29.0'],
};
const manager = async (name: keyof typeof MANAGERS) => join(await toolEnvironment(...MANAGERS[name]), name);

describe.each(WAYS)('through %s', (way) => {
  let url: string;
  beforeAll(async () => {
    const { channel, roots } = await servedChannel();
    const app = { name: 'app', version: '1.0+cu124', requires: ['dated', 'recalled'] };
    const inVariant = (specs: (string | typeof app)[]) =>
      specs.map((spec) => ({
        ...(typeof spec === 'string' ? { name: spec.split(' ')[0]!, version: spec.split(' ')[1]! } : spec),
        index: 'cu124',
      }));
    await release(channel, 'a', inVariant([app, 'dated 1', 'recalled 1', 'recalled 2']));
    await release(channel, 'b', inVariant(['dated 2']), { at: day(3) });
    await channel.yank(['recalled==2']);
    url = `${roots[way]}/cu124/simple/`;
  });
  const BEFORE_CUTOFF = ['app-1.0+cu124', 'dated-1', 'recalled-1'];
  const NEWEST = ['app-1.0+cu124', 'dated-2', 'recalled-1'];

  test('current pip installs with --uploaded-prior-to', async () => {
    expect(await pip('26.3.1', url, '--uploaded-prior-to', CUTOFF, 'app')).toEqual(BEFORE_CUTOFF);
  });

  (runsOldPip ? test : test.skip)('pip 20.3, which reads HTML alone, installs', async () => {
    expect(await pip('20.3.4', url, 'app')).toEqual(NEWEST);
  });

  test('uv installs with --exclude-newer', async () => {
    expect(await uv(url, '--exclude-newer', CUTOFF, 'app')).toEqual(BEFORE_CUTOFF);
  });

  test('PDM locks with --exclude-newer, and installs', async () => {
    // A source of this name takes PyPI's place.
    const source = `[tool.pdm]\ndistribution = false\n[[tool.pdm.source]]\nname = "pypi"\nurl = "${withLogin(url)}"\n`;
    const commands = [['lock', '--exclude-newer', CUTOFF], ['sync']];
    const env = { PDM_CHECK_UPDATE: 'false', PDM_PYPI_URL: withLogin(url) };
    expect(await installed(await manager('pdm'), commands, { 'pyproject.toml': PROJECT + source }, env)).toEqual(
      BEFORE_CUTOFF,
    );
  });

  test('Poetry installs', async () => {
    // A primary source turns PyPI off.
    const source = `[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "ours"\nurl = "${url}"\npriority = "primary"\n`;
    const [username, password] = LOGIN.split(':');
    const env = {
      POETRY_HTTP_BASIC_OURS_USERNAME: username,
      POETRY_HTTP_BASIC_OURS_PASSWORD: password,
      POETRY_KEYRING_ENABLED: 'false',
    };
    expect(
      await installed(await manager('poetry'), [['install']], { 'pyproject.toml': PROJECT + source }, env),
    ).toEqual(NEWEST);
  });
});

describe.each([
  ['0.1.0', 'demo-1.1'],
  ['0.2.0', 'demo-1.2'],
] as const)('a channel that version %s wrote', (sample, newest) => {
  const headers = {
    accept: `${JSON_TYPE}, text/html;q=0.01`,
    authorization: `Basic ${Buffer.from(LOGIN).toString('base64')}`,
  };

  test('serves installers before, during and after its migration', async () => {
    const { channel, roots } = await servedChannel(sample);
    const expectInstalled = async () => {
      for (const url of WAYS.map((way) => `${roots[way]}/simple/`)) {
        expect(await Promise.all([uv(url, 'demo'), pip('26.3.1', url, 'demo')])).toEqual([[newest], [newest]]);
      }
    };
    const formAtTheEdge = async () =>
      (await fetch(`${roots.CloudFront}/simple/demo/`, { headers })).headers.get('content-type');

    await expectInstalled();
    expect(await formAtTheEdge()).toContain('html');
    expect(await (await fetch(roots.serve)).text()).toContain(newest.replace('-', '=='));

    await expect(killedAt(channel.store, 4).prune({ keep: 9 })).rejects.toThrow('killed');
    await expectInstalled();

    await channel.prune({ keep: 9 });
    await expectInstalled();
    expect(await formAtTheEdge()).toContain('json');
    expect(await (await fetch(roots.CloudFront, { headers })).text()).toContain(newest.replace('-', '=='));
    expect((await fetch(roots.CloudFront)).status).toBe(401);
  });
});

test('CloudFront never gives the stale JSON page that version 0.1.0 left when it wrote after 0.2.0', async () => {
  const { channel, roots } = await servedChannel('0.1.0');
  const key = 'simple/demo/index.json';
  await channel.store.create(key, '{"meta":{"_rev":1,"api-version":"1.1"},"name":"demo","files":[]}', {
    contentType: JSON_TYPE,
  });
  expect(await uv(`${roots.CloudFront}/simple/`, 'demo')).toEqual(['demo-1.1']);
  await channel.prune({ keep: 9 });
  expect(`${(await channel.store.get(key))?.body}`).toContain('demo-1.1-');
});
