// Every index here is a server on loopback that this file starts.
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { request as forward, type RequestListener } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import type { Channel } from '../../lib/channel/channel';
import { objectionsOfRepository, objectionsToRelease } from '../../lib/cli/upload/objections';
import { describeRepository } from '../../lib/cli/upload/repository';
import { day, newChannel, release, TESTED } from '../channel/support';
import { project, ran } from '../engine/opened/support';
import { MODULE } from '../runner/wheel-job/support';
import { COMMIT_TIME } from '../support/git';
import { install, toolEnvironment } from '../support/installers';
import { pythonTool, tempFolder } from '../support/paths';
import { CLI, mustRun, start } from '../support/programs';
import { basic, makeCertificate, serve } from '../support/servers';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';

const PASSWORD = 'pypi-AgEIcHlwaS5vcmc-token';
const SETUPTOOLS = 'setuptools==80.9.0';
const running: ReturnType<typeof start>[] = [];
afterAll(async () => {
  for (const { child } of running) child.kill('SIGKILL');
  await Promise.all(running.map(({ ended }) => ended));
});

async function startServer(program: string, argsFor: (port: string) => string[]) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const server = start(program, argsFor(`${port}`));
  running.push(server);
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(url).catch(() => undefined))) {
    if (server.child.exitCode !== null) throw new Error(server.output.stderr);
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  return url;
}

const tool = async (name: string) =>
  join(await toolEnvironment('pypiserver==2.4.3', 'passlib==1.7.4', 'devpi-server==6.22.0'), name);

/** For a project that it lacks, pypiserver sends a reader on to another index, which by default is PyPI. */
let fallback: Awaited<ReturnType<typeof serve>>;

const INDEXES = {
  async pypiserver() {
    fallback = await serve((_, response) => response.writeHead(500).end());
    const passwords = join(tempFolder(), 'htpasswd');
    const script = `from passlib.apache import HtpasswdFile as F; f = F("${passwords}", new=True); f.set_password("root", "${PASSWORD}"); f.save()`;
    await mustRun(await tool('python'), ['-c', script]);
    const elsewhere = `${fallback.url}/simple/`;
    const flags = ['-i', '127.0.0.1', '-P', passwords, '-a', 'update,list,download', '--fallback-url', elsewhere];
    return `${await startServer(await tool('pypi-server'), (port) => ['run', '-p', port, ...flags, tempFolder()])}/`;
  },
  async devpi() {
    const folder = ['--serverdir', join(tempFolder(), 'devpi')];
    await mustRun(await tool('devpi-init'), [...folder, '--no-root-pypi', '--root-passwd', PASSWORD]);
    const flags = [...folder, '--offline-mode', '--host', '127.0.0.1'];
    const url = await startServer(await tool('devpi-server'), (port) => [...flags, '--port', port]);
    const headers = {
      authorization: basic(`root:${PASSWORD}`),
      accept: 'application/json',
      'content-type': 'application/json',
    };
    for (const [name, bases] of Object.entries({ dev: [], child: ['root/dev'] })) {
      const body = JSON.stringify({ volatile: false, bases });
      expect((await fetch(`${url}/root/${name}`, { method: 'PUT', headers, body })).status).toBe(200);
    }
    return `${url}/root/dev/`;
  },
};

function startUpload({ store }: Channel, url: string, args: string[] = [], env: NodeJS.ProcessEnv = {}) {
  const login = { TWINE_USERNAME: 'root', TWINE_PASSWORD: PASSWORD, UV_PUBLISH_TOKEN: 'another' };
  const own = { PATH: `${dirname(pythonTool('uv'))}:${process.env.PATH}`, TMPDIR: tempFolder(), NO_PROXY: '*' };
  const command = [CLI, 'upload', store.location, '--repository-url', url, ...args];
  return start(process.execPath, command, { env: { ...login, ...own, ...env } });
}

const upload = (...args: Parameters<typeof startUpload>) => startUpload(...args).ended;

async function channelOf(...args: Parameters<typeof release> extends [unknown, unknown, ...infer Rest] ? Rest : never) {
  const channel = newChannel();
  return Object.assign(channel, { wheels: (await release(channel, 'r', ...args)).wheels });
}

