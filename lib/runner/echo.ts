import type { Writable } from 'node:stream';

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
