import { spawn } from 'node:child_process';
import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { CodedError, messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { runProgram } from './processes';

const env = { PATH: '/usr/bin:/bin' };

/**
 * Makes a new, private folder. Compiler caches key on paths, so the same `steadyName` gives the same path again, unless
 * something is there already.
 */
export async function makeScratch(parent: string, steadyName?: string): Promise<string> {
  const prefix = join(parent, 'gpu-wheels-');
  try {
    const steady = steadyName && prefix + sha256(`${process.getuid?.()}/${steadyName}`).slice(0, 6);
    const claim = (path: string): Promise<string> =>
      mkdir(path, { mode: 0o700 }).then(
        () => path,
        () => mkdtemp(prefix),
      );
    return await realpath(await (steady ? claim(steady) : mkdtemp(prefix)));
  } catch (cause) {
    const message = `Cannot work in ${parent}: ${messageOf(cause)}. Set TMPDIR to a folder that you can write to.`;
    throw new CodedError('scratch', message, { cause });
  }
}

/** Gives `use` a new, private folder whose path begins with `prefix`, and removes it afterwards. */
export async function withFolder<T>(prefix: string, use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(prefix);
  return use(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

/**
 * A job's folder can hold gigabytes, and a runner that is killed cannot remove it. This leaves a process that does, once
 * its input has ended and the job's own processes have had their time to end. Gives a function that dismisses it.
 */
export function removeIfKilled(folder: string): () => void {
  const script = 'read -r _; sleep 4; chmod -R u+rwX "$0"; rm -rf "$0"';
  const janitor = spawn('/bin/sh', ['-c', script, folder], {
    env,
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // If the clean-up process cannot start, the job still runs.
  janitor.on('error', () => {});
  return () => void janitor.kill('SIGKILL');
}

/** Removes a folder, even one in which a job left read-only folders, as Go's module cache does. */
export async function removeFolder(folder: string): Promise<void> {
  // `rm` is several times faster than Node on the thousands of files of a virtual environment.
  const script = 'rm -rf "$0" 2>/dev/null || chmod -R u+rwX "$0"';
  await runProgram('/bin/sh', ['-c', script, folder], { env });
  await rm(folder, { recursive: true, force: true });
}
