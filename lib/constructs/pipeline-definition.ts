import { dirname, resolve } from 'node:path';
import type { Pipeline } from '../config/pipeline';
import type { PipelineSpec } from '../config/spec';
import { type CheckedPipeline, checkPipelineFile, checkSpec } from '../config/validate';

/** Options of `PipelineDefinition.fromSpec`. */
export interface FromSpecOptions {
  /**
   * The folder that each `path` source is relative to.
   *
   * @default - the current folder
   */
  readonly baseDirectory?: string;
}

/**
 * What a `WheelPipeline` builds and tests.
 *
 * It is checked when it is made, and one error lists every mistake. One definition can serve several pipelines.
 */
export class PipelineDefinition {
  /** Reads a pipeline file, YAML or JSON: the same file that `gpu-wheels run` takes. */
  static fromFile(path: string): PipelineDefinition {
    return new PipelineDefinition(checkPipelineFile(path), dirname(resolve(path)));
  }

  /** Takes the shape of the file, written in code. Its strings may hold tokens, such as the name of a bucket. */
  static fromSpec(spec: PipelineSpec, options: FromSpecOptions = {}): PipelineDefinition {
    return new PipelineDefinition(checkSpec(spec), resolve(options.baseDirectory ?? '.'));
  }

  /** The `name` of the pipeline. */
  readonly name: string;

  /** @internal */
  readonly _pipeline: Pipeline;

  /** @internal */
  readonly _folder: string;

  /** @internal */
  readonly _warnings: readonly string[];

  private constructor({ pipeline, warnings }: CheckedPipeline, folder: string) {
    this.name = pipeline.name;
    this._pipeline = pipeline;
    this._folder = folder;
    this._warnings = warnings;
  }
}
