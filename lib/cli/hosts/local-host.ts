import { open } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { mapConcurrently } from '../../base/collections';
import { codeOf, InputError } from '../../base/errors';
import { loadSummary } from '../../engine/summarise';
import { listRuns } from '../../plan/runs';
import { type AttemptAddress, type RunContext, workKeys } from '../../records/layout';
import type { RunSummary } from '../../records/summary';
import { openStore } from '../../store/open';
import type { Store } from '../../store/store';
import { isHere, livingProcess } from '../run-process';
import type { Host, LogReader } from './host';

/** The runs in a folder on this machine. Opening a host does not create the folder. */
export class LocalHost implements Host {
  readonly context: RunContext;
  readonly pollMilliseconds = 300;

  constructor(readonly name: string) {
    if (/^\w+:\/\//.test(name)) {
      throw new InputError(`--store takes a folder, not ${name}. For a deployed pipeline, use --stack.`);
    }
    this.context = { work: openStore(resolve(name)), openStore, now: () => new Date() };
  }

  get store(): string {
    return this.name;
  }

  async runs(limit: number): Promise<RunSummary[]> {
    const summaries = await mapConcurrently(await listRuns(this.context, limit), 8, (id) => this.summary(id));
    return summaries.filter((summary) => summary !== undefined);
  }

  async summary(runId: string): Promise<RunSummary | undefined> {
    const summary = await loadSummary(this.context, runId);
    if (summary?.status !== 'running' || (await livingProcess(this.store, runId))) return summary;
    // This reads again, since the run may have ended normally between the two checks above.
    return loadSummary(this.context, runId, 'failed', 'Its process died before the run ended.');
  }

  async stop(runId: string): Promise<void> {
    const living = await livingProcess(this.store, runId);
    if (!living) return;
    if (!isHere(living)) throw new InputError(`Run ${runId} is on ${living.host}. Stop it there.`);
    try {
      process.kill(living.pid, 'SIGTERM');
    } catch (error) {
      if (codeOf(error) !== 'ESRCH') throw error;
    }
  }

  /** When the job ends, the growing file gives way to a stored one with the same bytes. */
  liveLog(address: AttemptAddress): LogReader {
    const stored = join(this.context.work.location, workKeys.log(address));
    const live = liveLogFile(this.context.work, address);
    let start = 0;
    return async function* () {
      const file = await open(live)
        .catch(() => open(stored))
        .catch(() => undefined);
      for await (const chunk of file?.createReadStream({ start }) ?? []) {
        start += chunk.length;
        yield chunk;
      }
    };
  }

  channelLocation(name: string): string {
    return join(this.store, 'channels', name);
  }
}

/** The log of a local attempt grows beside its final place, for `gpu-wheels logs` to follow. */
export function liveLogFile({ location }: Store, address: AttemptAddress): string {
  return `${join(location, workKeys.log(address))}.live`;
}
