import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { CLI, run } from './programs';

/** Installs with pip from a private channel, as a user would: through `gpu-wheels serve`. */
export async function installFrom(location: string, project: string, module: string, venv: string): Promise<void> {
  const server = spawn(process.execPath, [CLI, 'serve', location, '--port', '0'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(server, 'close');
  try {
    const { value: indexUrl } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
    if (!indexUrl) throw new Error(`Cannot serve ${location}.`);
    const python = join(venv, 'bin', 'python');
    await run('python3', ['-m', 'venv', venv]);
    await run(python, [
      '-m',
      'pip',
      'install',
      '--isolated',
      '--disable-pip-version-check',
      '--pre',
      '--index-url',
      indexUrl,
      project,
    ]);
    await run(python, ['-I', '-c', `import ${module}`]);
  } finally {
    server.kill();
    await closed;
  }
}
