import type { Command } from 'commander';
import { InputError } from '../../base/errors';
import { firstOf } from '../../base/text';
import { matchingJobs } from '../../plan/select';
import type { RunInput } from '../../records/input';
import type { JobSummary, RunSummary } from '../../records/summary';
import { Bisection, type BisectOptions, type Prober } from '../../triage/bisect/bisection';
import { accidentOf, hasSymptom } from '../../triage/bisect/symptom';
import type { AwsHost } from '../hosts/aws-host';
import { findRun, runArgument, runsBackTo } from '../hosts/host';
import { LocalHost } from '../hosts/local-host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { carryOutUntil, planLocally, RunProgress } from '../local-run';
import { inStore } from '../local-store';
import { positiveInteger, repeated } from '../options';
import { EXIT, note, print, printJson, untilInterrupted } from '../output';
import { bisectionDocument, describeAnswer, describeConclusion, describeProbe, describeStart } from '../show-bisection';
import { watchRun } from '../show-run';

interface BisectFlags extends HostFlags, BisectOptions {
  readonly job?: string;
  readonly restart?: boolean;
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

export function registerBisect(program: Command): void {
  const command = program
    .command('bisect')
    .description('find the commit, package version or image that broke a job or slowed it')
    .addArgument(runArgument())
    .option('--job <id>', 'the cell to look into (default: the one that failed)')
    .option(
      '--good <start>',
      "a run, commit or tag at which it passed, or SOURCE=REF for each source (default: the cell's last pass)",
      repeated,
    )
    .option('--flaky', 'the job may pass or fail by chance, so confirm the answer with as many probes as that takes')
    .option(
      '--max-probes <n>',
      'stop after this many probes, or trial runs (default: enough to find two changes that fail only together)',
      positiveInteger,
    )
    .option(
      '--max-gpu-minutes <n>',
      'start no probe that might take the search past this many GPU minutes',
      positiveInteger,
    )
    .option('--dry-run', 'say what has changed and what the search may spend, and run nothing')
    .option('--restart', 'run every probe again, even those that an earlier search has already run')
    .option('--json', 'print one JSON document');
  addHostOptions(command).action(bisect);
}

async function bisect(run: string, flags: BisectFlags): Promise<void> {
  const host = await openHost(flags);
  const bad = await findRun(host, run);
  if (bad.status === 'running') throw new InputError(`Run ${bad.id} has not ended. Wait, or stop it first.`);
  const bisection = await Bisection.open(host.context, bad, chooseJob(bad, flags.job), flags);
  if (flags.dryRun) return flags.json ? printJson(bisectionDocument(bisection)) : print(describeStart(bisection));

  note(`${describeStart(bisection)}\n`);
  const earlier = flags.restart ? [] : await runsBackTo(host, ({ id }) => id === bad.id);
  const conclusion = await untilInterrupted(
    (signal) => bisection.run(proberOn(host, bisection, earlier, signal)),
    host instanceof LocalHost ? undefined : 'Leaving the search.',
  );
  if (flags.json) printJson(bisectionDocument(bisection, conclusion));
  (flags.json ? note : print)(`\n${describeConclusion(bisection, conclusion)}`);
  process.exitCode = conclusion.status === 'found' ? EXIT.passed : EXIT.failed;
}

/** The cell to bisect. `--job` may be a glob or a job's name, as long as only one of the matching cells failed. */
function chooseJob({ id, jobs, reason }: RunSummary, glob: string | undefined): JobSummary {
  const named = glob === undefined ? jobs : matchingJobs(jobs, glob);
  const [job, ...others] = glob !== undefined && named.length === 1 ? named : named.filter(hasSymptom);
  if (!job) {
    const which = glob === undefined ? 'job' : `cell of ${glob}`;
    throw new InputError(`There is nothing to bisect: no ${which} failed in run ${id}. ${reason ?? ''}`.trim());
  }
  if (others.length === 0) return job;
  const ids = [job, ...others].map(({ id }) => id);
  throw new InputError(`Several cells failed. Choose one with --job: ${firstOf(ids, 10)}.`);
}

const LEAVING =
  'The probe is still running. Repeat this command to resume the search, or end the probe with "gpu-wheels stop ID".';

/**
 * Runs a bisection's probes, on this machine or on a stack. A probe is an ordinary run that tries some of the changes,
 * so a search resumes from the `earlier` runs and needs no state of its own.
 */
function proberOn(host: LocalHost | AwsHost, bisection: Bisection, earlier: RunSummary[], signal: AbortSignal): Prober {
  const start = async (input: RunInput): Promise<string> => {
    if (!(host instanceof LocalHost)) return host.start(input);
    const { store } = host;
    const runId = await planLocally(inStore(bisection.plan.request.deployment, store), input, store);
    await carryOutUntil(signal, runId, { store }, new RunProgress({ quiet: true }));
    return runId;
  };

  return {
    async run(probe) {
      if (signal.aborted) return undefined;
      note(describeProbe(bisection, probe));
      const known = earlier.find(
        (run) => run.probe?.tag === probe.tag && (run.status === 'running' || !accidentOf(run)),
      );
      const run = await watchRun(host, known?.id ?? (await start(probe.input)), undefined, signal);
      if (run.status === 'running') note(LEAVING.replace('ID', run.id));
      return run.status === 'running' || (signal.aborted && accidentOf(run)) ? undefined : run;
    },
    onAnswer(_, answer, run) {
      const wasKnown = earlier.some(({ id, status }) => id === run.id && status !== 'running');
      note(describeAnswer(answer, run, wasKnown));
    },
  };
}