/** Stands in front of an index. `onPost` may take an upload over, and says so. */
async function inFrontOf(index: string, onPost: (...args: Parameters<RequestListener>) => boolean = () => false) {
  const front = await serve((request, response) => {
    if (request.method === 'POST' && onPost(request, response)) return;
    const upstream = forward(
      new URL(request.url!, index),
      { method: request.method, headers: request.headers, agent: false },
      (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
    // devpi's server sends stray bytes after its answer to HEAD, which Node reports as an error once the answer is whole.
    request.pipe(upstream.on('error', () => (request.method === 'HEAD' && response.headersSent) || response.destroy()));
  });
  const posts = () => front.requests.filter(({ method }) => method === 'POST').length;
  return { url: `${front.url}${new URL(index).pathname}`, posts };
}

describe.each(Object.entries(INDEXES))('to %s', (name, startIndex) => {
  let index: string;
  beforeAll(async () => {
    index = await startIndex();
  });

  /** The SHA-256 of the bytes that the index serves for each file of a project. */
  async function served(project: string) {
    const options = { headers: { authorization: basic(`root:${PASSWORD}`) }, redirect: 'manual' } as const;
    const page = await fetch(`${index}${name === 'devpi' ? '+' : ''}simple/${project}/`, options);
    const links = [...(await page.text()).matchAll(/href="([^"#]+\.whl)/g)].map(([, href]) => new URL(href!, page.url));
    return Promise.all(
      links.map(async (link) => sha256(Buffer.from(await (await fetch(link, options)).arrayBuffer()))),
    );
  }

  test('a dry run sends nothing, an upload sends the tested bytes, and a second has nothing to do', async () => {
    const channel = await channelOf(['My_Core 1.0', 'plugin 1.0']);
    const [front, hashes] = [await inFrontOf(index), channel.wheels.map(({ sha256 }) => ({ sha256 }))];
    expect(await upload(channel, front.url, ['--dry-run'])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Would send My_Core-/),
    });
    expect(front.posts()).toBe(0);

    const first = await upload(channel, front.url, ['r', '--json']);
    expect(JSON.parse(first.stdout)).toMatchObject({ release: 'r', uploaded: hashes, present: [] });
    expect([...(await served('my-core')), ...(await served('plugin'))]).toEqual(hashes.map(({ sha256 }) => sha256));
    expect(JSON.parse((await upload(channel, front.url, ['--json'])).stdout)).toMatchObject({
      uploaded: [],
      present: hashes,
    });
    expect([front.posts(), fallback?.requests ?? []]).toEqual([2, []]);
  });

  test('an upload that is killed half-way is completed by the next', async () => {
    const channel = await channelOf(['half-a 1', 'half-b 1', 'half-c 1']);
    let hungUp: Promise<unknown> | undefined;
    const front = await inFrontOf(index, (request, response) => {
      if (front.posts() < 2) return false;
      killed.child.kill('SIGKILL');
      // No answer comes, so the connection closes only if uv ends too.
      hungUp = once(response, 'close');
      request.resume();
      return true;
    });
    const TMPDIR = tempFolder();
    const killed = startUpload(channel, front.url, [], { TMPDIR });
    expect((await killed.ended).code).toBeNull();
    await hungUp;
    await until(() => !readdirSync(TMPDIR).some((name) => name.startsWith('gpu-wheels')));
    expect(front.posts()).toBe(2);

    const { stdout } = await upload(channel, index, ['--json']);
    expect(JSON.parse(stdout)).toMatchObject({ present: { length: 1 }, uploaded: { length: 2 } });
    for (const { project, sha256 } of channel.wheels) expect(await served(project)).toEqual([sha256]);
  });

  test('after Ctrl-C it says what was sent', async () => {
    const front = await inFrontOf(index, () => front.posts() === 2 && stopped.child.kill('SIGINT'));
    const stopped = startUpload(await channelOf(['stop-a 1', 'stop-b 1']), front.url);
    expect(await stopped.ended).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Sent: stop_a-1-.*\n +Not listed by the index: stop_b-1-/),
    });
  });

  test('a name that other bytes own keeps the whole release back, whatever is allowed', async () => {
    const theirs = await channelOf([{ name: 'taken', version: '1', files: { 'taken.py': '' } }]);
    expect((await upload(theirs, index)).code).toBe(0);
    const ours = await channelOf(['free 1', 'taken 1']);
    const bothHashes = new RegExp(`Nothing.*${theirs.wheels[0]!.sha256}.*${ours.wheels[1]!.sha256}`, 's');
    expect(await upload(ours, index, ['--allow', 'untested,yanked'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(bothHashes),
    });
    expect(await served('free')).toEqual([]);
  });

  test('a variant with a local version goes up once that is allowed', async () => {
    const variants = ['cu121', 'cu124'].map((index) => ({ name: 'kernels', version: `1+${index}`, index }));
    const channel = await channelOf(variants);
    expect((await upload(channel, index, ['--index', 'cu124', '--allow', 'Local-Version'])).code).toBe(0);
    expect(await served('kernels')).toEqual([channel.wheels[1]!.sha256]);
  });

  if (name === 'devpi') {
    test('a file that an index only inherits from its base is not taken for its own', async () => {
      const theirs = await channelOf([{ name: 'inherited', version: '1', files: { 'inherited.py': '' } }]);
      expect((await upload(theirs, index)).code).toBe(0);
      const { stdout } = await upload(await channelOf(['inherited 1']), index.replace('dev/', 'child'));
      expect(stdout).toMatch(/^Sent inherited-1/);
    });
  }

  test('a wrong password fails, and is not shown', async () => {
    const { code, stdout, stderr } = await upload(await channelOf(['locked 1']), index, [], {
      TWINE_PASSWORD: 'wrong-password',
    });
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/40[13]/) });
    expect(stderr).not.toContain('wrong-password');
  });
});

