import type { Command } from 'commander';
import { oneLine } from '../../base/text';
import type { ListedWheel } from '../../channel/operations/yank';
import { JSON_HELP, locationArgument, openExistingChannel, wheelLabel } from '../channels';
import { print, printJson } from '../output';

interface Flags {
  readonly index?: string;
  readonly reason?: string;
  readonly json?: boolean;
}

export function registerYank(program: Command): void {
  addCommand(program, 'yank', 'keep wheels, but let only an exact pin install them')
    // pip prints the reason as it is, so escape codes in it would act on its users' terminals.
    .option('--reason <text>', 'what installers show to those who pin it', (text) => oneLine(text, Infinity))
    .action(async (location: string, targets: string[], flags: Flags) => {
      const channel = await openExistingChannel(location);
      show('Yanked', await channel.yank(targets, flags), flags);
    });
  addCommand(program, 'unyank', 'undo a yank').action(async (location: string, targets: string[], flags: Flags) => {
    const channel = await openExistingChannel(location);
    show('Unyanked', await channel.unyank(targets, flags), flags);
  });
}

function addCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .addArgument(locationArgument())
    .argument('<wheel...>', 'PROJECT==VERSION, or the file name of one wheel')
    .option('--index <name>', 'only in this variant index (default: in all)')
    .option('--json', JSON_HELP);
}

function show(done: string, wheels: readonly ListedWheel[], { json }: Flags): void {
  if (json) printJson({ wheels });
  else for (const wheel of wheels) print(`${done} ${wheelLabel(wheel)}`);
}
