import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { parsePipeline } from '../../config';
import { type RunInput, readPlan } from '../../run';
import { parseRunInput } from '../../run/input';
import type { RunPlan } from '../../run/records';
import type { RunSummary } from '../../run/summary';
import { findRun, runArgument } from '../find-run';
import { LocalHost } from '../hosts/local-host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { launchLocally, launchOnAws } from '../launch';
import { localChannels } from '../local-store';
import { jobsOption } from '../options';
import { rerunJob } from '../rerun-job';
import { addWaitOptions, type WaitFlags } from '../watch-run';

interface RerunFlags extends HostFlags, WaitFlags {
  readonly job?: string;
  readonly cpu?: boolean;
  readonly jobs?: number;
  readonly cache: boolean;
}

export function registerRerun(program: Command): void {
  const command = program
    .command('rerun')
    .description('run again with the same input and commits; what passed comes from the cache')
    .addArgument(runArgument())
    .option('--no-cache', 'also run the jobs that passed')
    .addOption(jobsOption().conflicts('stack'))
    .addOption(
      new Option('--job <id>', 'run only this job, on this machine, with the very same inputs').conflicts('markdown'),
    )
    .option('--cpu', 'with --job: run it without a GPU');
  addHostOptions(addWaitOptions(command)).action(rerun);
}

async function rerun(run: string, flags: RerunFlags): Promise<void> {
  if (flags.cpu && flags.job === undefined) {
    throw new InputError('--cpu goes with --job. A whole run is repeated as it was; "gpu-wheels run" can differ.');
  }
  const host = await openHost(flags);
  const summary = await findRun(host, run);
  if (summary.jobs.length === 0) {
    throw new InputError(`Run ${summary.id} has no plan to repeat. Use "gpu-wheels start". ${summary.reason ?? ''}`);
  }
  if (flags.job !== undefined) return rerunJob(host, summary, flags.job, flags);
  if (summary.status === 'running') throw new InputError(`Run ${summary.id} has not ended. Wait, or stop it first.`);

  const plan = await readPlan(host.context.work, summary.id);
  const input = { ...sameInput(plan, summary), noCache: flags.cache ? undefined : true };
  if (!(host instanceof LocalHost)) return launchOnAws(host, input, flags);
  // The store may have been moved or copied since.
  const channels = localChannels(Object.keys(plan.deployment.channels), host.store);
  await launchLocally(host, { ...plan.deployment, channels }, input, flags);
}

/** The run's input, with each branch and each "latest" pinned to what it was then, and no longer a trigger's. */
function sameInput(plan: RunPlan, summary: RunSummary): RunInput {
  const { sources } = parsePipeline(plan.deployment.description, `the pipeline of run ${plan.id}`);
  const commits = Object.entries(summary.sources).flatMap(([name, { commit }]) =>
    sources.get(name)?.kind === 'git' ? [[name, commit]] : [],
  );
  return {
    ...parseRunInput(plan.input),
    refs: { ...plan.refs, ...Object.fromEntries(commits) },
    from: plan.from?.name,
    triggerId: undefined,
    scheduledTime: undefined,
  };
}
