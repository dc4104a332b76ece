import { once } from 'node:events';
import {
  createServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type Server,
  type ServerResponse,
} from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { type Command, InvalidArgumentError } from 'commander';
import { codeOf, InputError, messageOf } from '../../base/errors';
import { channelKeys, HEADERS, urlPathOf } from '../../channel/layout';
import { readPage } from '../../channel/pages/formats';
import { currentLines, currentOverviewPage } from '../../channel/pages/overview/update';
import type { Headers, Store } from '../../store/store';
import { normalizeProject } from '../../wheels/names';
import { DEFAULT_PORT, JSON_HELP, locationArgument, openExistingChannel } from '../channels';
import { note, print, printJson } from '../output';

export function registerServe(program: Command): void {
  program
    .command('serve')
    .description('let pip and uv on this machine read a private channel, with your AWS credentials')
    .addArgument(locationArgument())
    .option('--port <number>', 'the port on 127.0.0.1; 0 takes any free one', portNumber, DEFAULT_PORT)
    .option('--json', JSON_HELP)
    .action(serve);
}

async function serve(location: string, { port, json }: { port: number; json?: boolean }): Promise<void> {
  const { store } = await openExistingChannel(location);

  const server = await serveIndex(store, port, note).catch((error) => {
    if (!['EADDRINUSE', 'EACCES'].includes(codeOf(error) ?? '')) throw error;
    throw new InputError(`Port ${port} is not free to use. Choose another with --port, or any free one with --port 0.`);
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close().closeAllConnections());

  const root = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const urlOf = (index?: string) => root + urlPathOf(channelKeys.rootPage(index));
  const indexUrl = urlOf();
  // An error here, such as missing credentials, would otherwise reach the user as "no matching distribution" in pip.
  const lines = await currentLines(store, urlOf).catch((error) => {
    server.close();
    throw error;
  });
  note(`Serving ${store.location} until Ctrl-C.\n  For a browser: ${root}`);
  for (const line of lines) note(`  ${line}`);
  if (json) printJson({ indexUrl });
  else print(indexUrl);
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a number from 0 to 65535.');
  return Number(text);
}

// The paths that CloudFront serves too (constructs/bucket/viewer-request.js).
const PAGE =
  /^(?<root>(?:\/(?<index>[a-z\d][\w.+-]*))??\/simple)(?:\/(?!index\.(?:html|json)$)(?<project>[a-z\d][\w.-]*))?(?:\/(?<file>index\.(?:html|json))?)?$/i;
const FILE = /^(?:\/[a-z\d][\w.+-]*)?\/files\/[\da-f]{64}\/(?:[\w.!+-]|%21)+\.(?:whl(?:\.metadata)?|tar\.gz)$/i;
const LOOPBACK = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;

/** Serves a channel's pages and wheels to this machine alone. */
export async function serveIndex(store: Store, port: number, onError: (message: string) => void): Promise<Server> {
  const server = createServer((request, response) => {
    answer(store, request, response).catch((error) => {
      // An installer may hang up once it has seen enough.
      if (codeOf(error) !== 'ERR_STREAM_PREMATURE_CLOSE') onError(messageOf(error));
      if (response.headersSent) response.destroy();
      else say(response, codeOf(error) === 'access-denied' ? 403 : 502, messageOf(error));
    });
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return server;
}

async function answer(store: Store, request: IncomingMessage, response: ServerResponse): Promise<void> {
  // A web page could otherwise read the index through a name of its own that resolves to this machine.
  if (!LOOPBACK.test(request.headers.host ?? '')) return say(response, 403, 'Use 127.0.0.1 or localhost.');
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    return say(response, 405, 'This index is read-only. Use "gpu-wheels publish".', { allow: 'GET, HEAD' });
  }
  const [path = ''] = (request.url ?? '').replace(/%2B/gi, '+').split('?');
  if (FILE.test(path)) return sendFile(store, decodeURIComponent(path.slice(1)), response);

  if (path === '/' || path === '/index.html') return sendPage(response, await currentOverviewPage(store), HEADERS.page);

  const { root, index, project: spelled, file = '' } = PAGE.exec(path)?.groups ?? {};
  if (!root) return say(response, 404, 'Not found.');
  const project = spelled && normalizeProject(spelled);
  const folder = project ? `${root}/${project}/` : `${root}/`;
  if (path !== folder + file.toLowerCase()) return say(response, 301, folder, { location: folder });
  const page = await readPage(store, { index, project }, file === 'index.json' || prefersJson(request.headers.accept));
  return page ? sendPage(response, page.text, page.headers) : say(response, 404, 'Not found.');
}

/** Whether an `Accept` header ranks the JSON form at least as high as any other (PEP 691). */
function prefersJson(accept = ''): boolean {
  const ranges = accept.split(',').map((range) => ({
    isJson: /^\s*application\/vnd\.pypi\.simple\.(v1|latest)\+json\s*(;|$)/i.test(range),
    quality: Number(/;\s*q=([\d.]+)/i.exec(range)?.[1] ?? 1),
  }));
  const best = Math.max(...ranges.map(({ quality }) => quality));
  return best > 0 && ranges.some(({ isJson, quality }) => isJson && quality === best);
}

function sendPage(response: ServerResponse, text: string, headers: Headers): void {
  response.writeHead(200, { ...headersOf(headers, Buffer.byteLength(text)), vary: 'Accept' }).end(text);
}

async function sendFile(store: Store, key: string, response: ServerResponse): Promise<void> {
  const info = await store.head(key);
  const body = info && (response.req.method === 'HEAD' ? [] : await store.read(key));
  if (!info || !body) return say(response, 404, 'Not found.');
  response.writeHead(200, headersOf(key.endsWith('.metadata') ? HEADERS.text : HEADERS.wheel, info.size));
  await pipeline(body, response);
}

function headersOf({ contentType, cacheControl }: Headers, size: number): OutgoingHttpHeaders {
  return { 'content-type': contentType, 'cache-control': cacheControl, 'content-length': size };
}

function say(response: ServerResponse, status: number, text: string, headers?: OutgoingHttpHeaders): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store', ...headers });
  response.end(`${text}\n`);
}
