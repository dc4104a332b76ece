import { InputError } from '../base/errors';
import { floatText } from '../base/values';

/**
 * Writes the `${{ }}` expressions of a description that is given in code. Each is an ordinary string, so it can be
 * joined to other text.
 */
export class Expr {
  /** The id of the run. */
  static readonly RUN_ID: string = '${{ Execution.PipelineExecutionId }}';
  /** The name of the pipeline. */
  static readonly PIPELINE_NAME: string = '${{ Execution.PipelineName }}';
  /** When the run started, in ISO 8601. */
  static readonly START_DATE_TIME: string = '${{ Execution.StartDateTime }}';
  /** The day that the run started, as `YYYY-MM-DD` in UTC. */
  static readonly DATE: string = '${{ Execution.Date }}';
  /** The channel that the run is for. */
  static readonly CHANNEL: string = '${{ Execution.Channel }}';

  /** A float, even when it is whole. A plain `4` in code is an int. */
  static float(value: number): string {
    if (!Number.isFinite(value)) throw new InputError(`Expr.float takes a finite number, but was given ${value}.`);
    return `\${{ ${floatText(value)} }}`;
  }

  /** Text that is passed on unchanged, even where it holds `${{`. */
  static literal(text: string): string {
    return `\${{ ${quoted(text)} }}`;
  }

  /** The run's value of a parameter. */
  static parameter(name: string): string {
    return reference('Parameters', [name]);
  }

  /** The cell's value of a matrix key. */
  static matrix(key: string): string {
    return reference('matrix', [key]);
  }

  /** The commit that the run pinned a source to. */
  static commit(source: string): string {
    return reference('Sources', [source, 'Commit']);
  }

  /**
   * The JSON that a needed job wrote to `$RESULT_FILE`, or a part of it.
   *
   * @param job the name of the job
   * @param path keys (strings) and list indexes (whole numbers; -1 is the last)
   */
  static result(job: string, ...path: unknown[]): string {
    return reference('Steps', [job, 'Result', ...path]);
  }

  private constructor() {}
}

function reference(root: string, parts: unknown[]): string {
  return `\${{ ${root}${parts.map(partText).join('')} }}`;
}

function partText(part: unknown): string {
  if (typeof part === 'string') return /^[\w-]+$/.test(part) ? `.${part}` : `[${quoted(part)}]`;
  if (Number.isSafeInteger(part)) return `[${part}]`;
  throw new InputError(
    `Each part of the path in Expr.result must be a string or a whole number, but ${String(part)} was given.`,
  );
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
