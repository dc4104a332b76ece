// Runs a bisection's probes, on this machine or on a stack. A probe is an ordinary run that tries some of the changes,
// so a search resumes from the stored runs and needs no state of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunInput } from '../../run';
import { accidentOf, type Bisection, type Prober } from '../../run/bisect';
import type { RunSummary } from '../../run/summary';
import { findRun } from '../find-run';
import type { AwsHost } from '../hosts/aws-host';
import type { Host } from '../hosts/host';
import { LocalHost } from '../hosts/local-host';
import { untilInterrupted } from '../interrupt';
import { carryOutUntil, planLocally } from '../local-run';
import { inStore } from '../local-store';
import { note } from '../output';
import { RunProgress } from '../run-progress';
import { describeAnswer, describeProbe } from './show-bisection';

const LEAVING =
  'The probe is still running. Repeat this command to resume the search, or end the probe with "gpu-wheels stop ID".';

export async function withProber<T>(
  host: LocalHost | AwsHost,
  bisection: Bisection,
  { restart = false }: { readonly restart?: boolean },
  work: (prober: Prober) => Promise<T>,
): Promise<T> {
  const earlier = restart ? [] : await runsSince(host, bisection.span.bad.id);
  const start = async (input: RunInput, signal: AbortSignal): Promise<string> => {
    if (!(host instanceof LocalHost)) return host.start(input);
    const { store } = host;
    const runId = await planLocally(inStore(bisection.plan.deployment, store), input, store);
    await carryOutUntil(signal, runId, { store }, new RunProgress({ quiet: true }));
    return runId;
  };

  const proberUntil = (signal: AbortSignal): Prober => ({
    async run(probe) {
      if (signal.aborted) return undefined;
      note(describeProbe(bisection, probe));
      const known = earlier.find(
        (run) => run.probe?.tag === probe.tag && (run.status === 'running' || !accidentOf(run)),
      );
      const run = await ended(host, known?.id ?? (await start(probe.input, signal)), signal);
      if (run.status === 'running') note(LEAVING.replace('ID', run.id));
      return run.status === 'running' || (signal.aborted && accidentOf(run)) ? undefined : run;
    },
    onAnswer(_, answer, run) {
      const wasKnown = earlier.some(({ id, status }) => id === run.id && status !== 'running');
      note(describeAnswer(answer, run, wasKnown));
    },
  });
  return untilInterrupted(
    (signal) => work(proberUntil(signal)),
    host instanceof LocalHost ? undefined : 'Leaving the search.',
  );
}

/** The run when it has ended, or as it stands when the signal fires. */
async function ended(host: Host, runId: string, signal: AbortSignal): Promise<RunSummary> {
  for (;;) {
    const run = await findRun(host, runId);
    if (run.status !== 'running' || signal.aborted) return run;
    await sleep(host.pollMilliseconds);
  }
}

/** Newest first. */
async function runsSince(host: Host, runId: string): Promise<RunSummary[]> {
  for (let limit = 16; ; limit *= 4) {
    const runs = await host.runs(limit);
    if (runs.length < limit || runs.some(({ id }) => id === runId)) return runs;
  }
}
