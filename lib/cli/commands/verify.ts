import type { Command } from 'commander';
import { count } from '../../base/text';
import type { VerifyReport } from '../../channel/operations/verify';
import { JSON_HELP, locationArgument, openExistingChannel, progressNotes } from '../channels';
import { EXIT, print, printJson } from '../output';

export function registerVerify(program: Command): void {
  program
    .command('verify')
    .description('read every file of a channel, and check its links and hashes')
    .addArgument(locationArgument())
    .option('--repair', 'finish what a killed command began, and rewrite pages that are missing or stale')
    .option('--json', JSON_HELP)
    .action(async (location: string, { repair, json }: { repair?: boolean; json?: boolean }) => {
      const channel = await openExistingChannel(location);
      const report = await channel.verify({ repair, onProgress: progressNotes('Reading') });
      if (json) printJson(report);
      else show(report);
      if (report.problems.length > 0) process.exitCode = EXIT.failed;
    });
}

function show({ checked, problems, outdated, repaired }: VerifyReport): void {
  for (const { key, message } of repaired) print(`Repaired ${key}: ${message}`);
  for (const { key, message } of problems) print(`${key}: ${message}`);
  const scope = `${count(checked.releases, 'release')}, ${count(checked.projects, 'project')} and ${count(checked.files, 'file')}`;
  print(`Checked ${scope}: ${problems.length > 0 ? count(problems.length, 'problem') : 'no problems'}.`);
  const repairable = problems.filter((problem) => problem.repairable).length;
  if (repairable > 0) print(`Add --repair to fix ${repairable} of them.`);
  for (const { key, message } of outdated ?? []) print(`${key}: ${message}`);
  if (outdated) print('Installers can use the channel as it is, and --repair would bring it up to date.');
}
