import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Command, Option } from 'commander';
import { CodedError, InputError } from '../../base/errors';
import { Channel } from '../../channel/channel';
import { openStore } from '../../store/open';
import { PARTS, type Part, type Parts, releaseParts, runParts, saveParts } from '../download-parts';
import { findJobs, findRun, runArgument } from '../hosts/host';
import { addHostOptions, chooseAws, type HostFlags, openHost } from '../hosts/open';
import { repeated } from '../options';
import { note, print, printJson } from '../output';

interface DownloadFlags extends HostFlags, Partial<Record<Part, boolean>> {
  readonly out?: string;
  readonly job?: string[];
  readonly from?: string;
  readonly json?: boolean;
}

export function registerDownload(program: Command): void {
  const command = program
    .command('download')
    .description("fetch a run's fixtures, wheels, locks, logs, artifacts and report, or the files of a release")
    .addArgument(runArgument())
    .option('--out <dir>', 'where to put them (default: a folder named after the run or release)')
    .option('--fixtures', 'the fixtures, merged into one folder (if you name no part, all are fetched)')
    .option('--wheels', 'the wheels, published or not')
    .option('--locks', 'the packages that each job had, as a file of pip constraints')
    .option('--logs', 'the log of each attempt at each job')
    .option('--artifacts', 'the artifacts and JUnit files of each job')
    .option('--report', 'the HTML report')
    .option('--job <glob>', 'fetch only the files of the matching jobs (repeatable)', repeated)
    .addOption(
      new Option(
        '--from <release>',
        'a release instead of a run: CHANNEL or LOCATION, then @latest, @DATE or @ID',
      ).conflicts(['job', 'logs', 'artifacts', 'report']),
    )
    .option('--json', 'print one JSON document');
  addHostOptions(command).action(download);
}

async function download(run: string, flags: DownloadFlags): Promise<void> {
  if (flags.from !== undefined && run !== 'latest') throw new InputError('Name a run or give --from, not both.');
  const { id, parts } = flags.from === undefined ? await ofRun(run, flags) : await ofRelease(flags.from, flags);
  const asked = PARTS.filter((part) => flags[part]);
  const saved: Partial<Record<Part, string>> = {};
  for await (const [part, path] of saveParts(parts, asked.length > 0 ? asked : PARTS, flags.out ?? id)) {
    saved[part] = path;
    (flags.json ? note : print)(path);
  }
  // Without a .gitignore, the download could become part of a `path` source, and every job would run again.
  if (flags.out === undefined && Object.keys(saved).length > 0) await writeFile(join(id, '.gitignore'), '*\n');
  const missing = asked.filter((part) => !saved[part]);
  if (missing.length > 0) throw new CodedError('nothing-to-download', `${id} has no ${missing.join(' and no ')}.`);
  if (flags.json) printJson({ id, ...saved });
}

async function ofRun(run: string, flags: DownloadFlags): Promise<{ id: string; parts: Parts }> {
  const host = await openHost(flags);
  const summary = await findRun(host, run);
  if (summary.status !== 'passed') note(`Run ${summary.id} has not passed (${summary.status}), so it may lack files.`);
  return { id: summary.id, parts: runParts(host, summary, findJobs(summary, flags.job)) };
}

async function ofRelease(from: string, flags: DownloadFlags): Promise<{ id: string; parts: Parts }> {
  const [, place = from, selector = 'latest'] = /^(.+)@([^@/]+)$/.exec(from) ?? [];
  const isLocation = place.includes('/');
  if (isLocation) chooseAws(flags);
  const channel = new Channel(openStore(isLocation ? place : (await openHost(flags)).channelLocation(place)));
  const release = await channel.findRelease(selector);
  return { id: release.id, parts: releaseParts(channel, release) };
}
