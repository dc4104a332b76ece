import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { Writable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';
import { Secrets } from '../system/masking';

const TAIL_BYTES = 8192;
const TAIL_LINES = 40;

/**
 * One program's output. Each program has its own stream, so that other output cannot split a secret and defeat masking.
 */
export interface LogStream {
  write(chunk: Buffer): void;
  end(): void;
}

/** A task's log, with its secrets masked. Writes block, so a talkative command waits and memory does not grow. */
export class JobLog {
  readonly secrets = new Secrets();
  /** Why the file is incomplete, if it is. The tail is kept regardless. */
  writeError?: unknown;

  private file?: number;
  private last = Buffer.alloc(0);
  private readonly own = this.stream();

  constructor(
    readonly path: string,
    private readonly echo?: (chunk: Buffer) => void,
  ) {
    this.file = openSync(path, 'w');
  }

  /** A line of the runner's own. */
  line(text: string): void {
    const unfinished = this.last.length > 0 && this.last.at(-1) !== 0x0a;
    this.append(Buffer.from(`${unfinished ? '\n' : ''}${this.secrets.redact(text)}\n`));
  }

  write(chunk: Buffer | string): void {
    this.own.write(Buffer.from(chunk));
  }

  stream(): LogStream {
    const filter = this.secrets.filter();
    return { write: (chunk) => this.append(filter.push(chunk)), end: () => this.append(filter.end()) };
  }

  /** Hides `secret`, also escaped or encoded, in all that follows. */
  mask(secret: string): void {
    this.secrets.add(secret);
  }

  /** The last lines as a terminal would show them, without colours. */
  tail(): string {
    const lines = stripVTControlCharacters(this.last.toString()).trimEnd().split(/\r*\n/);
    const whole = this.last.length === TAIL_BYTES && lines.length > 1 ? lines.slice(1) : lines;
    return whole
      .slice(-TAIL_LINES)
      .map((line) => line.slice(line.lastIndexOf('\r') + 1))
      .join('\n');
  }

  close(): void {
    this.own.end();
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
  }

  private append(chunk: Buffer): void {
    if (chunk.length === 0 || this.file === undefined) return;
    this.last = Buffer.concat([this.last, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    this.echo?.(chunk);
    try {
      writeFileSync(this.file, chunk);
    } catch (error) {
      this.writeError ??= error;
    }
  }
}

const MAX_BACKLOG_BYTES = 16 << 20;
const GAP = "\n[Output came faster than it was read, and some is left out here. The job's log file has it all.]\n";

/**
 * Copies a log to a console, and drops output while the console is far behind. Node would otherwise queue it without
 * limit, and a blocking write would delay the job's timeout.
 */
export function echoTo(output: Writable): (chunk: Buffer) => void {
  let isBehind = false;
  return (chunk) => {
    const wasBehind = isBehind;
    isBehind = output.writableLength > (wasBehind ? 0 : MAX_BACKLOG_BYTES);
    if (!isBehind) output.write(chunk);
    else if (!wasBehind) output.write(GAP);
  };
}
