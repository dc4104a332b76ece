// The commands that only read a channel: `list` and `verify`.

import type { Command } from 'commander';
import { groupBy } from '../../base/collections';
import { count, fileSize } from '../../base/text';
import type { VerifyReport } from '../../channel/operations/verify';
import type { ListedWheel } from '../../channel/operations/yank';
import { wheelFacts } from '../../channel/records/evidence';
import type { Release, ReleasedWheel } from '../../channel/records/release';
import { JSON_HELP, locationArgument, openExistingChannel, progressNotes, wheelLabel } from '../channels';
import { EXIT, print, printJson, table } from '../output';

interface Flags {
  readonly index?: string;
  readonly releases?: boolean;
  readonly json?: boolean;
}

export function registerList(program: Command): void {
  program
    .command('list')
    .description("show a channel's wheels or releases")
    .addArgument(locationArgument())
    .argument('[project]', 'only this project')
    .option('--index <name>', 'only this variant index')
    .option(
      '--releases',
      'show releases in place of wheels, newest first, with what each wheel was built for and tested on',
    )
    .option('--json', JSON_HELP)
    .action(async (location: string, project: string | undefined, { index, releases, json }: Flags) => {
      const channel = await openExistingChannel(location);
      const filter = { project, index };
      const found = releases ? { releases: await channel.releases(filter) } : { wheels: await channel.list(filter) };
      if (json) printJson(found);
      else print(found.releases ? releaseTable(found.releases) : wheelTable(found.wheels));
    });
}

const minuteOf = (time: string) => time.slice(0, 16).replace('T', ' ');

function wheelTable(wheels: readonly ListedWheel[]): string {
  if (wheels.length === 0) return 'There are no wheels.';
  const rows = wheels.map((wheel) => [
    wheelLabel(wheel),
    fileSize(wheel.size),
    minuteOf(wheel.uploadedAt),
    wheel.release,
    wheel.yanked === undefined ? wheel.testing : `${wheel.testing}, yanked${wheel.yanked && `: ${wheel.yanked}`}`,
  ]);
  return table([['WHEEL', 'SIZE', 'UPLOADED (UTC)', 'RELEASE', 'STATUS'], ...rows]);
}

function releaseTable(releases: readonly Release[]): string {
  if (releases.length === 0) return 'There are no releases.';
  const rows = releases.map((release) => [
    release.id,
    minuteOf(release.createdAt),
    release.prunedAt ? 'pruned' : release.state,
    testsOf(release),
    [
      ...new Set(release.wheels.map(({ project, version }) => `${project} ${version}`)),
      ...(release.fixtures ? ['fixtures'] : []),
    ].join(', '),
  ]);
  const [heading, ...lines] = table([['RELEASE', 'CREATED (UTC)', 'STATE', 'TESTS', 'HOLDS'], ...rows]).split('\n');
  return [heading, ...releases.flatMap((release, nth) => [lines[nth], ...factLines(release)])].join('\n');
}

/** The facts of a release's wheels, indented. Wheels with the same facts share them. */
function factLines(release: Release): string[] {
  const factsOf = (wheel: ReleasedWheel) => table(wheelFacts(wheel).map(([label, text]) => [`    ${label}`, text]));
  return [...groupBy(release.wheels, factsOf)].flatMap(([facts, wheels]) =>
    facts ? [...wheels.map((wheel) => `  ${wheelLabel(wheel)}`), facts] : [],
  );
}

function testsOf({ provenance }: Release): string {
  if (!provenance?.tests.length) return 'untested';
  return `${count(provenance.tests.length, 'job')}${provenance.cpuOnly ? ', no GPU' : ''}`;
}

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
