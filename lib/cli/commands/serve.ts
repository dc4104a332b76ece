import type { AddressInfo } from 'node:net';
import { type Command, InvalidArgumentError } from 'commander';
import { codeOf, InputError } from '../../base/errors';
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
  const channel = await openExistingChannel(location);
  const { store } = channel;
  // Reading the channel first reports missing credentials or a wrong bucket here, and not as "no matching distribution"
  // in pip.
  const indexes = await channel.indexes();

  const server = await serveIndex(store, port, note).catch((error) => {
    if (!['EADDRINUSE', 'EACCES'].includes(codeOf(error) ?? '')) throw error;
    throw new InputError(`Port ${port} is not free to use. Choose another with --port, or any free one with --port 0.`);
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close().closeAllConnections());

  const root = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const urlOf = (index?: string) => `${root}${index === undefined ? '' : `${index}/`}simple/`;
  const indexUrl = urlOf();
  note(`Serving ${store.location} until Ctrl-C.\n  For a browser: ${root}`);
  for (const index of indexes) note(`  pip install --extra-index-url ${urlOf(index)} PROJECT`);
  if (json) printJson({ indexUrl });
  else print(indexUrl);
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a number from 0 to 65535.');
  return Number(text);
}
