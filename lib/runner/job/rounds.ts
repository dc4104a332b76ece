// A probe runs its job's command several times, which shows whether the job passes or fails by chance. A round costs
// far less than another probe, which would start a machine and install everything again.

import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '../environments/environment';
import type { JobContext, Observed } from './job';

/** The rounds of a probe take about this long at most. */
const MOST_SECONDS = 5 * 60;

/** Gives its exit status. */
type Command = () => Promise<number>;

export class Rounds {
  private readonly began = performance.now();
  private firstSeconds = 0;
  private command?: Command;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
  ) {}

  /** The round that the job is judged by. */
  async first(command: Command): Promise<number> {
    this.command = command;
    const start = performance.now();
    const result = await command();
    this.firstSeconds = secondsSince(start);
    return result;
  }

  /** Runs the other rounds that the task asks for, as far as they stay well within its timeout. */
  async repeat(passes: (command: Command) => Promise<boolean>, observed: Observed): Promise<void> {
    const { task, folders, log, signal } = this.job;
    const rounds = task.pins?.rounds ?? 1;
    const start = performance.now();
    const hasTime = (): boolean =>
      secondsSince(start) + 2 * this.firstSeconds <= MOST_SECONDS &&
      secondsSince(this.began) + this.firstSeconds <= task.timeoutSeconds / 2;
    for (let round = 2; this.command && round <= rounds && hasTime() && !signal.aborted; round++) {
      // The job's outputs stay those of its first round.
      const folder = join(folders.temp, `round-${round}`);
      await mkdir(folder);
      const outputs = { OUTPUT_DIR: folder, RESULT_FILE: `${folder}.json` };
      await this.environment.set(
        new Map(Object.entries(outputs).map(([name, path]) => [name, this.environment.inside(path)])),
      );
      log.line(`Running the command again (${round} of ${rounds}), to see whether it always ends in the same way`);
      observed.repeats = [...(observed.repeats ?? []), (await passes(this.command)) ? 'passes' : 'fails'];
    }
  }
}

const secondsSince = (start: number): number => (performance.now() - start) / 1000;
