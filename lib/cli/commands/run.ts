import { type Command, Option } from 'commander';
import { runLocally } from '../local-run';
import type { LocalOptions } from '../local-store';
import { addRunInputOptions, DEFAULT_FILE, jobsOption, type RunInputFlags, runInputOf, storeOption } from '../options';
import { EXIT } from '../output';
import { type ShowOptions, showRun } from '../show-run';

export function registerRun(program: Command): void {
  const command = program
    .command('run')
    .description('build, test and publish on this machine')
    .argument('[file]', 'the pipeline file', DEFAULT_FILE)
    .addOption(storeOption())
    .option('--cpu', 'run GPU jobs without a GPU; such results never reach S3')
    .addOption(jobsOption());
  addRunInputOptions(command)
    .option('--json', 'print the summary as JSON')
    .addOption(new Option('--markdown', 'print the summary as Markdown').conflicts('json'))
    .action(async (file: string, flags: RunInputFlags & LocalOptions & ShowOptions) => {
      const summary = await runLocally(file, runInputOf(flags), flags);
      showRun(summary, flags);
      process.exitCode = summary.status === 'passed' ? EXIT.passed : EXIT.failed;
    });
}
