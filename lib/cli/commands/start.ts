import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { readConfigFile } from '../../config/validate';
import type { RunInput } from '../../records/input';
import type { Deployment } from '../../records/plan';
import { VERDICTS } from '../../report/words';
import { Checkout } from '../checkout';
import type { AwsHost } from '../hosts/aws-host';
import { findRun, type Host, runArgument } from '../hosts/host';
import { LocalHost } from '../hosts/local-host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { carryOut, planLocally } from '../local-run';
import { type LocalOptions, localDeployment } from '../local-store';
import { addRunInputOptions, DEFAULT_FILE, jobsOption, type RunInputFlags, runInputOf, storeOption } from '../options';
import { note, print, printJson } from '../output';
import { livingProcess } from '../run-process';
import { addWaitOptions, showVerdict, type WaitFlags, waitForRun, watchRun } from '../show-run';

/** The hidden command that the process of a run in the background is started with. */
const BACKGROUND_COMMAND = 'carry-out';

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
    throw new InputError(
      `A stack runs the description that was deployed or pushed, and no file of yours. Leave ${file} out.`,
    );
  }
  const host = await openHost(flags);
  const input = runInputOf(flags);
  if (host instanceof LocalHost) return launchLocally(host, localDeployment(file ?? DEFAULT_FILE, flags), input, flags);
  // The run does not depend on this, so neither a file that cannot be read nor a lack of rights may keep it back.
  const other = await otherDescription(host, input).catch(() => undefined);
  if (other) note(`Warning: ${other}`);
  await launchOnAws(host, input, flags);
}

/** Someone who has just edited the pipeline file expects the run to have the edit, and must be told that it has not. */
async function otherDescription(host: AwsHost, { refs = {}, from }: RunInput): Promise<string | undefined> {
  const { repository } = host.manifest;
  if (!repository) {
    if (!existsSync(DEFAULT_FILE) || !(await host.opinionOn(readConfigFile(DEFAULT_FILE))).runsAnother)
      return undefined;
    return `The stack runs another description than this ${DEFAULT_FILE}: the one that was deployed. To run yours, run "cdk deploy" first.`;
  }
  const { url, branch, file, sources } = repository;
  const given = Object.entries(refs).find(([name]) => !sources.includes(name))?.[1];
  const ref = (given ?? branch)?.replace(/^refs\/heads\//, '');
  if (from !== undefined || !new Checkout('.').differsFromRemote(file, url, ref)) return undefined;
  return (
    `The stack runs another description than your ${file}: the one at ${ref ?? 'the default branch'} of its repository. ` +
    'To run yours, push it, and name its branch with --ref repository=BRANCH.'
  );
}

export async function launchOnAws(host: AwsHost, input: RunInput, flags: WaitFlags): Promise<void> {
  const runId = await host.start(input);
  if (!flags.wait) return announce(host, runId, flags);
  note(`Run ${runId} has started. Ctrl-C leaves it running; "gpu-wheels stop" ends it.`);
  showVerdict(host, await waitForRun(host, runId), flags);
}

export async function launchLocally(
  host: LocalHost,
  deployment: Deployment,
  input: RunInput,
  flags: WaitFlags & { readonly jobs?: number },
): Promise<void> {
  const { store } = host;
  const runId = await planLocally(deployment, input, store);
  if (flags.wait) return showVerdict(host, await carryOut(runId, { store, jobs: flags.jobs }), flags);

  const jobs = flags.jobs === undefined ? [] : [`--jobs=${flags.jobs}`];
  const args = [...process.argv.slice(1, 2), BACKGROUND_COMMAND, runId, `--store=${store}`, ...jobs];
  const child = spawn(process.execPath, args, { detached: true, stdio: 'ignore' });
  await once(child, 'spawn');
  child.unref();
  // Wait until the child has recorded itself as the run's process. Before that, `stop` would signal this process.
  const starting = (): boolean => child.exitCode === null && child.signalCode === null;
  while (starting() && (await livingProcess(store, runId))?.pid === process.pid) await sleep(50);
  await announce(host, runId, flags);
}

async function announce(host: Host, runId: string, flags: WaitFlags): Promise<void> {
  if (flags.markdown) return showVerdict(host, await findRun(host, runId), flags);
  if (flags.json) printJson({ id: runId, status: 'running' });
  else print(runId);
  note(`The run goes on in ${host.name}. Follow it with "gpu-wheels status --wait" or "gpu-wheels logs --follow".`);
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
