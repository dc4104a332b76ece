// The commands that take wheels away from a channel's users: for a while, or for good.

import { type Command, InvalidArgumentError } from 'commander';
import { count, fileSize, oneLine } from '../../base/text';
import type { PruneReport } from '../../channel/operations/prune';
import type { ListedWheel } from '../../channel/operations/yank';
import { countAmong } from '../../wheels/names';
import { JSON_HELP, locationArgument, openExistingChannel, wheelLabel } from '../channels';
import { positiveInteger } from '../options';
import { print, printJson } from '../output';

interface YankFlags {
  readonly index?: string;
  readonly reason?: string;
  readonly json?: boolean;
}

export function registerYank(program: Command): void {
  addCommand(program, 'yank', 'keep wheels, but let only an exact pin install them')
    // pip prints the reason as it is, so escape codes in it would act on its users' terminals.
    .option('--reason <text>', 'what installers show to those who pin it', (text) => oneLine(text, Infinity))
    .action(async (location: string, targets: string[], flags: YankFlags) => {
      const channel = await openExistingChannel(location);
      showYanks('Yanked', await channel.yank(targets, flags), flags);
    });
  addCommand(program, 'unyank', 'undo a yank').action(async (location: string, targets: string[], flags: YankFlags) => {
    const channel = await openExistingChannel(location);
    showYanks('Unyanked', await channel.unyank(targets, flags), flags);
  });
}

function addCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .addArgument(locationArgument())
    .argument('<wheel...>', 'PROJECT==VERSION, or the name of one file')
    .option('--index <name>', 'only in this variant index (default: in all)')
    .option('--json', JSON_HELP);
}

function showYanks(done: string, wheels: readonly ListedWheel[], { json }: YankFlags): void {
  if (json) printJson({ wheels });
  else for (const wheel of wheels) print(`${done} ${wheelLabel(wheel)}`);
}

interface PruneFlags {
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
    .action(async (location: string, { olderThan, keep, dryRun, json }: PruneFlags) => {
      const channel = await openExistingChannel(location);
      const report = await channel.prune({ olderThanDays: olderThan, keep, dryRun });
      if (json) printJson(report);
      else showPruned(report);
    });
}

function days(text: string): number {
  if (!/^\d+(\.\d+)?d?$/i.test(text)) throw new InvalidArgumentError('Give a number of days, such as 30.');
  return Number.parseFloat(text);
}

function showPruned({ dryRun, wheels, releases, spared }: PruneReport): void {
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
  print(`${deleted} ${countAmong(wheels)} (${fileSize(bytes)}).`);
}
