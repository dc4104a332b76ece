import { sum } from '../base/collections';
import { count, duration, firstOf, oneLine } from '../base/text';
import { describeSlowdown } from '../records/speed';
import type { RunSummary } from '../records/summary';
import { describeChange } from '../report/changes';
import type { Bisection, Conclusion, Probe } from '../triage/bisect/bisection';
import { tally } from '../triage/bisect/evidence';
import type { Candidate, Span } from '../triage/bisect/span';
import type { Answer } from '../triage/bisect/symptom';
import { colors } from './output';

const MAX_LISTED = 20;
const AGAIN = 'Add --restart to run the probes again.';

/** What `--json` prints. Other programs read it: members may be added, never changed. */
export function bisectionDocument(bisection: Bisection, conclusion?: Conclusion): object {
  const { probes, gpuMinutes, maxProbes, maxGpuMinutes, symptom, span } = bisection;
  const candidates = conclusion?.candidates.map(({ kind, name, from, to }) => ({ kind, name, from, to })) ?? [];
  const isFound = conclusion?.status === 'found';
  return {
    culprit: (isFound && candidates[0]) || null,
    probes,
    status: conclusion?.status ?? 'planned',
    reason: conclusion && verdictOf(bisection, conclusion),
    candidates,
    confirmed: conclusion?.proof?.isFirm,
    run: span.bad.id,
    job: symptom.job.id,
    gpuMinutes,
    maxProbes,
    maxGpuMinutes,
  };
}

export function describeStart(bisection: Bisection): string {
  const { span, symptom, usualProbes, maxProbes, maxGpuMinutes, gpuMinutesEach } = bisection;
  const { job, tests, slowdown } = symptom;
  const since = span.base === span.bad ? 'the start that --good names' : `run ${span.base.id}`;
  const what = slowdown
    ? `slowed in run ${span.bad.id}: ${describeSlowdown(slowdown.benchmark)}`
    : `failed in run ${span.bad.id}`;
  const minutes =
    gpuMinutesEach > 0 ? `${maxGpuMinutes} GPU minutes (${gpuMinutesEach} for one probe)` : 'no GPU minutes';
  return [
    `${colors.bold(job.id)} ${what}.`,
    `Changed since ${since}: ${changesOf(span) || 'nothing that a probe can undo'}.`,
    ...(span.fixed.length > 0
      ? [`These changes cannot be undone, so every probe has them: ${firstOf(span.fixed.map(describeChange), 5)}.`]
      : []),
    ...(tests ? [`Under pytest, a probe runs only ${oneLine(firstOf(tests, 3), 300)}.`] : []),
    `Expect up to ${count(usualProbes, 'probe')}. The search takes at most ${count(maxProbes, 'probe')} and ${minutes}.`,
  ].join('\n');
}

function changesOf({ suspects }: Span): string {
  const sources = suspects.flatMap(({ change: { kind, name }, commits, parts }) =>
    kind !== 'commit'
      ? []
      : `${commits ? count(commits.length, 'commit') : parts ? 'the history' : 'the files'} of ${parts?.join(' and ') ?? name}`,
  );
  const others = ['package', 'image'].flatMap((kind) => {
    const amount = suspects.filter((suspect) => suspect.kind === kind).length;
    return amount > 0 ? count(amount, kind) : [];
  });
  return [...sources, ...others].join(', ');
}

export function describeProbe({ span }: Bisection, { number, purpose, mix, leads, input }: Probe): string {
  const left = sum(leads, ({ states }) => states.length);
  const all = input.replay?.probe?.tests ? '' : ', in a run of all tests';
  const questions = {
    'bad-end': `Does it still fail with all the changes${all}?`,
    'good-end': `Does it still pass with none of them${all}?`,
    'own-lock': 'Does it fail with nothing from the old lock?',
    narrow: `${describeMix(span, mix)} (${count(left, 'candidate')} left)`,
    undone: `${describeMix(span, mix)} (in case the fault was mended by then)`,
    check: `${describeMix(span, mix)} (a check)`,
  };
  return `${colors.bold(`Probe ${number}`)}  ${questions[purpose]}`;
}

function describeMix({ suspects }: Span, mix: Probe['mix']): string {
  const changed = suspects.flatMap((suspect, place) =>
    mix[place] === suspect.good ? [] : { ...suspect, id: mix[place] },
  );
  const packages = changed.flatMap(({ kind, change }) => (kind === 'package' ? `${change.name} ${change.to}` : []));
  const others = changed.flatMap(({ kind, change, id = '', parts }) => {
    if (kind === 'package') return [];
    return parts
      ? `${parts.join(' and ')} at ${id.slice(0, 7)}`
      : `the new ${kind === 'image' ? 'image' : 'files of'} ${change.name}`;
  });
  const parts = [...others, ...(packages.length > 0 ? [oneLine(firstOf(packages, 3), 200)] : [])];
  return parts.length > 0 ? `With ${parts.join(', ')}` : 'With the old lock';
}

export function describeAnswer({ rounds, detail }: Answer, run: RunSummary, wasKnown: boolean): string {
  const { passes, fails, unusable } = tally(rounds);
  const times = rounds.length > 1 ? ` ${rounds.length} times` : '';
  const steady = fails > 0 ? colors.red(`fails${times}`) : colors.green(`passes${times}`);
  const mixed = colors.yellow(`fails ${fails} of ${rounds.length} times`);
  const word = unusable > 0 ? colors.yellow('skipped') : passes > 0 && fails > 0 ? mixed : steady;
  const time = wasKnown ? 'from an earlier call' : duration(sum(run.jobs, ({ seconds }) => seconds));
  return `  ${word}  run ${run.id}, ${time}${detail ? `. ${detail}` : ''}`;
}

