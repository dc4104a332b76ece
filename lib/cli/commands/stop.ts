import type { Command } from 'commander';
import { VERDICTS } from '../../report/words';
import { findRun, runArgument } from '../find-run';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { print, printJson } from '../output';
import { watchRun } from '../watch-run';

export function registerStop(program: Command): void {
  const command = program
    .command('stop')
    .description('stop a run and its jobs')
    .addArgument(runArgument())
    .option('--json', 'print one JSON document');
  addHostOptions(command).action(async (run: string, flags: HostFlags & { json?: boolean }) => {
    const host = await openHost(flags);
    const before = await findRun(host, run);
    const running = before.status === 'running';
    if (running) await host.stop(before.id);
    const { id, status } = running ? await watchRun(host, before.id, () => {}) : before;
    if (flags.json) printJson({ id, status });
    else print(running ? `Run ${id} ${VERDICTS[status]}.` : `Run ${id} had already ended: it ${VERDICTS[status]}.`);
  });
}
