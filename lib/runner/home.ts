import { homedir } from 'node:os';

/** The home folder of whoever started the runner. */
export function homeOf(env: NodeJS.ProcessEnv): string {
  return env.HOME || homedir();
}
