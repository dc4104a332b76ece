import { groupBy } from '../base/collections';
import { firstOf } from '../base/text';
import type { JobWarning } from '../run/records';
import type { JobSummary, RunSummary } from '../run/summary';

const WITHOUT_GPU =
  'GPU jobs ran without a GPU (--cpu), so this run says nothing about GPUs, and its wheels cannot be published to S3.';
const MOST_JOBS_NAMED = 3;

/** What a job warned of, and what the audit found in its wheels, even if an earlier run built them. */
export function jobWarnings({ result }: JobSummary): JobWarning[] {
  const own = result?.warnings ?? [];
  const found = (result?.outputs.wheels ?? []).flatMap(({ filename, audit }) =>
    (audit?.findings ?? [])
      .filter((finding) => !own.some(({ message }) => message.includes(filename) && message.includes(finding.message)))
      .map(({ code, message }) => ({ code, message: `${filename}: ${message}` })),
  );
  return [...own, ...found];
}

/** The run's own warnings, and then those of its jobs. One that many cells share is given once. */
export function runWarnings({ warnings, jobs }: RunSummary): string[] {
  const said = jobs.flatMap((job) =>
    jobWarnings(job).map(({ code, message }) => ({ job, text: `${message} [${code}]` })),
  );
  const ofJobs = [...groupBy(said, ({ text }) => text)].map(([text, group]) => {
    const ids = group.map(({ job }) => job.id);
    return `${firstOf(ids, MOST_JOBS_NAMED)}: ${text}`;
  });
  return [...warnings, ...ofJobs];
}

/** Every warning that a person is shown. */
export function warningsOf(summary: RunSummary): string[] {
  return [...(summary.cpuOnly ? [WITHOUT_GPU] : []), ...runWarnings(summary)];
}
