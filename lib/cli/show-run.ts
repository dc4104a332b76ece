import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { duration, oneLine, plainText } from '../base/text';
import { torchAdvices } from '../channel/install/lines';
import { workKeys } from '../records/layout';
import type { Change } from '../records/lock';
import type { JobSummary, RunSummary } from '../records/summary';
import { sharedChanges, sharersOf, sinceOutline } from '../report/changes';
import { renderMarkdown } from '../report/markdown';
import {
  compilerLines,
  jobWarnings,
  reasonOf,
  releaseLine,
  runWarnings,
  type StoreLinks,
  statusOf,
  testCounts,
  usageLine,
  warningsOf,
} from '../report/words';
import { findRun, type Host } from './hosts/host';
import { colors, EXIT, note, print, printJson, table } from './output';

export interface ShowOptions {
  readonly json?: boolean;
  readonly markdown?: boolean;
  /** The local store, to point at the whole logs and the report. */
  readonly store?: string;
  /** For a run on AWS, to link to its logs. */
  readonly links?: StoreLinks;
}

const MAX_TAILS = 10;
const MAX_CHANGES = { lines: 20, details: 10 };

/** The tails of the failed logs on stderr, and the summary on stdout. */
export function showRun(summary: RunSummary, { json, markdown, store, links }: ShowOptions = {}): void {
  const failed = summary.jobs.filter(({ status, result }) => status === 'failed' && result?.logTail);
  for (const job of failed.slice(0, MAX_TAILS)) note(logTail(job, store, links));
  if (json) printJson(runDocument(summary));
  else if (markdown) print(renderMarkdown(summary, links));
  // With a document on stdout, a person who is watching still gets the table.
  (json || markdown ? note : print)(describeRun(summary, store));
}

/** What `--json` prints. Other programs read it: members may be added, never changed. */
function runDocument(summary: RunSummary): object {
  const { id, status, reason, indexUrl, withheld, usage, cpuOnly } = summary;
  return {
    id,
    status: status === 'passed' || status === 'running' ? status : 'failed',
    reason,
    jobs: summary.jobs.map(jobDocument),
    published: summary.published.map(({ filename, sha256 }) => ({ filename, sha256 })),
    nothingNew: summary.nothingNew,
    oldestPassAt: summary.oldestPassAt,
    indexUrl,
    withheld,
    warnings: runWarnings(summary),
    cpuOnly,
    usage,
  };
}

function jobDocument(job: JobSummary): object {
  const { id, kind, status, seconds, reason, failure, flaky, result, sinceLastPass, history } = job;
  const warnings = jobWarnings(job);
  return {
    id,
    kind,
    status,
    seconds,
    reason,
    failure: failure?.code,
    flaky: flaky || undefined,
    warnings: warnings.length > 0 ? warnings : undefined,
    tests: result?.tests,
    gpu: result?.gpu,
    gpuUse: result?.gpuUse,
    wheelUse: result?.wheelUse,
    accepted: result?.accepted,
    speed: result?.speed,
    shards: job.shards?.map(jobDocument),
    changes: sinceLastPass && plainChanges(sinceLastPass.changes),
    sinceLastPass,
    history,
  };
}

/** Each change once, without the jobs and environments in which it happened. */
function plainChanges(changes: readonly Change[]): object[] {
  const plain = changes.map(({ kind, name, from, to }) => ({ kind, name, from, to }));
  return [...new Map(plain.map((change) => [JSON.stringify(change), change])).values()];
}

/** A paragraph for each group of failed jobs that share some changes. */
function whatChanged({ jobs }: RunSummary): string[][] {
  return sharedChanges(jobs)
    .slice(0, MAX_TAILS)
    .map((shared) => {
      const outline = sinceOutline(shared, MAX_CHANGES).map(([depth, line]) => '  '.repeat(depth) + oneLine(line, 300));
      return [`${colors.bold(sharersOf(shared))} ${colors.red('failed')}. ${outline.join('\n')}`];
    });
}

/** A search cannot divide the files of a source that is not in git, and cannot undo a driver or a setting. */
function mayBisect({ jobs, probe }: RunSummary): boolean {
  return (
    !probe &&
    jobs.some(({ sinceLastPass }) =>
      sinceLastPass?.changes.some(({ kind, ofFiles }) => !ofFiles && kind !== 'driver' && kind !== 'setting'),
    )
  );
}

function logTail({ id, result }: JobSummary, store: string | undefined, links: StoreLinks | undefined): string {
  const place = result?.log && (store ? join(store, result.log) : links?.(result.log));
  const whole = place ? ` (all of it: ${place})` : '';
  const lines = plainText(result?.logTail ?? '').trimEnd();
  return `\n${colors.bold(`The end of the log of ${id}`)}${whole}\n${lines.replace(/^/gm, '  | ')}`;
}

