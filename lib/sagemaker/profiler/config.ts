import { JsonError, parseJson } from '../../base/json';
import type { Value } from '../../base/values';
import { isTruthy } from '../python/text';
import { kindOf } from '../wording';
import type { Field } from './document';
import { GENERAL_KEYS, type GeneralParameters, readGeneral } from './general';
import { Rejection, type Report } from './report';
import { readSection, SECTIONS, type Section, type SectionName } from './section';

export type ProfilerConfig =
  | { readonly status: 'CONFIG_NOT_FOUND' | 'INVALID_CONFIG' | 'PROFILER_DISABLED' }
  | {
      readonly status: 'PROFILER_ENABLED';
      readonly general: GeneralParameters;
      readonly sections: Readonly<Record<SectionName, Section>>;
    };

/** smdebug reads the first two; the SageMaker service reads the others. */
const TOP_KEYS = ['ProfilingParameters', 'DisableProfiler', 'S3OutputPath', 'ProfilingIntervalInMilliseconds'] as const;
const PARAMETER_KEYS = [...GENERAL_KEYS, ...Object.values(SECTIONS).map(({ key }) => key)];
const IGNORED_PARAMETERS = new Map([
  ['horovodprofilingconfig', { code: 'P3', message: 'The SageMaker SDK writes this section, but smdebug ignores it.' }],
  ['disableprofiler', { code: 'P3', message: 'smdebug ignores DisableProfiler here. Move it to the top level.' }],
]);
const MODEL_PARALLEL_KEYS = ['partitions', 'pipeline_parallel_degree'];

/** What smdebug makes of a parsed file. Throws a `Rejection` where it would crash. */
export function readConfig(root: Field, isModelParallel: boolean, report: Report): ProfilerConfig {
  if (!(root.value instanceof Map)) {
    const message = `The file must hold a JSON object, but holds ${kindOf(root.value)}.`;
    throw new Rejection(root.value === null ? 'P16' : 'JSON', root, message);
  }
  const { DisableProfiler: disable, ProfilingParameters: parameters } = root.members(TOP_KEYS, report);
  if (disable && isDisabledBy(disable, report)) return { status: 'PROFILER_DISABLED' };
  if (!parameters || parameters.value === null) return { status: 'PROFILER_DISABLED' };
  if (!(parameters.value instanceof Map)) {
    const message = `smdebug would crash on this value: it must be an object, but is ${kindOf(parameters.value)}.`;
    throw new Rejection('P13', parameters, message);
  }
  if (parameters.value.size === 0) return { status: 'PROFILER_DISABLED' };

  const fields = parameters.members(PARAMETER_KEYS, report, IGNORED_PARAMETERS);
  const general = readGeneral(fields, report);
  const read = (name: SectionName): Section => readSection(SECTIONS[name], fields[SECTIONS[name].key], report);
  const sections = {
    detailed: read('detailed'),
    dataloader: read('dataloader'),
    python: read('python'),
    smdataparallel: read('smdataparallel'),
  };
  if (isModelParallel && sections.detailed.enabled && fields.DetailedProfilingConfig) {
    report.warn('P12', fields.DetailedProfilingConfig, 'smdebug turns detailed profiling off in a model-parallel job.');
    sections.detailed = { ...sections.detailed, enabled: false };
  }
  return { status: 'PROFILER_ENABLED', general, sections };
}

/** Whether `SM_HPS` describes a job that uses SageMaker's model-parallel library. */
export function usesModelParallel(smHps: string | undefined): boolean {
  const hyperparameters = smHps === undefined ? null : parseOrNull(smHps);
  const parameters = hyperparameters instanceof Map ? hyperparameters.get('mp_parameters') : undefined;
  return MODEL_PARALLEL_KEYS.some((key) => {
    if (parameters instanceof Map) return parameters.has(key);
    return (typeof parameters === 'string' || Array.isArray(parameters)) && parameters.includes(key);
  });
}

function isDisabledBy(field: Field, report: Report): boolean {
  const disabled = isTruthy(field.value);
  if (typeof field.value !== 'boolean') {
    report.warn(
      'P5',
      field,
      `This is ${kindOf(field.value)}, which counts as ${disabled}. Write true or false, unquoted.`,
    );
  }
  return disabled;
}

function parseOrNull(text: string): Value {
  try {
    return parseJson(text);
  } catch (error) {
    if (error instanceof JsonError) return null;
    throw error;
  }
}
