import { quote } from '../../base/quote';
import type { Value } from '../../base/values';
import { str } from '../python/text';
import { kindOf } from '../wording';
import type { Field } from './document';
import { toFloat, toFloatThenInt, toInt, warnIfOdd } from './numbers';
import type { Report } from './report';

export interface GeneralParameters {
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

export const GENERAL_KEYS = ['LocalPath', ...NUMBERS.map(({ key }) => key)] as const;
type Fields = Partial<Record<(typeof GENERAL_KEYS)[number], Field>>;

export function readGeneral(fields: Fields, report: Report): GeneralParameters {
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
