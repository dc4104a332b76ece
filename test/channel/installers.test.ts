import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { PutBucketPolicyCommand } from '@aws-sdk/client-s3';
import { Channel } from '../../lib/channel/channel';
import { indexUrlOf } from '../../lib/channel/install/published';
import { serveIndex } from '../../lib/cli/commands/serve';
import { openStore } from '../../lib/store/open';
import { useMoto } from '../support/moto';
import { pythonTool, tempFolder } from '../support/paths';
import { gpuWheels, mustRun, run } from '../support/programs';
import { makeWheel, type WheelOptions } from '../support/wheels';
import { day, linksAt, newChannel, release } from './support';

const moto = useMoto();
const PYTHON = pythonTool('python');
const PIPS = { 'current pip': '26.3.1', 'pip 20.3': '20.3.4' };
const runsOldPip = execFileSync(PYTHON, ['-c', 'import sys; print(sys.version_info < (3, 12))']).includes('True');
if (!runsOldPip) console.warn('pip 20.3 does not start on Python 3.12 or later, so it is not tested here.');
const INSTALLERS = ['current pip', ...(runsOldPip ? ['pip 20.3'] : []), 'uv'];

/** Whatever this machine's installers are set up with, they see only the indexes that a test gives them. */
const ISOLATED = {
  ...Object.fromEntries(
    Object.keys(process.env).flatMap((name) => (/^(PIP|UV)_/.test(name) ? [[name, undefined]] : [])),
  ),
  PIP_CONFIG_FILE: '/dev/null',
  PIP_DISABLE_PIP_VERSION_CHECK: '1',
  PIP_NO_CACHE_DIR: '1',
  UV_NO_CONFIG: '1',
  UV_NO_CACHE: '1',
};

const PLUS_INDEX = 'torch-2.8.0+cu126';
const pipFolders = new Map<string, string>();
const indexUrls = new Map<string, string>();
let requests: string[] = [];

/** Stands in front of moto to note each request, and to read a bare "+" as a space, as S3 does. */
const front = createServer((incoming, outgoing) => {
  requests.push(incoming.url!);
  const url = `${moto.endpoint}${incoming.url!.replaceAll('+', '%20')}`;
  const upstream = forward(url, { method: incoming.method }, (answer) => {
    answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers));
  });
  upstream.on('error', () => outgoing.destroy()).end();
});

async function publicBucket() {
  const Bucket = await moto.newBucket();
  const Resource = [`arn:aws:s3:::${Bucket}`, `arn:aws:s3:::${Bucket}/*`];
  const Statement = [{ Effect: 'Allow', Principal: '*', Action: 's3:*', Resource }];
  await moto.s3().send(new PutBucketPolicyCommand({ Bucket, Policy: JSON.stringify({ Statement }) }));
  return Bucket;
}

beforeAll(async () => {
  await Promise.all(
    Object.entries(PIPS).map(async ([name, version]) => {
      pipFolders.set(name, tempFolder());
      await mustRun(pythonTool('pip'), ['install', '--target', pipFolders.get(name)!, `pip==${version}`]);
    }),
  );
  await once(front.listen(0, '127.0.0.1'), 'listening');
  const [folder, bucket] = [join(tempFolder(), 'my wheels é'), await publicBucket()];
  for (const location of [folder, `s3://${bucket}/nightly`]) {
    const channel = new Channel(openStore(location));
    const app = { name: 'My.App', version: '1.0', requires: ['plus', 'recalled', 'modern'] };
    await release(channel, 'a', [app, 'plus 1.0+cu121', 'recalled 1.0', 'modern 1.0', 'dated 1.0']);
    const future = { name: 'modern', version: '2.0', requiresPython: '>=3.99' };
    const needy = { name: 'needy', version: '1.0', requires: ['six'] };
    await release(channel, 'b', ['recalled 2.0', future, needy, 'dated 2.0'], { at: day(3) });
    await release(channel, 'c', [{ name: 'scatter', version: '1.0', index: PLUS_INDEX }], { at: day(4) });
    await channel.yank(['recalled==2.0'], { reason: 'leaks "GPU" memory' });
  }
  indexUrls.set('a directory', indexUrlOf(folder));
  indexUrls.set('S3', `http://127.0.0.1:${(front.address() as AddressInfo).port}/${bucket}/nightly/simple/`);
  indexUrls.set('a variant in a directory', indexUrlOf(folder, PLUS_INDEX));
  const { pathname } = new URL(indexUrlOf(`s3://${bucket}/nightly`, PLUS_INDEX));
  indexUrls.set('a variant in S3', new URL(pathname, indexUrls.get('S3')).href);
});