test('an index that asks for no login needs none', async () => {
  const [folder, flags] = [tempFolder(), ['-i', '127.0.0.1', '-P', '.', '-a', '.', '--disable-fallback']];
  const url = await startServer(await tool('pypi-server'), (port) => ['run', '-p', port, ...flags, folder]);
  const { code } = await upload(await channelOf(['demo 1']), url, [], { TWINE_PASSWORD: '', UV_PUBLISH_TOKEN: '' });
  expect([code, readdirSync(folder)]).toEqual([0, ['demo-1-py3-none-any.whl']]);
});

test('an sdist has the files of its own run, goes alone to pypiserver, and is built from there by pip and uv', async () => {
  const files = {
    'pyproject.toml': '[build-system]\nrequires = ["setuptools"]\n[tool.demo]\nscale = 1.0\n',
    'setup.py':
      'from setuptools import *\nsetup(name="My.Demo", version="1.0", ext_modules=[Extension("_ext", ["ext.c"])])',
    'ext.c': '#include "ext.h"',
    'ext.h': MODULE,
    'MANIFEST.in': 'include ext.h NEWS',
    NEWS: 'Old',
  };
  const tools = await toolEnvironment(SETUPTOOLS);
  const PYTHONPATH = (
    await mustRun(join(tools, 'python'), ['-c', 'import site; print(*site.getsitepackages())'])
  ).trim();
  const setuptools = { env: { PYTHONPATH }, isolation: false };
  const demo = project(
    files,
    {
      channels: { nightly: { stamp: 'dev' } },
      wheels: {
        demo: { source: 'core', sdist: true, label: 'cpu', checkInstall: false, compilerCache: false, ...setuptools },
      },
      tests: { unit: { compute: 'cpu-small', results: 'exit-code', command: 'python -c "import _ext"' } },
    },
    { PIP_NO_INDEX: undefined },
  );
  expect(ran(await demo.run())).toEqual(['demo', 'unit']);
  demo.commit({ NEWS: 'New' }, COMMIT_TIME + 60);
  const { jobs, published } = await demo.run();
  const version = '1.1.dev20231114221420';
  expect(jobs[1]?.result?.phases).not.toHaveProperty('command');
  expect(published.map(({ version }) => version)).toEqual([`${version}+cpu`, version]);

  const [folder, flags] = [tempFolder(), ['-i', '127.0.0.1', '-P', '.', '-a', '.', '--disable-fallback']];
  const url = await startServer(await tool('pypi-server'), (port) => ['run', '-p', port, ...flags, folder]);
  const sent = await upload(demo.channel('nightly'), url, ['--only', '*.tar.gz']);
  expect([sent.stdout, readdirSync(folder)]).toEqual([
    expect.stringContaining('lists 1 sdist'),
    [`my_demo-${version}.tar.gz`],
  ]);
  expect(await mustRun('tar', ['-xOf', `my_demo-${version}.tar.gz`, `my_demo-${version}/NEWS`], { cwd: folder })).toBe(
    'New',
  );
  await mustRun(pythonTool('pip'), ['download', '--quiet', '--dest', folder, SETUPTOOLS]);
  for (const installer of ['pip', 'uv'] as const) {
    const built = await install(installer, ['--index-url', `${url}/simple/`, `my-demo==${version}`]);
    expect(built.code === 0 ? built.installed : built.stderr).toEqual([`my_demo-${version}`]);
  }
});

