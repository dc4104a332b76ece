import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { type HttpOptions, httpRequest } from '../../lib/system/http';
import { basic, serve } from '../support/servers';

const get = (url: string, options: Partial<HttpOptions> = {}) =>
  httpRequest(new URL(url), { env: {}, signal: new AbortController().signal, ...options });

test('a connection that breaks is made again', async () => {
  const server = await serve((request, response) =>
    server.requests.length < 2 ? request.destroy() : response.end('ok'),
  );
  expect(await text((await get(server.url)).body)).toBe('ok');
});

test('a login in the URL is sent only if the caller says so, and redirects end', async () => {
  const server = await serve((_, response) => response.writeHead(302, { location: '/again' }).end());
  await expect(get(`http://me:secret@${server.host}`)).rejects.toThrow('more than 10 redirects');
  expect(server.requests.map(({ authorization }) => authorization)).toEqual(Array(11).fill(undefined));
});

test('a body that breaks off fails its reader, and harms nobody if it is discarded', async () => {
  const server = await serve((_, response) => {
    response.writeHead(200, { 'content-length': 9 }).write('half', () => setTimeout(() => response.destroy(), 50));
  });
  const discarded = (await get(server.url)).body.resume();
  await new Promise((closed) => discarded.on('close', closed));
  await expect(text((await get(server.url)).body)).rejects.toThrow();
});

test('no_proxy names a domain with all under it, and a proxy may take a token alone', async () => {
  const proxy = await serve((request, response) => response.end(request.headers['proxy-authorization']));
  const server = await serve((_, response) => response.end('direct'));
  const env = { ALL_PROXY: `token@${proxy.host}` };
  expect(await text((await get(server.url, { env })).body)).toBe(basic('token:'));
  expect(await text((await get(server.url, { env: { ...env, no_proxy: '0.0.1' } })).body)).toBe('direct');
});

test.each(['server', 'proxy'])(
  'a %s that never finishes connecting is left on a stop, or after the timeout',
  async (role) => {
    const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1');
    await once(silent, 'listening');
    const host = `127.0.0.1:${(silent.address() as AddressInfo).port}`;
    const proxy = role === 'proxy' ? host : undefined;
    try {
      const stopped = get(`https://${host}`, { proxy, timeoutSeconds: 3600, signal: AbortSignal.timeout(200) });
      await expect(stopped).rejects.toThrow('aborted');
      await expect(get(`https://${host}`, { proxy, timeoutSeconds: 0.1, retries: 0 })).rejects.toThrow(
        'no answer in 0.1',
      );
    } finally {
      silent.close();
    }
  },
);
