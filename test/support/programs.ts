import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from './paths';

export const CLI = join(ROOT, 'dist', 'bin', 'gpu-wheels.js');

interface Options {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** With null, standard input stays open. */
  input?: string | null;
}

/** Starts a program without blocking, so that servers in the test's own process keep answering. */
export function start(program: string, args: string[], { cwd, env, input }: Options = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve, reject) => {
    child.on('error', reject).on('close', (code) => resolve({ code, ...output }));
  });
  return { child, output, ended };
}

export const run = (program: string, args: string[], options?: Options) => start(program, args, options).ended;

/** Runs a program that must succeed, and gives its standard output. */
export async function mustRun(program: string, args: string[], options?: Options) {
  const { code, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')} exited with ${code}\n${stdout}\n${stderr}`);
  return stdout;
}

export const gpuWheels = (args: string[], options?: Options) => run(process.execPath, [CLI, ...args], options);