function describeRun(summary: RunSummary, store: string | undefined): string {
  const rows = summary.jobs.map((job) => [
    job.shards ? `${job.id} (${job.shards.length} shards)` : job.id,
    job.kind,
    paint(job.status, statusOf(job)),
    job.attempts.some(({ result }) => result) ? duration(job.seconds) : '',
    detail(job),
  ]);
  const paragraphs = [
    [table([['JOB', 'KIND', 'STATUS', 'TIME', ''], ...rows])],
    ...whatChanged(summary),
    mayBisect(summary) ? ['"gpu-wheels bisect" finds out which change is to blame.'] : [],
    [
      `Run ${summary.id}: ${paint(summary.status)}. ${summary.reason ?? ''}`.trim(),
      ...(hasUsage(summary) ? [usageLine(summary)] : []),
      ...compilerLines(summary),
      ...summary.withheld.map(({ filename, reason }) => `${colors.yellow('Withheld')} ${filename}: ${reason}`),
      ...warningsOf(summary).map((warning) => `${colors.yellow('Warning:')} ${plainText(warning)}`),
      ...(store && summary.status !== 'running' ? [`Report: ${join(store, workKeys.report(summary.id))}`] : []),
    ],
    publishedLines(summary),
    torchAdvices(summary.published),
    summary.install ?? [],
  ];
  return paragraphs.flatMap((lines) => (lines.length > 0 ? `\n${lines.join('\n')}` : [])).join('\n');
}

function detail(job: JobSummary): string {
  const built = job.result?.outputs.wheels.map(({ filename }) => filename).join(', ');
  const [reason] = plainText(reasonOf(job)).split('\n', 1);
  return (job.failure ? `${reason} [${job.failure.code}]` : reason) || built || testCounts(job);
}

/** A laptop's run of CPU jobs needs no line on GPU minutes and cost. */
function hasUsage({ usage, host }: RunSummary): boolean {
  return host === 'aws' || usage.gpuMinutes > 0 || usage.savedGpuMinutes > 0;
}

function publishedLines(summary: RunSummary): string[] {
  const { published, channel, releaseId, indexUrl } = summary;
  if (!releaseId) return [];
  const files = published.map(({ index, filename, sha256 }) => ['', index ? `${index}/${filename}` : filename, sha256]);
  if (files.length === 0) return [`Published the merged fixtures to ${channel}.`];
  return [`${releaseLine(summary)}${indexUrl ? `, ${indexUrl}` : ''}`, table(files)];
}

function paint(status: JobSummary['status'] | RunSummary['status'], text: string = status): string {
  if (status === 'passed' || status === 'cached') return colors.green(text);
  return ['skipped', 'waiting', 'running'].includes(status) ? colors.yellow(text) : colors.red(text);
}

export interface WaitFlags {
  readonly wait?: boolean;
  readonly json?: boolean;
  readonly markdown?: boolean;
}

export function addWaitOptions(command: Command): Command {
  return command
    .option('--wait', 'wait for the run to end, and exit with its verdict')
    .option('--json', 'print one JSON document')
    .addOption(new Option('--markdown', 'print the summary as Markdown').conflicts('json'));
}

/** Polls a run until it has ended or `signal` has fired, and calls `onPoll` with each summary, the last included. */
export async function watchRun(
  host: Host,
  runId: string,
  onPoll?: (summary: RunSummary) => void | Promise<void>,
  signal?: AbortSignal,
): Promise<RunSummary> {
  for (;;) {
    const summary = await findRun(host, runId);
    await onPoll?.(summary);
    if (summary.status !== 'running' || signal?.aborted) return summary;
    await sleep(host.pollMilliseconds);
  }
}

/** Waits for a run that goes on elsewhere, with a line for each job that starts or ends. */
export function waitForRun(host: Host, runId: string): Promise<RunSummary> {
  const seen = new Map<string, string>();
  return watchRun(host, runId, ({ status, jobs }) => {
    if (status !== 'running') return;
    for (const job of jobs.filter(({ id, status }) => status !== (seen.get(id) ?? 'waiting'))) {
      seen.set(job.id, job.status);
      note(`${job.status.padEnd(8)} ${job.id}${job.seconds > 0 ? ` (${duration(job.seconds)})` : ''}`);
    }
  });
}

/** Shows a run and sets the exit status. One that is still running has not failed. */
export function showVerdict(host: Host, summary: RunSummary, { json, markdown }: WaitFlags): void {
  // A run whose process died has no report to point at.
  const store = summary.endedAt === undefined ? undefined : host.store;
  showRun(summary, { json, markdown, links: host.links, store });
  process.exitCode = summary.status === 'passed' || summary.status === 'running' ? EXIT.passed : EXIT.failed;
}
