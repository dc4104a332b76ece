import { type Command, InvalidArgumentError } from 'commander';
import { count } from '../../base/text';
import { fileSize } from '../../base/units';
import type { PruneReport } from '../../channel/operations/prune';
import { JSON_HELP, locationArgument, openExistingChannel, wheelLabel } from '../channels';
import { positiveInteger } from '../options';
import { print, printJson } from '../output';

interface Flags {
  readonly olderThan?: number;
  readonly keep?: number;
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

export function registerPrune(program: Command): void {
  program
    .command('prune')
    .description("delete a channel's old builds, but never a project's newest")
    .addArgument(locationArgument())
    .option('--older-than <days>', 'delete only builds older than this', days)
    .option('--keep <count>', 'keep this many builds of each project, however old (default: 1)', positiveInteger)
    .option('--dry-run', 'say what would be deleted, and change nothing')
    .option('--json', JSON_HELP)
    .action(async (location: string, { olderThan, keep, dryRun, json }: Flags) => {
      const channel = await openExistingChannel(location);
      const report = await channel.prune({ olderThanDays: olderThan, keep, dryRun });
      if (json) printJson(report);
      else show(report);
    });
}

function days(text: string): number {
  if (!/^\d+(\.\d+)?d?$/i.test(text)) throw new InvalidArgumentError('Give a number of days, such as 30.');
  return Number.parseFloat(text);
}

function show({ dryRun, wheels, releases, spared }: PruneReport): void {
  const deleted = dryRun ? 'Would delete' : 'Deleted';
  for (const wheel of wheels) print(`${deleted} ${wheelLabel(wheel)}`);
  for (const { id, folder, fixtures } of releases) {
    if (folder) print(`${deleted} the folder ${folder}/`);
    if (fixtures) print(`${deleted} the fixtures of release ${id}`);
  }
  for (const { index, project, version, ageDays } of spared) {
    print(
      `Kept ${project} ${version}${index ? ` in ${index}` : ''}: ${count(ageDays, 'day')} old, but among the newest`,
    );
  }
  const bytes = wheels.reduce((sum, { size }) => sum + size, 0);
  print(`${deleted} ${count(wheels.length, 'wheel')} (${fileSize(bytes)}).`);
}
