import type { Diagnostic, Validation } from '../../base/errors';
import { JsonError, parseJson } from '../../base/json';
import { quote } from '../../base/text';
import { fromPlain, memberPath, type Value } from '../../base/values';
import { str } from '../python/values';
import { Context, checkSize, refusal } from '../validation';
import { trainingEnvironment } from './environment';
import { DISTRIBUTION_SWITCHES, HYPERPARAMETERS_PATH, readHyperparameters } from './hyperparameters';

/**
 * The variables and arguments that a training job would get, as `{env, args}`, or null if it is refused. `text` is
 * `{hyperparameters, resourceConfig, inputDataConfig}`, and `context` is `{baseDir, numCpus, numGpus, numNeurons,
 * env}`.
 */
export function validateTraining(text: string, context?: unknown): Validation<Value> {
  try {
    checkSize(text);
    const machine = new Context(context);
    const job = parseJson(text.replace(/^\ufeff/, ''));
    const environment = trainingEnvironment(job, {
      baseDir: machine.string('baseDir'),
      numCpus: machine.count('numCpus') ?? 1,
      numGpus: machine.count('numGpus') ?? 0,
      numNeurons: machine.count('numNeurons') ?? 0,
      env: machine.env(),
    });
    return { valid: true, diagnostics: [...surprises(job)], effective: fromPlain(environment) };
  } catch (error) {
    if (!(error instanceof JsonError)) return refusal(error, null);
    const [code, message] = [
      error.code === 'too-deep' ? 'LIMIT' : 'JSON',
      `The file cannot be read: ${error.message}.`,
    ];
    return {
      valid: false,
      diagnostics: [{ severity: 'error', code, path: '$', message, line: error.line }],
      effective: null,
    };
  }
}

/** Warns where SageMaker's behaviour, which we copy, may surprise the author of the job. */
function* surprises(job: Value): Generator<Diagnostic> {
  const stored = job instanceof Map ? job.get('hyperparameters') : undefined;
  if (!(stored instanceof Map)) return;
  const { user, framework } = readHyperparameters(stored);
  const warning = (code: string, key: string, message: string): Diagnostic => {
    return { severity: 'warning', code, path: memberPath(HYPERPARAMETERS_PATH, key), message };
  };
  for (const [key, value] of user) {
    const text = stored.get(key);
    if (typeof text === 'string' && typeof value === 'number' && text !== str(value)) {
      yield warning(
        'T6',
        key,
        `The script gets ${str(value)}. To pass ${quote(text)} unchanged, put quotes inside the string.`,
      );
    }
    if (/\W/.test(key)) {
      yield warning(
        'T8',
        key,
        `A shell cannot read ${quote(`SM_HP_${key.toUpperCase()}`)} as a variable, because of the characters in its name. Read the command-line argument or SM_HPS instead.`,
      );
    }
  }
  for (const key of DISTRIBUTION_SWITCHES) {
    const value = framework.get(key);
    if (typeof value === 'string' && /^(?:false|no|off|0)$/i.test(value)) {
      yield warning(
        'T18',
        key,
        `${quote(value)} is a string, which counts as true and turns distributed training on. Write false, without quotes.`,
      );
    }
  }
}
