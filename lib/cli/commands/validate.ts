import { basename } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { formatDiagnostic, InputError, messageOf, type Validation } from '../../base/errors';
import { parseJson, writeJson } from '../../base/json';
import { count } from '../../base/text';
import type { Value } from '../../base/values';
import { CONFIG_KINDS, type ConfigKind, recogniseKind, validateConfig } from '../../config/kinds';
import { readConfigFile } from '../../config/validate';
import { DEFAULT_FILE } from '../options';
import { EXIT, note, print } from '../output';

interface Flags {
  readonly kind?: ConfigKind;
  readonly context?: Value;
  readonly json?: boolean;
}

const NOUNS = { pipeline: 'pipeline', profiler: 'profiler configuration', training: 'training configuration' };

export function registerValidate(program: Command): void {
  program
    .command('validate')
    .description('report every mistake in a pipeline, profiler or training file')
    .argument('[file]', 'the file to check', DEFAULT_FILE)
    .addOption(new Option('--kind <kind>', 'what the file is, if its keys do not show it').choices(CONFIG_KINDS))
    .option(
      '--context <json>',
      'JSON that describes the machine which will read a profiler or training file',
      parseContext,
    )
    .option('--json', 'print {valid, diagnostics, effective}')
    .action((file: string, flags: Flags) => {
      const { kind, validation } = validateFile(file, flags);
      const { valid, diagnostics, effective } = validation;
      process.exitCode = valid ? EXIT.passed : EXIT.badInput;
      for (const diagnostic of diagnostics) note(formatDiagnostic(file, diagnostic));
      if (!flags.json) print(verdict(file, kind, validation));
      else print(`{"valid":${valid},"diagnostics":${JSON.stringify(diagnostics)},"effective":${writeJson(effective)}}`);
    });
}

function validateFile(file: string, flags: Flags): { kind: ConfigKind; validation: Validation<Value> } {
  const named = flags.kind ?? (basename(file) === 'profilerconfig.json' ? 'profiler' : undefined);
  try {
    const text = readConfigFile(file);
    const kind = named ?? recogniseKind(text);
    return { kind, validation: validateConfig(kind, text, flags.context) };
  } catch (error) {
    if (!(error instanceof InputError && flags.json)) throw error;
    // With `--json`, a file that cannot be read is reported in the same form as any other mistake.
    const diagnostics = [{ severity: 'error', code: 'unreadable', path: '$', message: error.message }] as const;
    return { kind: named ?? 'pipeline', validation: { valid: false, diagnostics, effective: null } };
  }
}

function verdict(file: string, kind: ConfigKind, { valid, diagnostics, effective }: Validation<Value>): string {
  const jobs = effective instanceof Map ? effective.get('jobs') : undefined;
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  const counts = Object.entries({
    job: Array.isArray(jobs) ? jobs.length : 0,
    error: errors,
    warning: diagnostics.length - errors,
  }).flatMap(([noun, amount]) => (amount > 0 ? count(amount, noun) : []));
  return `${file} is ${valid ? 'a' : 'not a'} valid ${NOUNS[kind]}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}.`;
}

function parseContext(text: string): Value {
  try {
    return parseJson(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON: ${messageOf(error)}.`);
  }
}
