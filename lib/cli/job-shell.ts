import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { ShellLaunch } from '../runner/environments/environment';
import { EXIT } from './output';

/** Hands this process's terminal to a shell in a job's environment, and gives the status with which that ends. */
export async function attachShell({ argv, env }: ShellLaunch, signal: AbortSignal): Promise<number> {
  const [program, ...args] = argv(process.stdin.isTTY === true);
  const child = spawn(program, args, { env, stdio: 'inherit' });
  // An interactive shell ignores SIGTERM.
  const hangUp = (): void => void child.kill('SIGHUP');
  signal.addEventListener('abort', hangUp);
  await once(child, 'exit').finally(() => signal.removeEventListener('abort', hangUp));
  return child.exitCode ?? EXIT.failed;
}
