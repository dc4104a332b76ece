import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

/** An error as Step Functions sees it. */
export const statesError = (name: string, cause: string) => Object.assign(new Error(cause), { name });

/** Runs the code in `folder` as the Lambda function that `properties` describe, with no other variables than `env`. */
export function startFunction(folder: string, properties: any, env: NodeJS.ProcessEnv) {
  const child = fork(join(__dirname, 'lambda-runtime.js'), [properties.Handler], {
    cwd: folder,
    env: { ...env, ...properties.Environment.Variables },
    execArgv: [],
    stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');
  const waiting = new Map<number, (answer: any) => void>();
  child.on('message', (answer: any) => waiting.get(answer.id)?.(answer));
  const running = {
    log: '',
    async invoke(event: unknown, milliseconds = properties.Timeout * 1000) {
      const id = waiting.size;
      const answered = new Promise<any>((resolve) => waiting.set(id, resolve));
      child.send({ id, event, milliseconds });
      const crashed = exited.then(() => ({ error: { errorType: 'Runtime.ExitError' } }));
      const { result, error } = await Promise.race([answered, crashed]);
      if (error) throw statesError(error.errorType, JSON.stringify(error));
      return result;
    },
    async stop() {
      child.kill('SIGKILL');
      await exited;
    },
  };
  child.stdout!.on('data', (text) => {
    running.log += text;
  });
  return running;
}
