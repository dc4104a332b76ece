import { once } from 'node:events';
import {
  createServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type Server,
  type ServerResponse,
} from 'node:http';
import { pipeline } from 'node:stream/promises';
import { codeOf, messageOf } from '../base/errors';
import { HEADERS } from '../channel';
import type { Headers, Store } from '../store/store';
import { normalizeProject } from '../wheels/names';

// The paths that CloudFront serves too (constructs/bucket/viewer-request.js).
const PAGE =
  /^(?<root>(?:\/[a-z\d][\w.-]*)??\/simple)(?:\/(?!index\.html$)(?<project>[a-z\d][\w.-]*))?(?:\/|\/index\.html)?$/i;
const FILE = /^(?:\/[a-z\d][\w.-]*)?\/files\/[\da-f]{64}\/(?:[\w.!+-]|%2B|%21)+\.whl(?:\.metadata)?$/i;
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
  const [path = ''] = (request.url ?? '').split('?');
  if (FILE.test(path)) return sendFile(store, decodeURIComponent(path.slice(1)), response);

  const page = PAGE.exec(path === '/' ? '/simple' : path)?.groups;
  if (!page) return notFound(response);
  const folder = page.project ? `${page.root}/${normalizeProject(page.project)}/` : `${page.root}/`;
  if (path !== folder && path !== `${folder}index.html`) return say(response, 301, folder, { location: folder });
  const object = await store.get(`${folder.slice(1)}index.html`);
  if (!object) return notFound(response);
  response.writeHead(200, headersOf(HEADERS.page, object.body.length)).end(object.body);
}

async function sendFile(store: Store, key: string, response: ServerResponse): Promise<void> {
  const info = await store.head(key);
  const body = info && (response.req.method === 'HEAD' ? [] : await store.read(key));
  if (!info || !body) return notFound(response);
  response.writeHead(200, headersOf(key.endsWith('.whl') ? HEADERS.wheel : HEADERS.text, info.size));
  await pipeline(body, response);
}

function headersOf({ contentType, cacheControl }: Headers, size: number): OutgoingHttpHeaders {
  return { 'content-type': contentType, 'cache-control': cacheControl, 'content-length': size };
}

function notFound(response: ServerResponse): void {
  say(response, 404, 'Not found.');
}

function say(response: ServerResponse, status: number, text: string, headers?: OutgoingHttpHeaders): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store', ...headers });
  response.end(`${text}\n`);
}
