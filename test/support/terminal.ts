import { pythonTool } from './paths';
import { start } from './programs';
import { until } from './until';

const IN_PTY = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

/** Runs a command in a real terminal. For each pair, it waits until the first text appears, and types the second. */
export async function inTerminal(
  command: string[],
  keys: string[][],
  options: { cwd?: string; env?: NodeJS.ProcessEnv },
) {
  const { child, output, ended } = start(pythonTool('python'), ['-c', IN_PTY, ...command], { ...options, input: null });
  try {
    for (const [awaited, typed] of keys) {
      await until(() => output.stdout.includes(awaited!) || child.exitCode !== null).catch(() => {
        throw new Error(`The terminal never showed ${JSON.stringify(awaited)}:\n${output.stdout}`);
      });
      child.stdin.write(typed);
    }
    const { code, stdout } = await ended;
    return { code, screen: stdout };
  } finally {
    child.kill();
  }
}
