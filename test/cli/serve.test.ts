import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { get, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { CodedError } from '../../lib/base/errors';
import { Channel } from '../../lib/channel/channel';
import { serveIndex } from '../../lib/cli/commands/serve';
import { openStore } from '../../lib/store/open';
import { release, textAt } from '../channel/support';
import { faultyStore } from '../support/faults';
import { ACCEPT_HEADERS, INDEX_ROUTES } from '../support/index-routes';
import { install } from '../support/installers';
import { useMoto } from '../support/moto';
import { tempFolder, writeFiles } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';
import { serve } from '../support/servers';
import { makeWheel } from '../support/wheels';

const moto = useMoto();

describe('the server', () => {
  const wheels = INDEX_ROUTES.flatMap(([, outcome]) =>
    outcome !== 404 && 'key' in outcome && outcome.key.includes('files/') ? outcome.key : [],
  );
  const hidden = INDEX_ROUTES.flatMap(([path, outcome]) =>
    outcome === 404 && /^\/[^%]*\.\w+$/.test(path) ? path : [],
  );
  const folder = tempFolder(Object.fromEntries(wheels.map((key) => [key, key])));
  const store = openStore(folder);
  const [wheelPath] = INDEX_ROUTES.find(([path]) => path.endsWith('.whl'))!;
  const errors: string[] = [];
  let failure: Error | undefined;
  let server: Server;

  beforeAll(async () => {
    const variants = [
      { name: 'my-demo', version: '1', index: 'cu12.4' },
      { name: 'demo', version: '1', index: 'Cu124' },
      { name: 'demo', version: '1', index: 'torch-2.8.0+cu126' },
    ];
    await release(new Channel(store), 'r', ['my-demo 1', 'simple 1', 'demo 1', ...variants]);
    const absent = hidden.filter((path) => !existsSync(join(folder, path)));
    writeFiles(folder, Object.fromEntries(absent.map((path) => [path, path])));
    const failing = faultyStore(store, () => failure && Promise.reject(failure));
    server = await serveIndex(failing, 0, (message) => errors.push(message));
    expect(server.address()).toMatchObject({ address: '127.0.0.1' });
  });
  afterAll(() => server.close().closeAllConnections());

  /** Unlike `fetch`, this sends the path and the host as they are. */
  async function ask(path: string, options = {}) {
    const { port } = server.address() as AddressInfo;
    const [response] = (await once(get({ host: '127.0.0.1', port, path, ...options }), 'response')) as [
      IncomingMessage,
    ];
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  }

  test.each(INDEX_ROUTES)('%s gives %j', async (path, outcome) => {
    const { status, headers, body } = await ask(path);
    if (outcome !== 404 && 'key' in outcome) expect(body).toBe(await textAt(store, outcome.key));
    else expect(status === 301 ? { redirect: headers.location } : status).toEqual(outcome);
  });

  test.each(ACCEPT_HEADERS)('Accept: %s gets %s', async (accept, form) => {
    for (const page of ['simple/', 'Cu124/simple/demo/']) {
      expect(await ask(`/${page}`, { headers: accept ? { accept } : {} })).toMatchObject({
        headers: { 'content-type': expect.stringContaining(form), vary: 'Accept' },
        body: await textAt(store, `${page}index.${form}`),
      });
    }
  });

  test('a missing project or wheel is 404', async () => {
    expect((await ask('/simple/six/')).status).toBe(404);
    expect((await ask(wheelPath.replace('demo', 'six'))).status).toBe(404);
  });

  test('pages are never cached, and wheels for ever', async () => {
    expect((await ask('/simple/?x=1')).headers).toMatchObject({
      'content-type': 'text/html; charset=utf-8',
      'cache-control': 'no-cache',
    });
    expect(await ask(wheelPath, { method: 'HEAD' })).toMatchObject({
      headers: {
        'cache-control': expect.stringContaining('immutable'),
        'content-length': `${(await ask(wheelPath)).body.length}`,
      },
      body: '',
    });
  });

  test('refuses writes, and host names that are not loopback', async () => {
    expect((await ask('/simple/', { method: 'DELETE' })).status).toBe(405);
    expect((await ask('/simple/', { headers: { host: 'localhost.example.com' } })).status).toBe(403);
    expect((await ask('/simple/', { headers: { host: 'localhost:8080' } })).status).toBe(200);
  });

  test('a failure of the store is reported, and never as 404', async () => {
    failure = new CodedError('access-denied', 'The credentials have expired.');
    expect(await ask('/simple/demo/')).toMatchObject({ status: 403, body: 'The credentials have expired.\n' });
    failure = new Error('No route.');
    expect((await ask(wheelPath)).status).toBe(502);
    failure = undefined;
    expect(errors).toEqual(['The credentials have expired.', 'No route.']);
  });
});

describe('gpu-wheels serve', () => {
  test('lets pip and uv install from a private bucket, and ends cleanly on Ctrl-C', async () => {
    const location = `s3://${await moto.newBucket()}/two words`;
    await new Channel(openStore(location)).publishFiles(
      [
        await makeWheel({ name: 'demo', version: '1.0+cu121', requires: ['My.Helper'] }),
        await makeWheel({ name: 'demo', version: '2.0', requiresPython: '>=3.99' }),
        await makeWheel({ name: 'my_helper', version: '0.10' }),
      ],
      { allow: ['wrong-python'] },
    );
    const server = start(process.execPath, [CLI, 'serve', location, '--port', '0']);
    try {
      await Promise.race([once(server.child.stdout, 'data'), server.ended]);
      for (const tool of ['pip', 'uv'] as const) {
        const result = await install(tool, ['--index-url', server.output.stdout.trim(), 'demo']);
        expect(result).toMatchObject({ code: 0, installed: ['demo-1.0+cu121', 'my_helper-0.10'] });
      }
    } finally {
      server.child.kill('SIGINT');
    }
    expect(await server.ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^Serving s3:.*\n( {2}.*\n)+$/),
    });
  });

  test('works as a publish prints it, and gives only URLs that exist where every wheel is in a variant', async () => {
    const location = `s3://${await moto.newBucket()}/it's two $words`;
    const wheel = await makeWheel({ name: 'demo', version: '1' });
    const { stderr } = await gpuWheels(['publish', wheel, '--to', location, '--index', 'cpu']);
    const printed = /"gpu-wheels (serve .*)"/.exec(stderr)![1];
    const server = start('sh', ['-c', `exec "$0" "$1" ${printed} --port 0 --json`, process.execPath, CLI]);
    try {
      await Promise.race([once(server.child.stdout, 'data'), server.ended]);
      const { stdout, stderr } = server.output;
      const urls = new Set(`${stdout} ${stderr}`.match(/http:[^\s"]+/g));
      expect([...urls].map((url) => new URL(url).pathname).sort()).toEqual(['/', '/cpu/simple/demo/', '/simple/']);
      for (const url of urls) expect((await fetch(url)).status).toBe(200);
    } finally {
      server.child.kill('SIGINT');
    }
    await server.ended;
  });

  test.each<[string, () => Promise<string[]>]>([
    ['there is no bucket "absent"', async () => ['s3://absent']],
    ['Nothing has been published', async () => [join(tempFolder(), 'typo')]],
    ['from 0 to 65535', async () => ['s3://absent', '--port', '65536']],
    [
      'Choose another with --port',
      async () => [`s3://${await moto.newBucket()}`, '--port', new URL((await serve(() => {})).url).port],
    ],
  ])('refuses to start with "%s"', async (message, args) => {
    expect(await gpuWheels(['serve', ...(await args())])).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
