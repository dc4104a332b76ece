import type { Command } from 'commander';
import {
  JSON_HELP,
  LOCATION_HELP,
  openExistingChannel,
  openTargetChannel,
  progressNotes,
  showRelease,
} from '../channels';
import { allowOption } from '../options';

interface Flags {
  readonly to: string;
  readonly index?: string;
  readonly allow?: string[];
  readonly json?: boolean;
}

export function registerPublish(program: Command): void {
  program
    .command('publish')
    .description('audit wheels and add them to a channel, as untested')
    .argument('<wheel...>', 'wheel files, which are listed together or not at all')
    .requiredOption('--to <location>', `the channel: ${LOCATION_HELP}`)
    .option('--index <name>', 'a variant index of the channel, such as cu124')
    .addOption(allowOption())
    .option('--json', JSON_HELP)
    .action(async (paths: string[], { to, index, allow, json }: Flags) => {
      const channel = await openTargetChannel(to);
      const release = await channel.publishFiles(paths, { index, allow, onProgress: progressNotes('Storing') });
      const audited = release.wheels.flatMap(({ filename, audit }) =>
        (audit?.findings ?? []).map(({ code, message }) => `${filename} (${code}): ${message}`),
      );
      await showRelease(channel, { ...release, warnings: [...audited, ...(release.warnings ?? [])] }, json);
    });
}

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
      const release = await target.promote(await openExistingChannel(flags.from), wanted, options);
      await showRelease(target, release, flags.json);
    });
}
