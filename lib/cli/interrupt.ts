import { EXIT, note } from './output';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm and some terminals deliver one Ctrl-C twice. */
const ECHO_MS = 1000;

/** Does `work` with a signal that fires on Ctrl-C, so that it can end its jobs. A second Ctrl-C does not wait. */
export async function untilInterrupted<T>(
  work: (signal: AbortSignal) => Promise<T>,
  saying = 'Stopping the jobs.',
): Promise<T> {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const interrupt = (name: NodeJS.Signals): void => {
    if (firstAt === undefined) {
      firstAt = Date.now();
      note(`${saying} Press Ctrl-C again to leave at once.`);
      controller.abort();
    } else if (name === 'SIGINT' && Date.now() - firstAt > ECHO_MS) process.exit(EXIT.failed);
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    return await work(controller.signal);
  } finally {
    for (const name of SIGNALS) process.off(name, interrupt);
  }
}
