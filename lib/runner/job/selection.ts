// Which of its tests a job runs: those that a probe names, its shard's, or those that a person's arguments choose.

import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { tryJson } from '../../base/json';
import { shellWord } from '../../base/text';
import type { JobTask } from '../../records/task';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import type { Testimony } from '../guards/witness';
import PLUGIN from '../python/gpu_wheels_select.py';
import type { JobContext, Observed } from './job';

/** A command that is one call of a test runner, so that more arguments can follow it. */
const ONE_CALL = /^(?:python[\d.]* -m (?:pytest|unittest)|pytest|ctest)(?: [^\n;&|#<>]*)?$/;

const Durations = z.record(z.string(), z.number().min(0));

/** Makes pytest run only this task's tests. Other test runners still run all of theirs. */
export async function selectTests({ task, folders, port }: JobContext, environment: Environment): Promise<void> {
  const { pins, shard, args = [], settings } = task;
  if (args.length > 0 && !ONE_CALL.test(settings.command?.trim() ?? '')) {
    await environment.prepend('PYTEST_ADDOPTS', args.map(shellWord).join(' '), ' ');
  }
  if (!pins?.tests && !shard) return;
  // Every shard reads the same times, so times that make no sense are left out by all of them alike.
  const tables = await Promise.all((shard?.durations ?? []).map(port.read));
  const seconds = Object.assign({}, ...tables.map((table) => Durations.safeParse(tryJson(String(table))).data));
  const selection = {
    tests: pins?.tests,
    shard: shard && { ...shard, durations: seconds },
    root: environment.inside(folders.root),
  };
  await writeFile(join(folders.helpers, 'gpu_wheels_select.py'), PLUGIN);
  await writeFile(join(folders.helpers, 'selection.json'), JSON.stringify(selection));
  await environment.prepend('PYTEST_PLUGINS', 'gpu_wheels_select', ',');
}

/** The job's command, with the task's arguments if they can follow it. */
export function withArgs(command: string, { args = [] }: JobTask): string {
  return args.length > 0 && ONE_CALL.test(command.trim())
    ? [command.trim(), ...args.map(shellWord)].join(' ')
    : command;
}

/** Notes in `observed` which part of the suite the command ran. Call it if the command exited with status 0. */
export async function recordSelection(job: JobContext, testimony: Testimony, observed: Observed): Promise<void> {
  const { task, scratch, port } = job;
  const { sessions, calls, durations } = testimony;
  if (task.args?.length && sessions.length === 0 && !ONE_CALL.test(task.settings.command?.trim() ?? '')) {
    const advice = 'They go to pytest, or to a command that is one call of unittest or ctest.';
    throw new JobFailure('no-tests', `The arguments after "--" reached no test runner. ${advice}`);
  }
  if (!task.shard) return;
  if (calls.length === 0) {
    const message = 'The job has "shards", and its command did not run pytest, so each shard would run every test.';
    throw new JobFailure('shards', `${message} Remove "shards", or divide the work with a matrix.`);
  }
  observed.share = { calls };
  await writeFile(join(scratch, 'durations.json'), JSON.stringify(durations));
  observed.outputs.durations = await port.store(join(scratch, 'durations.json'));
}

// A probe runs its job's command several times, which shows whether the job passes or fails by chance. A round costs
// far less than another probe, which would start a machine and install everything again.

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