afterAll(() => void front.close());

const installedIn = (target: string) =>
  readdirSync(target)
    .flatMap((name) => /^(.*)\.dist-info$/.exec(name)?.[1]?.toLowerCase() ?? [])
    .sort();

async function install(installer: string, ...args: string[]) {
  const target = tempFolder();
  const env = { ...ISOLATED, PYTHONPATH: pipFolders.get(installer) };
  requests = [];
  const { code, stdout, stderr } =
    installer === 'uv'
      ? await run(pythonTool('uv'), ['pip', 'install', '--python', PYTHON, '--target', target, ...args], { env })
      : await run(PYTHON, ['-m', 'pip', 'install', '--target', target, ...args], { env });
  if (code !== 0) throw new Error(`${installer} failed:\n${stdout}${stderr}`);
  return { installed: installedIn(target), stderr };
}

test.each(Object.entries(PIPS).filter(([name]) => INSTALLERS.includes(name)))('%s is %s', async (name, version) => {
  const env = { PYTHONPATH: pipFolders.get(name) };
  expect(await mustRun(PYTHON, ['-c', 'import pip; print(pip.__version__)'], { env })).toBe(`${version}\n`);
});

describe.each(INSTALLERS)('%s', (installer) => {
  test.each(['a directory', 'S3'])('installs from an index with a "+" in its name, in %s', async (place) => {
    const { installed } = await install(installer, '--index-url', indexUrls.get(`a variant in ${place}`)!, 'scatter');
    expect(installed).toEqual(['scatter-1.0']);
  });

  test.each(['a directory', 'S3'])('installs from %s, passing over yanks and other Pythons', async (place) => {
    const { installed } = await install(installer, '--index-url', indexUrls.get(place)!, 'my_app');
    expect(installed).toEqual(['modern-1.0', 'my_app-1.0', 'plus-1.0+cu121', 'recalled-1.0']);
    if (place !== 'S3') return;
    expect(requests.filter((url) => url.includes('-2.0-'))).toEqual([]);
    expect(requests.some((url) => url.endsWith('.whl.metadata'))).toBe(installer !== 'pip 20.3');
  });

  test.each(['a directory', 'S3'])(
    'takes a yanked wheel from %s by its pin, and says why it is yanked',
    async (place) => {
      expect(await install(installer, '--index-url', indexUrls.get(place)!, 'recalled==2.0')).toEqual({
        installed: ['recalled-2.0'],
        stderr: expect.stringMatching(/leaks \\?"GPU\\?" memory/),
      });
    },
  );
});

test('a page is HTML at its own URL, and a project that is not there is 404, so uv goes on to the next index', async () => {
  const url = indexUrls.get('S3')!;
  const [found, absent] = [await fetch(`${url}needy/`), await fetch(`${url}six/`)];
  expect([found.status, found.headers.get('content-type'), absent.status]).toEqual([
    200,
    'text/html; charset=utf-8',
    404,
  ]);

  const usual = newChannel();
  await release(usual, 'r', ['six 1.16']);
  const { installed } = await install(
    'uv',
    '--index-url',
    indexUrlOf(usual.store.location),
    '--extra-index-url',
    url,
    'needy',
  );
  expect(installed).toEqual(['needy-1.0', 'six-1.16']);
});

test('uv reads upload times', async () => {
  const args = ['--index-url', indexUrls.get('S3')!, '--exclude-newer', day(2).toISOString(), 'dated'];
  expect((await install('uv', ...args)).installed).toEqual(['dated-1.0']);
});

