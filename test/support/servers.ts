import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer, json } from 'node:stream/consumers';
import { tempFolder } from './paths';

const servers: Server[] = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** A server on loopback, until the test file ends. It notes each request that it gets. */
export async function serve(listener: RequestListener, tls?: ServerOptions) {
  const requests: { method?: string; url?: string; authorization?: string }[] = [];
  const server = tls ? createSecureServer(tls) : createServer();
  server.on('request', ({ method, url, headers }) =>
    requests.push({ method, url, authorization: headers.authorization }),
  );
  servers.push(server.on('request', listener).listen(0, '127.0.0.1'));
  await once(server, 'listening');
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { server, host, url: `${tls ? 'https' : 'http'}://${host}`, requests };
}

export const basic = (login: string) => `Basic ${Buffer.from(login).toString('base64')}`;

/** A self-signed certificate, which is its own authority. */
export function makeCertificate(name = 'IP:127.0.0.1') {
  const folder = tempFolder();
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem';
  const subject = `-subj /CN=test -addext subjectAltName=${name} -addext basicConstraints=critical,CA:FALSE`;
  execFileSync('openssl', `${request} ${subject}`.split(' '), { cwd: folder, stdio: 'pipe' });
  const file = join(folder, 'cert.pem');
  return { file, cert: readFileSync(file), key: readFileSync(join(folder, 'key.pem')) };
}

/** Serves the repositories under `root`, and their LFS files, to whoever logs in as `user:password`, or to anyone. */
export function serveGit(root: string, login?: string) {
  return serve((request, response) => {
    if (login && request.headers.authorization !== basic(login)) {
      response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
    } else {
      void (request.url?.includes('/info/lfs/') ? answerLfs : answerGit)(root, request, response);
    }
  });
}

async function answerGit(root: string, request: IncomingMessage, response: ServerResponse) {
  const [path, query] = request.url!.split('?');
  const backend = spawn('git', ['-c', 'uploadpack.allowFilter=true', 'http-backend'], {
    env: {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      PATH_INFO: path,
      QUERY_STRING: query,
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'],
      HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
      GIT_PROTOCOL: request.headers['git-protocol']?.toString(),
    },
  });
  request.pipe(backend.stdin.on('error', () => {}));
  const output = await buffer(backend.stdout);
  const end = output.indexOf('\r\n\r\n');
  const lines = output.subarray(0, end).toString().split('\r\n');
  const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
  response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(end + 4));
}

async function answerLfs(root: string, request: IncomingMessage, response: ServerResponse) {
  const [, name = '', object = ''] = /^\/(.*?)(?:\.git)?\/info\/lfs\/objects\/(\w+)/.exec(request.url!) ?? [];
  if (object !== 'batch') {
    response.end(readFileSync(join(root, name, '.git/lfs/objects', object.slice(0, 2), object.slice(2, 4), object)));
    return;
  }
  const { objects } = (await json(request)) as { objects: { oid: string }[] };
  const href = (oid: string) => `http://${request.headers.host}${request.url!.replace(/batch$/, oid)}`;
  const answers = objects.map((wanted) => ({ ...wanted, actions: { download: { href: href(wanted.oid) } } }));
  response.writeHead(200, { 'content-type': 'application/vnd.git-lfs+json' }).end(JSON.stringify({ objects: answers }));
}
