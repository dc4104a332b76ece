import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename, join } from 'node:path';

export const ROOT = join(__dirname, '..', '..');
export const CLI = join(ROOT, 'dist', 'bin', 'gpu-wheels.js');

/** Runs a program on this terminal, and rejects unless it exits 0. */
export async function run(program: string, args: readonly string[], cwd = ROOT): Promise<void> {
  const [code, signal] = await once(spawn(program, args, { cwd, stdio: ['ignore', 'inherit', 'inherit'] }), 'close');
  const command = [program, ...args.slice(0, 2)].map((word) => basename(word)).join(' ');
  if (code !== 0) throw new Error(`"${command}" ended with ${code ?? signal}.`);
}