test.each([
  ['a directory', async () => join(tempFolder(), "it's here"), [], ['demo-1.1.dev1+cpu']],
  ['S3', async () => `s3://${await publicBucket()}`, ['six'], ['demo-1.1.dev1+cpu', 'six-1.16']],
])('the pip line of a publish to %s works as printed', async (_, newLocation, requires, expected) => {
  const usual = newChannel();
  await release(usual, 'r', ['six 1.16', 'demo 9.0']);
  const wheel = await makeWheel({ name: 'demo', version: '1.1.dev1+cpu', requires });
  const { code, stdout, stderr } = await gpuWheels(['publish', wheel, '--to', await newLocation(), '--index', 'cpu']);
  expect({ code, stderr }).toMatchObject({ code: 0 });
  expect(await installAsPrinted(stdout, usual)).toEqual(expected);
});

test('the pip line of a promotion finds a dependency that only the channel has', async () => {
  const [usual, nightly, stable] = [newChannel(), newChannel(), newChannel()];
  await release(usual, 'r', ['six 1.16', 'app 1.0']);
  await release(stable, 'a', ['private 2.0']);
  await release(nightly, 'b', [{ name: 'app', version: '1.0+ours', requires: ['private', 'six'] }]);
  const { stdout } = await gpuWheels(['promote', '--from', nightly.store.location, '--to', stable.store.location]);
  expect(await installAsPrinted(stdout, usual)).toEqual(['app-1.0+ours', 'private-2.0', 'six-1.16']);
});

test('a private bucket gets a pip line that works through serve', async () => {
  const location = `s3://${await moto.newBucket()}/nightly`;
  const { stderr } = await gpuWheels(['publish', await makeWheel({ name: 'demo', version: '1' }), '--to', location]);
  expect(stderr).toContain(`"gpu-wheels serve ${location}"`);
  const server = await serveIndex(openStore(location), 0, () => {});
  const output = stderr.replace(':8080/', `:${(server.address() as AddressInfo).port}/`);
  expect(await installAsPrinted(output, newChannel()).finally(() => server.close())).toEqual(['demo-1']);
});

/** `usual` stands for PyPI. */
async function installAsPrinted(output: string, usual: Channel) {
  const target = tempFolder();
  const settings = { PIP_TARGET: target, PIP_INDEX_URL: indexUrlOf(usual.store.location) };
  const env = { ...ISOLATED, ...settings, PATH: `${dirname(PYTHON)}:${process.env.PATH}` };
  await mustRun('sh', ['-c', /^pip install .*/m.exec(output)![0]], { env });
  return installedIn(target);
}

describe('an sdist', () => {
  const [HERE, ELSEWHERE] = ['py3-none-any', 'cp312-cp312-win_amd64'];
  async function channelOf(...versions: Partial<WheelOptions>[]) {
    const channel = newChannel();
    for (const [nth, one] of versions.entries()) {
      await release(channel, `r${nth}`, [{ name: 'demo', version: `${nth + 1}`, sdist: true, ...one }], {
        at: day(nth + 1),
      });
    }
    return channel;
  }

  // None of these sdists can be built, so an installer that chose one would fail.
  test.each(['current pip', 'uv'])('never makes %s compile where a wheel fits', async (installer) => {
    const channel = await channelOf({ tag: HERE }, { tag: ELSEWHERE });
    const { installed } = await install(installer, '--index-url', indexUrlOf(channel.store.location), 'demo');
    expect(installed).toEqual(['demo-1']);
  });

  test.each([
    [[{ tag: ELSEWHERE }, { tag: ELSEWHERE }], true],
    [[{ tag: ELSEWHERE }, { tag: HERE }], true],
    [[{ tag: 'cp39-cp39-win_amd64' }, { tag: ELSEWHERE, requiresPython: '>=3.10' }], true],
    [[{ tag: 'cp39-cp39-win_amd64' }, { tag: ELSEWHERE }], false],
    [[{ tag: HERE }, { tag: ELSEWHERE }, { tag: HERE, version: '3rc1' }], false],
  ])('beside %j is offered: %j', async (versions, isOffered) => {
    const links = await linksAt((await channelOf(...versions)).store, 'simple/demo/index.html');
    expect(links.find(({ text }) => text === 'demo-2.tar.gz')?.['data-yanked'] === undefined).toBe(isOffered);
  });
});
