import type { DataloaderProfiling, ProfilerSpec, ProfilerWindow, PythonProfiling } from '../profiler-spec';
import { unicodeEscape } from '../python/values';
import { DEFAULT_LOCAL_PATH } from './config';
import { SECTIONS, type SectionName } from './section';

/** smdebug has no default window, so these are the SageMaker SDK's. */
const DEFAULT_WINDOWS: Record<SectionName, ProfilerWindow> = {
  detailed: { startStep: 5 },
  dataloader: { startStep: 7 },
  python: { startStep: 9, numSteps: 3 },
  smdataparallel: { startStep: 15 },
};

/** The text of a `profilerconfig.json` that means `spec` even after smdebug has lower-cased it. */
export function renderProfilerConfig(spec: ProfilerSpec): string {
  if (spec.enabled === false) return '{"DisableProfiler":true}';
  const section = (name: SectionName): [string, string | undefined] => [
    SECTIONS[name].key,
    sectionText(name, spec[name]),
  ];
  const others = Object.entries({
    RotateMaxFileSizeInBytes: spec.maxFileSizeBytes?.toString(),
    RotateFileCloseIntervalInSeconds: spec.closeIntervalSeconds?.toString(),
    FileOpenFailThreshold: spec.fileOpenFailThreshold?.toString(),
    ...Object.fromEntries([section('detailed'), section('dataloader'), section('python'), section('smdataparallel')]),
  }).flatMap(([key, text]) => (text === undefined ? [] : [`"${key}":${JSON.stringify(text)}`]));
  const localPath = `"LocalPath":${caseProof(spec.localPath ?? DEFAULT_LOCAL_PATH)}`;
  return `{"ProfilingParameters":{${[localPath, ...others].join(',')}}}`;
}

/** A dict as the SageMaker SDK writes it, with a comma after every member. */
function sectionText(name: SectionName, given?: DataloaderProfiling & PythonProfiling): string | undefined {
  if (!given) return undefined;
  const hasWindow = [given.startStep, given.numSteps, given.startTime, given.durationSeconds].some(
    (n) => n !== undefined,
  );
  const window = hasWindow ? given : DEFAULT_WINDOWS[name];
  const members = Object.entries({
    StartStep: window.startStep,
    // Without a count, smdebug takes step 0 for "no window".
    NumSteps: window.numSteps ?? (window.startStep === undefined ? undefined : 1),
    StartTimeInSecSinceEpoch: window.startTime,
    DurationInSeconds: window.durationSeconds,
    MetricsRegex: given.metricsRegex === undefined ? undefined : caseProof(foldPattern(given.metricsRegex)),
    ProfilerName: JSON.stringify(given.profilerName),
    cProfileTimer: JSON.stringify(given.cprofileTimer),
  });
  return `{${members.map(([key, text]) => (text === undefined ? '' : `"${key}": ${text}, `)).join('')}}`;
}

/** Metric names are lower-cased before they are matched, so letters must be too, but not the syntax: `\D`, `(?P<`. */
function foldPattern(pattern: string): string {
  return pattern.replace(/(\\.|\(\?P)|[^\\(]+/gs, (text, syntax?: string) => syntax ?? text.toLowerCase());
}

/** A string that JSON and Python both read, with an escape for whatever lower-casing would change. */
function caseProof(text: string): string {
  return JSON.stringify(text).replace(/\p{Changes_When_Lowercased}/gu, (letter) =>
    letter.split('').map(unicodeEscape).join(''),
  );
}
