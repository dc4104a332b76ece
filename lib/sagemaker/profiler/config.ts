import { JsonError, parseJson } from '../../base/json';
import { quote } from '../../base/text';
import { kindOf, type Value } from '../../base/values';
import { isTruthy, str } from '../python/values';
import { type Field, Rejection, type Report } from './document';
import {
  readSection,
  SECTIONS,
  type Section,
  type SectionName,
  toFloat,
  toFloatThenInt,
  toInt,
  warnIfOdd,
} from './section';

interface GeneralParameters {
  readonly localPath: Value;
  readonly maxFileSizeBytes: bigint | number;
  readonly closeIntervalSeconds: bigint | number;
  readonly fileOpenFail: bigint | number;
}

export const DEFAULT_LOCAL_PATH = '/opt/ml/output/profiler';

const DEFAULTS: GeneralParameters = {
  localPath: DEFAULT_LOCAL_PATH,
  maxFileSizeBytes: 10_485_760n,
  closeIntervalSeconds: 60,
  fileOpenFail: 50n,
};

/** In the order in which smdebug converts them. */
const NUMBERS = [
  { key: 'RotateMaxFileSizeInBytes', name: 'maxFileSizeBytes', convert: toFloatThenInt, wanted: 'a number' },
  { key: 'RotateFileCloseIntervalInSeconds', name: 'closeIntervalSeconds', convert: toFloat, wanted: 'a number' },
  { key: 'FileOpenFailThreshold', name: 'fileOpenFail', convert: toInt, wanted: 'a whole number' },
] as const;

const GENERAL_KEYS = ['LocalPath', ...NUMBERS.map(({ key }) => key)] as const;
type Fields = Partial<Record<(typeof GENERAL_KEYS)[number], Field>>;

function readGeneral(fields: Fields, report: Report): GeneralParameters {
  const general = { ...DEFAULTS };
  for (const { key, name, convert, wanted } of NUMBERS) {
    const field = fields[key];
    if (!field) continue;
    const number = convert(field);
    if (number === undefined) return resetAll(fields, field, wanted, report);
    general[name] = number;
  }
  for (const { key, name } of NUMBERS) {
    const field = fields[key];
    if (field) warnIfOdd(field, general[name], report);
    if (field && Number(general[name]) === 0) report.warn('P7', field, 'This is 0; it should be positive.');
  }
  return fields.LocalPath ? { ...general, localPath: readLocalPath(fields.LocalPath, report) } : general;
}

function resetAll(fields: Fields, bad: Field, wanted: string, report: Report): GeneralParameters {
  report.flags.add('DEFAULT_VALUES');
  report.error(
    'P6',
    bad,
    `${quote(str(bad.written))} is not ${wanted}, so smdebug uses its defaults for all four general parameters.`,
  );
  for (const field of GENERAL_KEYS.map((key) => fields[key])) {
    if (field && field !== bad)
      report.warn('P6', field, `This value is dropped, because ${bad.path} is not ${wanted}.`);
  }
  // smdebug skips the conversion here, so the interval stays an int.
  return { ...DEFAULTS, closeIntervalSeconds: 60n };
}

function readLocalPath(field: Field, report: Report): Value {
  const { value, written } = field;
  if (typeof value !== 'string') report.warn('P7', field, `A path should be a string, but this is ${kindOf(value)}.`);
  else if (value !== written) {
    report.warn(
      'P1',
      field,
      `smdebug lower-cases this to ${quote(value)}. To keep a capital letter, write it as a JSON escape, such as \\u0041 for A.`,
    );
  }
  return value;
}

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
