// What the terminal, the page, the Markdown summary and the notice all say, so that they agree.

import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { objectLink } from '../base/aws-names';
import { groupBy, sum } from '../base/collections';
import { count, duration, firstOf } from '../base/text';
import type { JobWarning } from '../records/codes';
import type { JobResult } from '../records/result';
import type { JobSummary, RunSummary } from '../records/summary';
import { isKey, parseS3Location } from '../store/store';

export const VERDICTS: Record<RunSummary['status'], string> = {
  running: 'is running',
  passed: 'passed',
  failed: 'failed',
  stopped: 'was stopped',
  'timed-out': 'timed out',
};

const STATUSES = ['failed', 'running', 'waiting', 'passed', 'cached', 'skipped'] as const;

/** `1 failed, 4 passed`, in the order of `kinds`, and without those of which there are none. */
export function amounts<Kind extends string>(kinds: readonly Kind[], amountOf: (kind: Kind) => number): string {
  return kinds.flatMap((kind) => (amountOf(kind) > 0 ? `${amountOf(kind)} ${kind}` : [])).join(', ');
}

export function tally(jobs: readonly JobSummary[]): string {
  return amounts(STATUSES, (status) => jobs.filter((job) => job.status === status).length) || 'no jobs';
}

/** Those that decided the verdict come before the optional ones. */
export function failedJobs(summary: RunSummary): JobSummary[] {
  return summary.jobs.filter((job) => job.status === 'failed').sort((a, b) => Number(a.optional) - Number(b.optional));
}

export function statusOf(job: JobSummary): string {
  if (job.flaky) return 'flaky';
  return job.status === 'failed' && job.optional ? 'failed (optional)' : job.status;
}

export function reasonOf(job: JobSummary): string {
  return job.reason ?? job.failure?.message ?? '';
}

export function testCounts(job: JobSummary): string {
  const tests = job.result?.tests;
  return tests ? amounts(['failed', 'passed', 'skipped'], (outcome) => tests[outcome]) || 'none' : '';
}

export function elapsedSeconds({ startedAt, endedAt }: RunSummary): number | undefined {
  return endedAt === undefined ? undefined : Math.max(0, Date.parse(endedAt) - Date.parse(startedAt)) / 1000;
}

export function utcTime(iso: string): string {
  return `${iso.slice(0, 10)} ${iso.slice(11, 16)} UTC`;
}

/** What became of the wheels of a run that has a release. */
export function releaseLine({ channel, nothingNew, oldestPassAt, startedAt }: RunSummary): string {
  if (!nothingNew) return `Published to ${channel}`;
  const age = oldestPassAt && (Date.parse(startedAt) - Date.parse(oldestPassAt)) / 1000;
  const passes =
    age && age > 0 ? ` The oldest cached pass is from ${utcTime(oldestPassAt)}, ${roughly(age)} before this run.` : '';
  return `Nothing is new.${passes} These wheels were already in ${channel}`;
}

function roughly(seconds: number): string {
  const days = Math.floor(seconds / 86_400);
  return days > 0 ? count(days, 'day') : duration(seconds);
}

export function dollars({ usage }: RunSummary): string {
  return `$${usage.dollars.toFixed(2)}`;
}

/** What the cost leaves out, if anything. */
export function unpriced({ usage }: RunSummary): string {
  return usage.unpriced.length > 0 ? `plus ${usage.unpriced.join(', ')}, for which we know no price` : '';
}

export function costLabel({ host }: RunSummary): string {
  return host === 'aws' ? 'Estimated cost' : 'Would cost on AWS';
}

export function usageLine(summary: RunSummary): string {
  const { gpuMinutes, savedGpuMinutes } = summary.usage;
  const cost = [dollars(summary), unpriced(summary)].filter(Boolean).join(' ');
  return `GPU minutes: ${gpuMinutes} used, ${savedGpuMinutes} saved by the cache. ${costLabel(summary)}: ${cost}.`;
}

/** What the attempts of this run compiled, and what the compiler cache spared them. Empty if they compiled nothing. */
export function compilerUseOf(jobs: readonly JobSummary[]): string {
  const uses = jobs.flatMap(({ attempts }) => attempts.flatMap(({ result }) => result?.compilerUse ?? []));
  const parts = (['kernels', 'objects'] as const).flatMap((what) => {
    const [compiled, reused] = [sum(uses, (use) => use[what].compiled), sum(uses, (use) => use[what].reused)];
    return compiled + reused > 0 ? `${count(compiled, what.slice(0, -1))} compiled and ${reused} reused` : [];
  });
  const minutes = sum(uses, ({ savedSeconds }) => savedSeconds) / 60;
  return parts.length > 0 ? `${parts.join(', ')}, ${minutes.toFixed(minutes < 10 ? 1 : 0)} minutes saved` : '';
}

export function compilerLines({ jobs }: RunSummary): string[] {
  const use = compilerUseOf(jobs);
  return use ? [`Compiler cache: ${use}.`] : [];
}

/** `at most 1,204 MiB of memory and 87% utilisation` */
export function gpuUseOf({ result }: JobSummary): string {
  if (!result?.gpuUse) return '';
  const { used, peakMemoryMiB, peakUtilisation } = result.gpuUse;
  if (!used) return 'never used';
  const peaks = [
    peakMemoryMiB !== undefined && `${Math.round(peakMemoryMiB).toLocaleString('en')} MiB of memory`,
    peakUtilisation !== undefined && `${Math.round(peakUtilisation)}% utilisation`,
  ].filter(Boolean);
  return peaks.length > 0 ? `at most ${peaks.join(' and ')}` : 'used';
}

/** The address of a job's build, if it is safe to link to: a job wrote the record that holds it. */
export function buildUrl(job: JobSummary): string | undefined {
  const url = job.result?.build?.url;
  return url !== undefined && /^https:\/\/[^\s<>]+$/.test(url) ? url : undefined;
}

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

/** Gives the address of a key of the work store. */
export type StoreLinks = (key: string) => string;

const encoded = (key: string): string => key.split('/').map(encodeURIComponent).join('/');

/** For the report that lies in its run's folder. These links keep working if the whole store is moved. */
export const fromRunFolder: StoreLinks = (key) => `../../${encoded(key)}`;

/** Links that work from anywhere. A bucket is private, so they lead to the AWS console, which asks for a login. */
export function linksInto(location: string, region = ''): StoreLinks {
  const s3 = parseS3Location(location);
  return (key) => (s3 ? objectLink(region, s3.bucket, s3.prefix + key) : pathToFileURL(join(location, key)).href);
}

/** The address of an attempt's log, if it stored one. A job wrote the record, so the key is checked. */
export function logUrl(result: JobResult | undefined, links: StoreLinks | undefined): string | undefined {
  return result?.log && isKey(result.log) ? links?.(result.log) : undefined;
}