test('in a GitHub workflow, with no login, it sends with a token from trusted publishing', async () => {
  const channel = await channelOf(['demo 1']);
  const { filename, sha256 } = channel.wheels[0]!;
  const certificate = makeCertificate();
  const answers = {
    '/_/oidc/audience': { audience: 'index' },
    '/github?audience=index': { value: 'identity' },
    '/_/oidc/mint-token': { token: 'minted' },
  };
  let links = '';
  const { url, requests } = await serve((request, response) => {
    const answer = answers[request.url!];
    if (request.method === 'POST' && !answer) links = `<a href="/${filename}#sha256=${sha256}">${filename}</a>`;
    response.setHeader('content-type', answer ? 'application/json' : 'text/html');
    request.resume().on('end', () => response.end(answer ? JSON.stringify(answer) : links));
  }, certificate);
  const workflow = {
    GITHUB_ACTIONS: 'true',
    ACTIONS_ID_TOKEN_REQUEST_URL: `${url}/github`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: 'job',
  };
  const trust = { SSL_CERT_FILE: certificate.file, NODE_EXTRA_CA_CERTS: certificate.file };
  const env = { ...workflow, ...trust, TWINE_PASSWORD: '', UV_PUBLISH_TOKEN: '' };
  expect(await upload(channel, `${url}/legacy/`, [], env)).toMatchObject({ code: 0 });
  expect(requests).toContainEqual({ method: 'POST', url: '/legacy/', authorization: basic('__token__:minted') });
});

describe('with an index that misbehaves', () => {
  const page = (links: string) => (response: Parameters<RequestListener>[1]) =>
    response.writeHead(200, { 'content-type': 'text/html' }).end(links);

  test('other bytes that it keeps are found by reading back, though its page gives no hash', async () => {
    const other = readFileSync(await makeWheel({ name: 'demo', version: '1', files: { 'demo.py': '' } }));
    let links = '';
    const { url } = await serve((request, response) => {
      if (request.method === 'POST') links = '<a href="/demo-1-py3-none-any.whl">demo</a>';
      request.resume().on('end', () => (request.url!.endsWith('.whl') ? response.end(other) : page(links)(response)));
    });
    expect(await upload(await channelOf(['demo 1']), url)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(sha256(other)),
    });
  });

  test("the token is in neither uv's arguments nor the output, even where the index quotes it", async () => {
    const { url } = await serve((request, response) => {
      const quoted = `Bad token ${PASSWORD} in ${request.headers.authorization}`;
      request
        .resume()
        .on('end', () => (request.method === 'POST' ? response.writeHead(400).end(quoted) : page('')(response)));
    });
    const [bin, temporary] = [tempFolder(), tempFolder()];
    writeFileSync(join(bin, 'uv'), `#!/bin/sh\necho "$@" >> ${bin}/args\nexec ${pythonTool('uv')} "$@"\n`, {
      mode: 0o755,
    });
    const env = {
      PATH: `${bin}:${process.env.PATH}`,
      TMPDIR: temporary,
      TWINE_USERNAME: '',
      TWINE_PASSWORD: `${PASSWORD}\r\n`,
    };
    const { code, stderr } = await upload(await channelOf(['demo 1']), url, [], env);

    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('Bad token ***') });
    const seen = stderr + readFileSync(join(bin, 'args'), 'utf8');
    for (const secret of [PASSWORD, basic(`__token__:${PASSWORD}`).slice(6)]) expect(seen).not.toContain(secret);
    expect(readdirSync(temporary).filter((name) => name.startsWith('gpu-wheels'))).toEqual([]);
  });
});

