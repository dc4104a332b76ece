// Starts a run, on a stack or on this machine, and waits for it if asked to.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunInput } from '../records/input';
import type { Deployment } from '../records/plan';
import type { AwsHost } from './hosts/aws-host';
import { findRun, type Host } from './hosts/host';
import type { LocalHost } from './hosts/local-host';
import { carryOut, planLocally } from './local-run';
import { note, print, printJson } from './output';
import { livingProcess } from './run-process';
import { showVerdict, type WaitFlags, waitForRun } from './watch-run';

/** The hidden command that the process of a run in the background is started with. */
export const BACKGROUND_COMMAND = 'carry-out';

export async function launchOnAws(host: AwsHost, input: RunInput, flags: WaitFlags): Promise<void> {
  const runId = await host.start(input);
  if (!flags.wait) return announce(host, runId, flags);
  note(`Run ${runId} has started. Ctrl-C leaves it running; "gpu-wheels stop" ends it.`);
  showVerdict(host, await waitForRun(host, runId), flags);
}

export async function launchLocally(
  host: LocalHost,
  deployment: Deployment,
  input: RunInput,
  flags: WaitFlags & { readonly jobs?: number },
): Promise<void> {
  const { store } = host;
  const runId = await planLocally(deployment, input, store);
  if (flags.wait) return showVerdict(host, await carryOut(runId, { store, jobs: flags.jobs }), flags);

  const jobs = flags.jobs === undefined ? [] : [`--jobs=${flags.jobs}`];
  const args = [...process.argv.slice(1, 2), BACKGROUND_COMMAND, runId, `--store=${store}`, ...jobs];
  const child = spawn(process.execPath, args, { detached: true, stdio: 'ignore' });
  await once(child, 'spawn');
  child.unref();
  // Wait until the child has recorded itself as the run's process. Before that, `stop` would signal this process.
  const starting = (): boolean => child.exitCode === null && child.signalCode === null;
  while (starting() && (await livingProcess(store, runId))?.pid === process.pid) await sleep(50);
  await announce(host, runId, flags);
}

async function announce(host: Host, runId: string, flags: WaitFlags): Promise<void> {
  if (flags.markdown) return showVerdict(host, await findRun(host, runId), flags);
  if (flags.json) printJson({ id: runId, status: 'running' });
  else print(runId);
  note(`The run goes on in ${host.name}. Follow it with "gpu-wheels status --wait" or "gpu-wheels logs --follow".`);
}
