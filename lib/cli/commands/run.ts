import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { forecast, type JobForecast } from '../../engine/forecast';
import { draftPlan, newRunId } from '../../plan/plan';
import { hostPython } from '../../runner/host-facts';
import { performTask } from '../../runner/task';
import { carryOut, planLocally } from '../local-run';
import { type LocalOptions, localContext, localDeployment } from '../local-store';
import { addRunInputOptions, DEFAULT_FILE, jobsOption, type RunInputFlags, runInputOf, storeOption } from '../options';
import { EXIT, print, printJson, table, untilInterrupted } from '../output';
import { type ShowOptions, showRun } from '../show-run';
import { trimStore } from '../store-size';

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
    .allowExcessArguments()
    .usage('[options] [file] [-- ARGS]')
    .addHelpText(
      'after',
      '\nWith --only, ARGS are handed to the test runner of those tests, and their output is shown as it comes.',
    )
    .action(async (_: string, flags: RunInputFlags & LocalOptions & ShowOptions) => {
      const dashes = process.argv.indexOf('--');
      const testArgs = dashes < 0 ? undefined : process.argv.slice(dashes + 1);
      const [file = DEFAULT_FILE, stray] = command.args.slice(0, command.args.length - (testArgs?.length ?? 0));
      if (stray !== undefined)
        throw new InputError(`run takes one file. To hand "${stray}" to the tests, put -- before it.`);
      const options = { ...flags, testArgs };
      // A version manager's shim is slow to answer, so it is asked while the run is planned.
      hostPython(process).catch(() => {});
      const runId = await planLocally(localDeployment(file, options), runInputOf(flags), flags.store);
      const summary = await carryOut(runId, options);
      showRun(summary, flags);
      process.exitCode = summary.status === 'passed' ? EXIT.passed : EXIT.failed;
    });
}

export function registerPlan(program: Command): void {
  const command = program
    .command('plan')
    .description('tell what a run would do, what is cached and which input changed')
    .argument('[file]', 'the pipeline file', DEFAULT_FILE)
    .addOption(storeOption())
    .option('--cpu', 'plan a run without a GPU');
  addRunInputOptions(command)
    .option('--json', 'print the plan as JSON')
    .action(async (file: string, flags: RunInputFlags & LocalOptions & { json?: boolean }) => {
      const deployment = localDeployment(file, flags);
      const context = await localContext(flags.store);
      const plan = await draftPlan(context, { runId: newRunId(context.now()), deployment, input: runInputOf(flags) });
      const jobs = await untilInterrupted((signal) =>
        forecast(context, plan, (task) => performTask(context.work, task, { signal })),
      );
      await trimStore(context);
      if (flags.json) printJson({ jobs });
      else print(describe(jobs));
      if (jobs.some(({ action }) => action === 'failed')) process.exitCode = EXIT.failed;
    });
}

function describe(jobs: readonly JobForecast[]): string {
  const words = { run: 'run', cached: 'cached', skipped: 'skip', failed: 'fail' };
  const rows = jobs.map(({ id, compute, action, reason }) => [id, compute, words[action], reason]);
  const count = (wanted: JobForecast['action']): number => jobs.filter(({ action }) => action === wanted).length;
  return `${table([['JOB', 'COMPUTE', 'PLAN', 'WHY'], ...rows])}\n\n${count('run')} to run, ${count('cached')} cached.`;
}