describe('before anything is sent', () => {
  const objections = async (channel: Channel, change = {}) => {
    const found = await channel.findRelease('latest');
    const wheels = found.wheels.map((wheel) => ({ ...wheel, ...change }));
    return (await objectionsToRelease(channel, found, wheels)).map(({ code }) => code);
  };
  const demo = { name: 'demo', version: '1' };
  const withMetadata = (lines: string) => ({
    ...demo,
    files: {
      'demo.py': '',
      'demo-1.dist-info/METADATA': `Metadata-Version: 2.1\r\nName: demo\r\nVersion: 1\r\n${lines}`,
    },
  });

  test.each<[string[], Parameters<typeof channelOf>[0]]>([
    [[], [{ ...demo, tag: 'py3-none-manylinux_2_28_x86_64', requires: ['six; platform_release != "a@b"'] }]],
    [[], [withMetadata('\r\nClassifier: Private :: said in the description\r\n')]],
    [[], [demo, { ...demo, index: 'cu124' }]],
    [['local-version'], ['demo 1+cu124']],
    [['linux-tag'], [{ ...demo, tag: 'py3-none-manylinux_2_28_x86_64.linux_x86_64' }]],
    [['direct-url'], [{ ...demo, requires: ['core[gpu] @ https://example.com/core.whl'] }]],
    [['private'], [withMetadata('classifier: Private :: Do Not Upload\r\n')]],
    [['untested'], [{ ...demo, testedBy: [] }]],
    [['clash'], [demo, { ...withMetadata(''), index: 'cu124' }]],
  ])('there are the objections %j to %j', async (codes, specs) => {
    expect(await objections(await channelOf(specs))).toEqual(codes);
  });

  test('a file may have 100 MiB, and no more', async () => {
    const channel = await channelOf([demo]);
    expect([
      await objections(channel, { size: 100 << 20 }),
      await objections(channel, { size: (100 << 20) + 1 }),
    ]).toEqual([[], ['size']]);
  });

  test('all objections come at once, each with its flag, and the index is not even asked', async () => {
    const channel = await channelOf(['fine 1', 'demo 1+cu124'], { provenance: { ...TESTED, cpuOnly: true } });
    await channel.yank(['demo==1'], { reason: 'wrong sums' });
    const { url, requests } = await serve(() => {});
    const { code, stderr } = await upload(channel, url);
    expect([code, stderr.match(/(?<=--allow )[\w-]+/g), requests]).toEqual([
      1,
      ['local-version', 'cpu-only', 'yanked'],
      [],
    ]);
  });

  test.each([[[]], [['--dry-run']]])('what PyPI refuses inside one wheel keeps all back, with %j', async (flags) => {
    const channel = await channelOf(['a 1', 'My.Core 1', withMetadata('License-File: LICENSE\r\n')]);
    const { url, requests } = await serve((_, response) => response.writeHead(404).end());
    const { code, stderr } = await upload(channel, url, flags);
    expect([code, stderr.match(/(?<=--allow )[\w-]+/g)]).toEqual([1, ['archive', 'metadata']]);
    expect(requests.map(({ method }) => method)).not.toContain('POST');
    expect((await upload(channel, url, ['--dry-run', '--allow', 'archive,metadata'])).code).toBe(0);
  });

  test('a stored wheel that is no longer the tested one keeps the others back too', async () => {
    const channel = await channelOf(['a 1', 'b 1']);
    writeFileSync(join(channel.store.location, channel.locate(channel.wheels[1]!).wheel.key), 'damaged');
    const { url, requests } = await serve((_, response) => response.writeHead(404).end());
    expect(await upload(channel, url)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('changed or damaged'),
    });
    expect(requests.map(({ method }) => method)).toEqual(['HEAD', 'GET', 'GET']);
  });

  test.each([
    ['holds a login', `http://root:${PASSWORD}@127.0.0.1:1/`, []],
    ['the one that pip installs from', 'http://127.0.0.1:1/simple/', []],
    ['starts with https://', 'pypi', []],
    ['Did you mean "untested"', 'http://127.0.0.1:1/', ['--allow', 'untestd']],
    ['has no wheel that matches "dmeo-*"', 'http://127.0.0.1:1/', ['--only', 'demo-*', '--only', 'dmeo-*']],
  ])('bad input is answered with "%s"', async (message, url, args) => {
    const { code, stderr } = await upload(await channelOf([demo]), url, args);
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(message) });
    expect(stderr).not.toContain(PASSWORD);
  });

  // These two only compute: no request is made.
  test.each([
    ['https://upload.pypi.org/legacy/', 'https://pypi.org/simple/'],
    ['https://test.pypi.org/legacy', 'https://test.pypi.org/simple/'],
    ['https://example.com/pypi/wheels', 'https://example.com/pypi/wheels/simple/'],
  ])('the pages of %s are at %s', (repositoryUrl, pages) => {
    expect(describeRepository({ repositoryUrl }, {}).indexUrl.href).toBe(pages);
  });

  test('PyPI alone closes a version after 14 days', async () => {
    const { wheels } = await channelOf(['demo 1']);
    const link = {
      url: new URL('file:///'),
      filename: 'demo-1.0-cp39-cp39-win32.whl',
      hashes: {},
      uploadedAt: day(1).toISOString(),
    };
    const codesAt = (repositoryUrl: string, nth: number) =>
      objectionsOfRepository(
        describeRepository({ repositoryUrl }, {}),
        { hashes: new Map(), links: [link] },
        wheels,
        day(nth),
      ).map(({ code }) => code);
    const pypi = 'https://upload.pypi.org/legacy/';
    expect([codesAt(pypi, 14), codesAt(pypi, 16), codesAt('https://example.com/', 16)]).toEqual([
      [],
      ['old-version'],
      [],
    ]);
  });
});
