import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { readPlan } from '../../plan/runs';
import { repeatedInput } from '../../triage/repeat';
import { findRun, runArgument } from '../hosts/host';
import { LocalHost } from '../hosts/local-host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { inStore } from '../local-store';
import { acceptSlowdownOption, jobsOption } from '../options';
import { rerunJob } from '../rerun-job';
import { addWaitOptions, type WaitFlags } from '../show-run';
import { launchLocally, launchOnAws } from './start';

interface RerunFlags extends HostFlags, WaitFlags {
  readonly job?: string;
  readonly cpu?: boolean;
  readonly jobs?: number;
  readonly cache: boolean;
  readonly locked?: boolean;
  readonly acceptSlowdown?: boolean;
  readonly fresh?: boolean;
  readonly shell?: boolean;
}

export function registerRerun(program: Command): void {
  const command = program
    .command('rerun')
    .description('run again with the same input and commits; what passed comes from the cache')
    .addArgument(runArgument())
    .option('--no-cache', 'also run the jobs that passed')
    .option(
      '--locked',
      'also give every job the image, the files and the package versions that it had, and publish nothing',
    )
    .addOption(acceptSlowdownOption().conflicts('job'))
    .addOption(jobsOption().conflicts('stack'))
    .addOption(
      new Option(
        '--job <id>',
        'run only this job, on this machine, with the same image, wheels and package versions',
      ).conflicts('markdown'),
    )
    .addOption(
      new Option('--fresh', 'take the package versions that the index has now, also with --job').conflicts('locked'),
    )
    .addOption(
      new Option('--shell', "with --job: open a shell in place of running the job's command").conflicts('json'),
    )
    .option('--cpu', 'with --job: run it without a GPU');
  addHostOptions(addWaitOptions(command)).action(rerun);
}

async function rerun(run: string, flags: RerunFlags): Promise<void> {
  if (flags.cpu && flags.job === undefined) {
    throw new InputError(
      '--cpu goes with --job, since a whole run is repeated as it was. For a new run without a GPU, use "gpu-wheels run --cpu".',
    );
  }
  if (flags.shell && flags.job === undefined) throw new InputError('--shell goes with --job. Name the job to enter.');
  const host = await openHost(flags);
  const summary = await findRun(host, run);
  if (summary.jobs.length === 0) {
    throw new InputError(`Run ${summary.id} has no plan to repeat. Use "gpu-wheels start". ${summary.reason ?? ''}`);
  }
  if (flags.job !== undefined) return rerunJob(host, summary, flags.job, flags);
  if (summary.status === 'running') throw new InputError(`Run ${summary.id} has not ended. Wait, or stop it first.`);

  const plan = await readPlan(host.context.work, summary.id);
  const same = repeatedInput(plan, summary);
  const replay = flags.locked ? { run: summary.id } : flags.fresh ? undefined : same.replay;
  const acceptSlowdown = flags.acceptSlowdown ?? same.acceptSlowdown;
  const publish = replay ? undefined : same.publish;
  const input = { ...same, replay, publish, acceptSlowdown, noCache: flags.cache ? undefined : true };
  if (!(host instanceof LocalHost)) return launchOnAws(host, input, flags);
  await launchLocally(host, inStore(plan.request.deployment, host.store), input, flags);
}
