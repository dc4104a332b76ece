import type { Command } from 'commander';
import {
  JSON_HELP,
  LOCATION_HELP,
  openExistingChannel,
  openTargetChannel,
  progressNotes,
  showRelease,
} from '../channels';

export function registerPromote(program: Command): void {
  program
    .command('promote')
    .description('copy a release to another channel: the same bytes, with their test record')
    .argument('[release]', '"latest", a date as YYYY-MM-DD, or the id of a release', 'latest')
    .requiredOption('--from <location>', `the channel that has it: ${LOCATION_HELP}`)
    .requiredOption('--to <location>', 'the channel to add it to')
    .option('--pre', 'allow pre-release versions')
    .option('--json', JSON_HELP)
    .action(async (wanted: string, flags: { from: string; to: string; pre?: boolean; json?: boolean }) => {
      const target = await openTargetChannel(flags.to);
      const options = { prereleases: flags.pre, onProgress: progressNotes('Copying') };
      await showRelease(
        target,
        await target.promote(await openExistingChannel(flags.from), wanted, options),
        flags.json,
      );
    });
}
