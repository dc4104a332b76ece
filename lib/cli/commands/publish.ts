import type { Command } from 'commander';
import { JSON_HELP, LOCATION_HELP, openTargetChannel, progressNotes, showRelease } from '../channels';
import { allowOption } from '../inspect/allow';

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
