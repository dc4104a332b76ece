import type { AddressInfo } from 'node:net';
import { type Command, InvalidArgumentError } from 'commander';
import { codeOf, InputError } from '../../base/errors';
import { currentLines } from '../../channel';
import { DEFAULT_PORT, JSON_HELP, locationArgument, openExistingChannel } from '../channels';
import { serveIndex } from '../index-server';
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
  const urlOf = (index?: string) => `${root}${index === undefined ? '' : `${index}/`}simple/`;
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
