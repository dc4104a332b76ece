import { basename } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { formatDiagnostic, hasErrors, InputError, messageOf, type Validation } from '../../base/errors';
import { parseJson, writeJson } from '../../base/json';
import { count } from '../../base/text';
import type { Value } from '../../base/values';
import { CONFIG_KINDS, type ConfigKind, recogniseKind, validateConfig } from '../../config/kinds';
import { readConfigFile } from '../../config/validate';
import type { AwsHost } from '../hosts/aws-host';
import { type AwsFlags, addAwsOptions, openStack } from '../hosts/open';
import { DEFAULT_FILE } from '../options';
import { EXIT, note, print } from '../output';

interface Flags extends AwsFlags {
  readonly kind?: ConfigKind;
  readonly context?: Value;
  readonly json?: boolean;
}

const NOUNS = { pipeline: 'pipeline', profiler: 'profiler configuration', training: 'training configuration' };

export function registerValidate(program: Command): void {
  const command = program
    .command('validate')
    .description(
      "report every mistake in a pipeline, profiler or training file; with --stack, also what is past that stack's limits",
    )
    .argument('[file]', 'the file to check', DEFAULT_FILE)
    .addOption(new Option('--kind <kind>', 'what the file is, if its keys do not show it').choices(CONFIG_KINDS))
    .option(
      '--context <json>',
      'JSON that describes the machine which will read a profiler or training file',
      parseContext,
    )
    .option('--json', 'print {valid, diagnostics, effective}');
  addAwsOptions(command).action(async (file: string, flags: Flags) => {
    const { kind, validation } = await validateFile(file, flags, await openStack(flags));
    const { valid, diagnostics, effective } = validation;
    process.exitCode = valid ? EXIT.passed : EXIT.badInput;
    for (const diagnostic of diagnostics) note(formatDiagnostic(file, diagnostic));
    if (!flags.json) print(verdict(file, kind, validation, flags.stack));
    else print(`{"valid":${valid},"diagnostics":${JSON.stringify(diagnostics)},"effective":${writeJson(effective)}}`);
  });
}

async function validateFile(
  file: string,
  flags: Flags,
  stack: AwsHost | undefined,
): Promise<{ kind: ConfigKind; validation: Validation<Value> }> {
  const named = flags.kind ?? (basename(file) === 'profilerconfig.json' ? 'profiler' : undefined);
  try {
    const text = readConfigFile(file);
    const kind = named ?? recogniseKind(text);
    const validation = validateConfig(kind, text, flags.context);
    if (stack && kind !== 'pipeline') throw new InputError(`${file} is a ${NOUNS[kind]}. Leave --stack out.`);
    return { kind, validation: stack && validation.valid ? await onStack(stack, text, validation) : validation };
  } catch (error) {
    if (!(error instanceof InputError && flags.json)) throw error;
    // With `--json`, a file that cannot be read is reported in the same form as any other mistake.
    const diagnostics = [{ severity: 'error', code: 'unreadable', path: '$', message: error.message }] as const;
    return { kind: named ?? 'pipeline', validation: { valid: false, diagnostics, effective: null } };
  }
}

/** The stack's word counts, since its release may be another than this command's. */
async function onStack(stack: AwsHost, text: string, { effective }: Validation<Value>): Promise<Validation<Value>> {
  const { diagnostics, runsAnother } = await stack.opinionOn(text);
  const valid = !hasErrors(diagnostics);
  if (runsAnother) {
    const message =
      'The stack runs another description, which was deployed with it. To run this one, run "cdk deploy".';
    diagnostics.push({ severity: 'warning', code: 'not-deployed', path: '$', message });
  }
  return { valid, diagnostics, effective: valid ? effective : null };
}

function verdict(file: string, kind: ConfigKind, validation: Validation<Value>, stack: string | undefined): string {
  const { valid, diagnostics, effective } = validation;
  const what = `${NOUNS[kind]}${stack === undefined ? '' : ` for the stack ${stack}`}`;
  const jobs = effective instanceof Map ? effective.get('jobs') : undefined;
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  const counts = Object.entries({
    job: Array.isArray(jobs) ? jobs.length : 0,
    error: errors,
    warning: diagnostics.length - errors,
  }).flatMap(([noun, amount]) => (amount > 0 ? count(amount, noun) : []));
  return `${file} is ${valid ? 'a' : 'not a'} valid ${what}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}.`;
}

function parseContext(text: string): Value {
  try {
    return parseJson(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON: ${messageOf(error)}.`);
  }
}
