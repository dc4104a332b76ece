import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Moto {
  /** How many requests it has answered so far. */
  requests(): Promise<number>;
  stop(): void;
}

/** Starts a moto server, and points this process and its children at it and away from any real account. */
export async function startMoto(): Promise<Moto> {
  const root = join(__dirname, '..', '..');
  const args = [join(root, 'test', 'support', 'atomic_moto.py'), '--host', '127.0.0.1', '--port', '0'];
  const server = spawn(join(root, '.venv', 'bin', 'python'), args, { stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  server.stderr.on('data', (chunk) => {
    log += chunk;
  });
  const logged = async (pattern: RegExp): Promise<string> => {
    for (; server.exitCode === null; await sleep(10)) {
      const match = pattern.exec(log);
      if (match) return match[0];
    }
    throw new Error(`moto ended:\n${log}`);
  };

  const endpoint = await logged(/http:\/\/127\.0\.0\.1:\d+(?=\D)/);
  for (const name of Object.keys(process.env).filter((name) => name.startsWith('AWS_'))) delete process.env[name];
  // Node 20 parses this file at every start, in about 50 ms, though nothing here uses TLS.
  delete process.env.NODE_EXTRA_CA_CERTS;
  Object.assign(process.env, {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: 'testing',
    AWS_REGION: 'us-east-1',
    AWS_DEFAULT_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  });

  return {
    async requests() {
      // Once a request of our own shows in the log, so has every earlier one.
      const mark = `mark-${randomUUID()}`;
      await fetch(`${endpoint}/${mark}`, { method: 'HEAD' });
      await logged(new RegExp(mark));
      return log.split('\n').filter((line) => line.includes(' HTTP/1.1') && !line.includes('/mark-')).length;
    },
    stop: () => void server.kill('SIGKILL'),
  };
}
