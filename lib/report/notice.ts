import { oneLine } from '../base/text';
import { torchAdvices } from '../channel/install/lines';
import type { JobSummary, RunSummary } from '../records/summary';
import { type SharedChanges, sharedChanges, sharersOf, sinceOutline } from './changes';
import {
  buildUrl,
  failedJobs,
  logUrl,
  reasonOf,
  releaseLine,
  type StoreLinks,
  tally,
  usageLine,
  utcTime,
  VERDICTS,
  warningsOf,
} from './words';

// SNS takes a subject of under 100 characters, and a message of 262,144 bytes.
const MAX_SUBJECT = 99;
const MAX_MESSAGE_BYTES = 250_000;
const MAX_LINE = 2000;
const MAX_FAILED_TESTS = 3;
const MAX_CHANGES = { lines: 8, details: 5 };
/** `oneLine` strips indentation, so bullets show how deep a line is nested. */
const BULLETS = ['', '* ', '** '];

export interface NoticeLinks {
  readonly report?: string;
  readonly execution?: string;
  readonly store?: StoreLinks;
}

/** The run as plain text for SNS: the verdict, where to look, and each failed cell with its log, and what has changed. */
export function renderNotice(summary: RunSummary, links: NoticeLinks): { subject: string; message: string } {
  const failed = failedJobs(summary);
  const headline = `${summary.pipeline} ${VERDICTS[summary.status]}`;
  const culprits = failed.length > 0 ? `: ${failed.map((job) => job.id).join(', ')}` : '';
  const paragraphs = [
    [`${headline}. ${summary.reason ?? ''}`],
    [
      `Run ${summary.id}, ${utcTime(summary.startedAt)}, channel ${summary.channel}: ${tally(summary.jobs)}.`,
      usageLine(summary),
      links.report && `Report: ${links.report}`,
      links.execution && `Execution: ${links.execution}`,
    ],
    ...failed.map((job) => failure(job, links)),
    ...sharedChanges(failed).map(changes),
    ...warningsOf(summary).map((warning) => [`Warning: ${warning}`]),
    [
      summary.published.length > 0 && `${releaseLine(summary)}:`,
      ...summary.published.map((wheel) => `- ${wheel.filename}`),
      ...torchAdvices(summary.published),
      ...(summary.install ?? []).filter((line) => line.length <= MAX_LINE),
    ],
    summary.withheld.map(({ filename, reason }) => `Withheld ${filename}: ${reason}`),
  ].map((lines) => lines.flatMap((line) => (line ? [oneLine(line, MAX_LINE)] : [])).join('\n'));
  return {
    subject: subjectLine(`${headline}${summary.status === 'passed' ? '' : culprits}`),
    message: fitting(paragraphs.filter(Boolean)),
  };
}

function failure(job: JobSummary, { store }: NoticeLinks): (string | undefined)[] {
  const log = logUrl(job.result, store);
  const tests = (job.result?.tests?.failures ?? []).slice(0, MAX_FAILED_TESTS);
  return [
    `${job.id} failed${job.optional ? ' (optional)' : ''}: ${reasonOf(job)}`,
    ...tests.map(({ name, message }) => `- ${name}: ${oneLine(message, 200)}`),
    buildUrl(job),
    log && `Whole log: ${log}`,
  ];
}

function changes(shared: SharedChanges): string[] {
  return sinceOutline(shared, MAX_CHANGES).map(
    ([depth, line]) => `${depth === 0 ? `${sharersOf(shared)}. ` : BULLETS[depth]}${line}`,
  );
}

/** In ASCII, which every kind of subscription delivers, and in which a character is one byte however SNS counts. */
function subjectLine(text: string): string {
  const ascii = oneLine(text, MAX_LINE).replace(/[^ -~]/gu, '?');
  return ascii.length > MAX_SUBJECT ? `${ascii.slice(0, MAX_SUBJECT - 3)}...` : ascii;
}

function fitting(paragraphs: readonly string[]): string {
  let bytes = 0;
  const kept = paragraphs.filter((paragraph) => {
    bytes += Buffer.byteLength(paragraph) + 2;
    return bytes <= MAX_MESSAGE_BYTES;
  });
  return [...kept, ...(kept.length < paragraphs.length ? ['The rest is in the report.'] : [])].join('\n\n');
}
