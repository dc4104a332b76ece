import {
  resolveSettings,
  restoreTemplate,
  StoredCell,
  StoredSettings,
  storedCell,
  storedSettings,
} from '../../lib/config/expressions/settings';
import { bindParameters } from '../../lib/config/parameters';
import type { Pipeline, RunValues } from '../../lib/config/pipeline';
import { parsePipeline, validatePipeline } from '../../lib/config/validate';

export const read = (text: string) => parsePipeline(text, 'pipeline.yaml');

/** A pipeline whose one test, `t`, has these keys in flow style beside its command. */
export const withTest = (keys: string, rest = '') => `tests:\n  t: { command: x, ${keys} }\n${rest}`;

export const findings = (text: string, severity: 'error' | 'warning') =>
  validatePipeline(text).diagnostics.filter((diagnostic) => diagnostic.severity === severity);

/** Each error as `path: message`. */
export const errors = (text: string) => findings(text, 'error').map(({ path, message }) => `${path}: ${message}`);
export const warnings = (text: string) => findings(text, 'warning').map(({ path, message }) => `${path}: ${message}`);

export const ids = (text: string) => read(text).jobs.map(({ id }) => id);

export interface Run {
  parameters?: Record<string, string>;
  results?: Record<string, string>;
}

export function runValues(pipeline: Pipeline, { parameters = {}, results = {} }: Run = {}): RunValues {
  return {
    parameters: bindParameters(pipeline, 'nightly', parameters),
    execution: {
      PipelineExecutionId: 'run-1',
      PipelineName: pipeline.name,
      StartDateTime: '2026-01-02T03:04:05.000Z',
      Date: '2026-01-02',
      Channel: 'nightly',
    },
    commits: Object.fromEntries([...pipeline.sources.keys()].map((name) => [name, `commit-of-${name}`])),
    readResult: async (id) => (results[id] === undefined ? undefined : Buffer.from(results[id])),
  };
}

/** The settings of the last job, by way of the JSON in which a run's graph holds them. */
export function settingsOf(given: string | Pipeline, run?: Run) {
  const pipeline = typeof given === 'string' ? read(given) : given;
  const job = pipeline.jobs.at(-1)!;
  const [settings, cell] = JSON.parse(JSON.stringify([storedSettings(job.template), storedCell(job.template)]));
  const template = restoreTemplate(StoredSettings.parse(settings), StoredCell.parse(cell));
  return resolveSettings({ ...job, template }, runValues(pipeline, run));
}
