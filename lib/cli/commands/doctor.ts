import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { readPipelineFile } from '../../config/validate';
import { type Check, checkMachine } from '../doctor/machine-checks';
import { type AwsFlags, addAwsOptions, chooseAws } from '../hosts/open';
import { DEFAULT_FILE } from '../options';
import { colors, EXIT, print, printJson, table } from '../output';

interface DoctorFlags extends AwsFlags {
  readonly aws?: boolean;
  readonly json?: boolean;
}

const PAINTS = { ok: colors.green, warning: colors.yellow, failed: colors.red };

export function registerDoctor(program: Command): void {
  const command = program
    .command('doctor')
    .description('check that this machine, or an AWS account, has what a run needs')
    .argument('[file]', `the pipeline file whose needs to check (default: ${DEFAULT_FILE}, if there is one)`)
    .option('--aws', 'check the account instead of this machine; any other AWS flag implies it')
    .option('--json', 'print one JSON document');
  addAwsOptions(command).action(async (file: string | undefined, flags: DoctorFlags) => {
    const checks = await examine(file, flags);
    const healthy = checks.every(({ status }) => status !== 'failed');
    if (flags.json) printJson({ ok: healthy, checks });
    else print(table(checks.flatMap(rows)));
    process.exitCode = healthy ? EXIT.passed : EXIT.failed;
  });
}

async function examine(given: string | undefined, flags: DoctorFlags): Promise<Check[]> {
  const file = given ?? (flags.stack === undefined && existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined);
  const pipeline = file === undefined ? undefined : readPipelineFile(file);
  if (!(flags.aws ?? flags.stack ?? flags.profile ?? flags.region)) return checkMachine(pipeline);
  chooseAws(flags);
  // The SDK takes longer to load than most local commands take to run.
  const { checkAws } = await import('../doctor/aws-checks.js');
  return checkAws(flags, pipeline);
}

function rows({ name, status, detail }: Check): string[][] {
  return detail.split('\n').map((line, index) => (index === 0 ? [PAINTS[status](status), name, line] : ['', '', line]));
}
