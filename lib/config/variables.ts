// Compiles expressions to pipeline variables, so that a value means here just what it means to `resolve-variables`.
import { CodedError, InputError } from '../base/errors';
import { sha256 } from '../base/hash';
import type { Value, ValueMap } from '../base/values';
import { resolveVariables } from '../sagemaker';
import type { Expression } from './expressions';
import type { RunValues } from './pipeline';
import type { JobTemplate } from './template';

export type RunExpression = Exclude<Expression, { kind: 'literal' }>;

/** The resolver finds a job's `$RESULT_FILE` as a stored result, in a folder of this made-up bucket. */
const RESULTS = 's3://results';

const mapOf = (members: Record<string, Value>): ValueMap => new Map(Object.entries(members));

export async function resolveExpression(
  expression: RunExpression,
  template: JobTemplate,
  run: RunValues,
): Promise<Value> {
  const job = expression.kind === 'Steps' ? template.results.get(expression.name) : undefined;
  const payload = job === undefined ? undefined : await run.readResult(job);
  if (job !== undefined && payload === undefined) {
    throw new InputError(`${expression.written}: ${job} wrote nothing to $RESULT_FILE.`, 'bad-expression');
  }
  const event = mapOf({
    context: mapOf({ propertyReferences: referencesOf(run) }),
    kwargs: mapOf({ [expression.name]: variableOf(expression, template) }),
  });
  try {
    const { kwargs } = await resolveVariables(event, async (_bucket, key) =>
      payload && key.endsWith('metadata.json') ? metadataOf(payload) : payload,
    );
    return kwargs.get(expression.name) ?? null;
  } catch (error) {
    if (!(error instanceof CodedError)) throw error;
    const problem = error.message
      .replace(/^kwargs\S*: /, '')
      .replace(/s3:\/\/results\/job\/?(payload\.json)?/g, `the result of ${job}`);
    throw new InputError(`${expression.written}: ${problem}`, 'bad-expression');
  }
}

function variableOf(expression: RunExpression, { parameters }: JobTemplate): Value {
  const { kind, name } = expression;
  if (expression.kind === 'Steps') {
    return mapOf({ $result: mapOf({ uri: [RESULTS, 'job'], path: [...expression.path] }) });
  }
  if (kind === 'Parameters') return mapOf({ $parameter: name, type: parameters.get(name)?.type ?? 'string' });
  return mapOf(kind === 'Execution' ? { $execution: name } : { $property: `Sources.${name}.Commit` });
}

function referencesOf({ parameters, execution, commits }: RunValues): ValueMap {
  return new Map([
    ...Object.entries(parameters).map(([name, text]) => [`Parameters.${name}`, text] as const),
    ...Object.entries(execution).map(([name, text]) => [`Execution.${name}`, text] as const),
    ...Object.entries(commits).map(([name, commit]) => [`Sources.${name}.Commit`, commit] as const),
  ]);
}

function metadataOf(payload: Buffer): Buffer {
  return Buffer.from(
    JSON.stringify({ sha256_hash: sha256(payload), version: '2023-04-24', serialization_module: 'json' }),
  );
}
