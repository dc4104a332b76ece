import type { Command } from 'commander';
import { findRun, runArgument } from '../find-run';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { addWaitOptions, showVerdict, type WaitFlags, waitForRun } from '../watch-run';

export function registerStatus(program: Command): void {
  const command = program
    .command('status')
    .description('show the verdict of a run, its jobs, and why any failed')
    .addArgument(runArgument());
  addHostOptions(addWaitOptions(command)).action(async (run: string, flags: HostFlags & WaitFlags) => {
    const host = await openHost(flags);
    const summary = await findRun(host, run);
    showVerdict(host, flags.wait ? await waitForRun(host, summary.id) : summary, flags);
  });
}
