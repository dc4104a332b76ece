import { duration, oneLine, plainText } from '../base/text';
import { torchAdvices } from '../channel/install/lines';
import type { JobSummary, RunSummary } from '../records/summary';
import { type SharedChanges, sharedChanges, sharersOf, sinceOutline } from './changes';
import {
  buildUrl,
  compilerLines,
  elapsedSeconds,
  failedJobs,
  logUrl,
  reasonOf,
  releaseLine,
  type StoreLinks,
  statusOf,
  tally,
  testCounts,
  usageLine,
  VERDICTS,
  warningsOf,
} from './words';

// These keep the summary of a run of any size within the 65,536 characters of a GitHub comment.
const MAX_FAILED_JOBS = 10;
const MAX_FAILED_TESTS = 3;
const MAX_CHANGES = { lines: 8, details: 3 };
const MAX_CHANGE_CHARACTERS = 2000;
const MAX_ROWS = 40;
const MAX_WARNING = 600;
const MAX_INSTALL = 5000;

/** The run in GitHub's Markdown, for a step summary or a comment. */
export function renderMarkdown(summary: RunSummary, links?: StoreLinks): string {
  const failed = failedJobs(summary);
  const elapsed = elapsedSeconds(summary);
  const install = plainText(summary.install?.join('\n') ?? '');
  const blocks = [
    `## ${text(summary.pipeline)} ${VERDICTS[summary.status]}`,
    text(summary.reason ?? ''),
    `Run ${text(summary.id)}: ${tally(summary.jobs)}${elapsed === undefined ? '' : ` in ${duration(elapsed)}`}. ${text([usageLine(summary), ...compilerLines(summary)].join(' '))}`,
    some(warningsOf(summary), MAX_FAILED_JOBS, (warning) => `- **Warning:** ${text(warning, MAX_WARNING)}`),
    titled(
      'Failures',
      some(failed, MAX_FAILED_JOBS, (job) => failure(job, links)),
    ),
    titled('What changed', some(sharedChanges(failed), MAX_FAILED_JOBS, changes)),
    titled('Jobs', jobTable(summary.jobs)),
    summary.nothingNew ? text(`${releaseLine(summary)}.`) : '',
    titled(
      summary.nothingNew ? 'Wheels' : 'Published',
      some(summary.published, MAX_ROWS, ({ filename, sha256 }) => `- ${text(filename)} \`${sha256}\``),
    ),
    titled('Install', install && install.length <= MAX_INSTALL ? install.replace(/^/gm, '    ') : ''),
    some(torchAdvices(summary.published), MAX_FAILED_JOBS, (advice) => `- ${text(advice, MAX_WARNING)}`),
    titled(
      'Withheld',
      some(summary.withheld, MAX_FAILED_JOBS, ({ filename, reason }) => `- ${text(filename)}: ${text(reason)}`),
    ),
  ];
  return `${blocks.filter(Boolean).join('\n\n')}\n`;
}

function failure(job: JobSummary, links: StoreLinks | undefined): string {
  const places = Object.entries({ log: logUrl(job.result, links), build: buildUrl(job) });
  const linked = places.flatMap(([name, url]) => (url ? `[${name}](<${url}>)` : [])).join(', ');
  const tests = (job.result?.tests?.failures ?? []).slice(0, MAX_FAILED_TESTS);
  return [
    `- **${text(job.id)}**${job.optional ? ' (optional)' : ''}: ${text(reasonOf(job))}${linked && ` (${linked})`}`,
    ...tests.map(({ name, message }) => `  - ${text(name)}: ${text(message)}`),
  ].join('\n');
}

function changes(shared: SharedChanges): string {
  let characters = 0;
  return sinceOutline(shared, MAX_CHANGES)
    .map(
      ([depth, line]) => `${'  '.repeat(depth)}- ${depth === 0 ? `**${text(sharersOf(shared))}**. ` : ''}${text(line)}`,
    )
    .filter((line) => {
      characters += line.length;
      return characters <= MAX_CHANGE_CHARACTERS;
    })
    .join('\n');
}

/** Of a large run, only the jobs that someone should look at. */
function jobTable(jobs: readonly JobSummary[]): string {
  const notable = (job: JobSummary): boolean => job.flaky || !['passed', 'cached'].includes(job.status);
  const shown = jobs.length > MAX_ROWS ? jobs.filter(notable).slice(0, MAX_ROWS) : jobs;
  const rows = shown.map(
    (job) =>
      `| ${text(job.id)} | ${statusOf(job)} | ${job.seconds > 0 ? duration(job.seconds) : ''} | ${testCounts(job)} |`,
  );
  const rest = jobs.filter((job) => !shown.includes(job));
  return [
    rows.length > 0 && ['| Job | Status | Time | Tests |', '|---|---|--:|---|', ...rows].join('\n'),
    rest.length > 0 && `Not listed: ${tally(rest)}.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}

function titled(title: string, body: string): string {
  return body && `### ${title}\n\n${body}`;
}

function some<Item>(items: readonly Item[], limit: number, line: (item: Item) => string): string {
  const more = items.length > limit ? [`- and ${items.length - limit} more`] : [];
  return [...items.slice(0, limit).map(line), ...more].join('\n');
}

/** GitHub notifies `@name` and links `#12` even after a backslash. Only in a code span do they stay text. */
const REFERENCES = /((?:(?<![a-z\d])(?:@[a-z\d][\w/-]*|gh-\d+)|#\d+)(?:@[\w/-]+|#\d+)*)/i;

/** The user's text on one line, with nothing in it that Markdown or GitHub acts on. */
function text(value: string, maxCharacters = 240): string {
  return oneLine(value, maxCharacters)
    .split(REFERENCES)
    .map((part, nth) => (nth % 2 === 1 ? `\`${part}\`` : part.replace(/[\\`*_[\]<>|~&#$!]/g, '\\$&')))
    .join('')
    .replace(/^[-+=]/, '\\$&')
    .replace(/^(\d+)([.)])/, '$1\\$2');
}
