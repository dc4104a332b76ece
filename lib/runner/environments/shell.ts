import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { shellWord } from '../../base/text';
import { collect, type ProcessTree } from '../../system/processes';
import type { TaskContext } from '../context';
import type { LogStream } from '../log';

/**
 * Makes the job's failure from the exit status and the stderr of a shell, or of its container, that ended too early.
 */
export type ExplainEnd = (end: { code: number | null; stderr: string; started: boolean }) => Error;

/**
 * Starts the line on which the shell reports a command's status. Output that follows this character is held back until
 * it is clear whether it is such a line, so the character is one that text seldom holds.
 */
const SEPARATOR = 0x1e;
const STATUS_BYTES = 32;
/**
 * Kills a command if the runner dies. Nothing is sent during a command, so this `read` returns only when the input
 * closes.
 */
const WATCHDOG = `{ read -r _ <&3; trap '' TERM; kill 0; sleep 3; kill -9 0; }`;

/**
 * One shell that lasts for a whole job and reads its commands from the runner, on this machine or in a container. This
 * keeps values out of argument lists, lets variables that the image's entrypoint set reach every command, and keeps a
 * command's exit status apart from Docker's. If the runner dies, the shell's input closes, which ends the command, the
 * shell and its container.
 */
export class Shell {
  /** The program that runs users' scripts. */
  kind: 'bash' | 'sh' = 'sh';

  private readonly ended: Promise<void>;
  private readonly token = randomBytes(8).toString('hex');
  private readonly output: LogStream;
  private readonly stderr: () => string;
  private held: Buffer = Buffer.alloc(0);
  private started = false;
  private onStatus?: (status: number) => void;

  constructor(
    private readonly tree: ProcessTree,
    private readonly context: Pick<TaskContext, 'log' | 'signal'>,
    private readonly explainEnd: ExplainEnd,
  ) {
    const { child } = tree;
    this.output = context.log.stream();
    this.stderr = collect(child.stderr, 8192, context.log);
    child.stdout.on('data', (chunk: Buffer) => this.read(chunk));
    const closed = new Promise((resolve) => child.on('close', resolve));
    this.ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve)).then(async () => {
      await Promise.race([closed, sleep(1000, undefined, { ref: false })]);
    });
  }

  async start(): Promise<void> {
    // `sh` reads ahead and would swallow input meant for bash, so nothing more is sent until bash reports that it runs.
    // --norc is needed because `bash -c` reads bashrc files when its input is a socket, as in a remote login.
    const becomeBash = `exec bash --norc -c ${shellWord(`${this.report('0')}; exec bash -s`)}`;
    const status = await this.send(`exec 2>&1; command -v bash >/dev/null && ${becomeBash}; ${this.report('1')}\n`);
    this.kind = status === 0 ? 'bash' : 'sh';
    this.started = true;
    // The trap lets the shell outlive a script's `kill 0`; unlike ignoring the signals, it is not inherited.
    await this.send(`exec 3<&0; umask 022; trap : INT HUP TERM; ${this.report('0')}\n`);
  }

  /** Runs shell code in the shell itself, with its output in the log, and gives its status. */
  run(code: string): Promise<number> {
    const finish = `__status=$?; { kill -9 $__watch; wait $__watch; } 2>/dev/null; ${this.report('$__status')}`;
    // The braces make the shell read all of this text before it starts the watchdog, which reads the same input.
    return this.send(`{ ${WATCHDOG} & __watch=$!\n{ ${code}\n} </dev/null 3<&-\n${finish}; }\n`);
  }

  /** Ends the shell's input, and tells whether the shell's program then ended in time. */
  hangUp(waitMs: number): Promise<boolean> {
    this.tree.child.stdin.end();
    return Promise.race([this.ended.then(() => true), sleep(waitMs, false, { ref: false })]);
  }

  /** Lets go of the pipes, which a process that we could not end may still hold. */
  release(): void {
    for (const stream of this.tree.child.stdio) stream?.destroy();
    this.output.write(this.held);
    this.output.end();
  }

  private report(status: string): string {
    return `printf '\\036%s %d\\n' ${this.token} ${status}`;
  }

  private send(text: string): Promise<number> {
    const { signal } = this.context;
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason);
      signal.addEventListener('abort', abort, { once: true });
      this.onStatus = (status) => {
        signal.removeEventListener('abort', abort);
        this.onStatus = undefined;
        resolve(status);
      };
      void this.ended.then(() => {
        reject(this.explainEnd({ code: this.tree.child.exitCode, stderr: this.stderr(), started: this.started }));
      });
      this.tree.child.stdin.write(text);
    });
  }

  private read(chunk: Buffer): void {
    const bytes = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    const start = bytes.indexOf(`\x1e${this.token} `);
    const end = start < 0 ? -1 : bytes.indexOf('\n', start);
    if (end >= 0) {
      this.output.write(bytes.subarray(0, start));
      this.output.end();
      this.held = Buffer.alloc(0);
      this.read(bytes.subarray(end + 1));
      this.onStatus?.(Number(bytes.toString('latin1', start + this.token.length + 2, end)));
      return;
    }
    const undecided = bytes.indexOf(SEPARATOR, Math.max(0, bytes.length - STATUS_BYTES));
    this.output.write(undecided < 0 ? bytes : bytes.subarray(0, undecided));
    this.held = bytes.subarray(undecided < 0 ? bytes.length : undecided);
  }
}
