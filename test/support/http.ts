import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

const servers: Server[] = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** Runs a server on loopback until the test file ends, and gives its URL. */
export async function listen(answer: (request: IncomingMessage, response: ServerResponse) => unknown) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return closedAtEnd(server);
}

export function closedAtEnd(server: Server) {
  servers.push(server);
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
