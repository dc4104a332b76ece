import type { Command } from 'commander';
import { JSON_HELP, LOCATION_HELP, openTargetChannel, progressNotes, showRelease } from '../channels';

export function registerPublish(program: Command): void {
  program
    .command('publish')
    .description('check wheels and add them to a channel, as untested')
    .argument('<wheel...>', 'wheel files, which are listed together or not at all')
    .requiredOption('--to <location>', `the channel: ${LOCATION_HELP}`)
    .option('--index <name>', 'a variant index of the channel, such as cu124')
    .option('--json', JSON_HELP)
    .action(async (paths: string[], flags: { to: string; index?: string; json?: boolean }) => {
      const channel = await openTargetChannel(flags.to);
      const release = await channel.publishFiles(paths, { index: flags.index, onProgress: progressNotes('Storing') });
      await showRelease(channel, release, flags.json);
    });
}