export function describeConclusion(bisection: Bisection, conclusion: Conclusion): string {
  const { probes, gpuMinutes, symptom } = bisection;
  const { candidates, status, proof } = conclusion;
  const lines = candidates.slice(0, MAX_LISTED).map((candidate) => `  ${describeCandidate(candidate, symptom.job.id)}`);
  const more = candidates.length > MAX_LISTED ? [`  and ${candidates.length - MAX_LISTED} more`] : [];
  const spent = `It took ${count(probes, 'probe')}${gpuMinutes > 0 ? ` and ${count(gpuMinutes, 'GPU minute')}` : ''}.`;
  const listed = status === 'found' ? lines.map(colors.bold) : lines;
  return [verdictOf(bisection, conclusion), ...listed, ...more, ...describeProof(proof), spent].join('\n');
}

function describeProof(proof: Conclusion['proof']): string[] {
  if (!proof) return [];
  const failed = ({ passes, fails }: typeof proof.with): string => `${fails} of ${count(passes + fails, 'time')}`;
  const caveat = 'That is too few to rule out chance. To go on until the answer is sure, add --flaky.';
  return [
    `The job failed ${failed(proof.with)} with that, and ${failed(proof.without)} without.`,
    ...(proof.isFirm ? [] : [caveat]),
  ];
}

function verdictOf(bisection: Bisection, { status, candidates, last }: Conclusion): string {
  const { symptom, span, probes, maxProbes, gpuMinutesEach } = bisection;
  const { id } = symptom.job;
  const verb = symptom.slowdown ? 'slowed' : 'broke';
  const detail = last?.answer.detail ? ` ${last.answer.detail}` : '';
  switch (status) {
    case 'found':
      return candidates.length > 1
        ? `These changes ${verb} the job ${id}, and only together:`
        : `This change ${verb} the job ${id}:`;
    case 'unconfirmed':
      return `${candidates.length > 1 ? 'Together, these changes' : 'This change'} may have broken the job ${id}:`;
    case 'inseparable':
      return `One of these changes ${verb} ${id}. No probe can tell them apart:`;
    case 'flaky':
      return `${id} is flaky: it has both passed and failed with the same changes, so none of them can be blamed. ${AGAIN}`;
    case 'neither-passes':
      return last?.answer.rounds[0] === 'unusable'
        ? `The old lock cannot be tried.${detail} ${anotherStart(span, last.run)}`
        : `Of the old lock and the new one, neither passes. ${otherCauses(span, last?.run)} ${last?.answer.rounds.length === 1 ? 'If the job may be flaky, add --flaky. ' : ''}${AGAIN}`;
    case 'not-reproduced':
      return `With the new lock, ${id} does not fail as it did.${detail} ${AGAIN}`;
    case 'unrecorded':
      return `The cause is not among the changes that the locks show. ${id} fails again with its own lock, and passes if the old lock supplies the packages that it failed to install. Look in its log for a package that cannot be installed.`;
    case 'capped':
      return probes >= maxProbes
        ? `The search stopped at ${count(maxProbes, 'probe')}. Raise --max-probes to carry on. These may be to blame:`
        : `The search stopped, since its next probe may take ${gpuMinutesEach} GPU minutes. Raise --max-gpu-minutes to carry on. These may be to blame:`;
    case 'interrupted':
      return 'The search was interrupted. Repeat this command to resume it. These may be to blame:';
  }
}

/** After a force-push, the new history starts from a commit that the old one had too. */
function anotherStart({ suspects }: Span, probe: RunSummary): string {
  const forks = suspects.flatMap(({ change: { name }, good, commits = [] }) => {
    const fork = commits.at(-1)?.parents[0];
    const isRewritten = fork !== undefined && !commits.some(({ parents }) => parents.includes(good));
    return isRewritten ? `--good ${name}=${fork.slice(0, 12)}` : [];
  });
  if (forks.length > 0) {
    return `A force-push has replaced the commit that passed. To start from the newest commit that it kept, add ${forks.join(' ')}.`;
  }
  const advice = 'Name another start with --good: a commit, a tag or a run at which the job passed.';
  const lacksSource = probe.jobs.some(({ failure }) => failure?.code === 'source');
  return lacksSource ? advice : `${advice} ${AGAIN}`;
}

function otherCauses({ base, bad, fixed }: Span, probe: RunSummary | undefined): string {
  const strays = probe?.jobs
    .flatMap(({ result }) => result?.warnings ?? [])
    .find(({ code }) => code === 'lock-not-held');
  if (strays) return strays.message;
  if (base === bad)
    return 'Give --good an older commit. If a package or the image may be to blame, give --good the id of a run that passed.';
  if (fixed.length > 0) return `The cause may be what no probe can undo: ${firstOf(fixed.map(describeChange), 5)}.`;
  return 'The cause is not something that a lock records. It may be the machine, the date, or something that the job downloads.';
}

function describeCandidate(candidate: Candidate, jobId: string): string {
  const { name, to, subject, whole, jobs = [], isolated } = candidate;
  if (subject !== undefined) return `commit ${to} of the source "${name}": ${subject}`;
  if (whole === 'files') return `the files of the source ${name}. Only a source with a "url" has commits to search`;
  if (whole === 'history') return `${describeChange(candidate)}, between which no commits are on record`;
  const where =
    isolated || !jobs.includes(jobId) ? `, in ${isolated ? 'an isolated environment of ' : ''}${firstOf(jobs, 2)}` : '';
  return describeChange(candidate) + where;
}
