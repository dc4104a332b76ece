import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { VERDICTS } from '../../report/words';
import { findRun, runArgument } from '../hosts/host';
import { LocalHost } from '../hosts/local-host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { BACKGROUND_COMMAND, launchLocally, launchOnAws } from '../launch';
import { carryOut } from '../local-run';
import { type LocalOptions, localDeployment } from '../local-store';
import { addRunInputOptions, DEFAULT_FILE, jobsOption, type RunInputFlags, runInputOf, storeOption } from '../options';
import { print, printJson } from '../output';
import { addWaitOptions, type WaitFlags, watchRun } from '../watch-run';

type StartFlags = HostFlags & LocalOptions & RunInputFlags & WaitFlags;

export function registerStart(program: Command): void {
  const command = program
    .command('start')
    .description('start a run on a deployed stack, or in the background on this machine')
    .argument('[file]', `for a local run, the pipeline file (default: ${DEFAULT_FILE})`)
    .addOption(new Option('--cpu', 'locally, run GPU jobs without a GPU').conflicts('stack'))
    .addOption(jobsOption().conflicts('stack'));
  addHostOptions(addWaitOptions(addRunInputOptions(command))).action(start);

  program
    .command(`${BACKGROUND_COMMAND} <run>`, { hidden: true })
    .addOption(storeOption())
    .addOption(jobsOption())
    .action(async (runId: string, flags: LocalOptions) => void (await carryOut(runId, flags)));
}

async function start(file: string | undefined, flags: StartFlags): Promise<void> {
  if (file !== undefined && flags.stack !== undefined) {
    throw new InputError(`A stack runs the pipeline that was deployed. Leave ${file} out, or deploy it first.`);
  }
  const host = await openHost(flags);
  const input = runInputOf(flags);
  if (!(host instanceof LocalHost)) return launchOnAws(host, input, flags);
  await launchLocally(host, localDeployment(file ?? DEFAULT_FILE, flags), input, flags);
}

export function registerStop(program: Command): void {
  const command = program
    .command('stop')
    .description('stop a run and its jobs')
    .addArgument(runArgument())
    .option('--json', 'print one JSON document');
  addHostOptions(command).action(async (run: string, flags: HostFlags & { json?: boolean }) => {
    const host = await openHost(flags);
    const before = await findRun(host, run);
    const running = before.status === 'running';
    if (running) await host.stop(before.id);
    const { id, status } = running ? await watchRun(host, before.id) : before;
    if (flags.json) printJson({ id, status });
    else print(running ? `Run ${id} ${VERDICTS[status]}.` : `Run ${id} had already ended: it ${VERDICTS[status]}.`);
  });
}
