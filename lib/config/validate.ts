import { closeSync, openSync, readSync } from 'node:fs';
import { type Diagnostic, formatDiagnostic } from '../base/diagnostics';
import { codeOf, InputError, messageOf } from '../base/errors';
import { advise } from './advice';
import { readChannels, readPublish } from './channels';
import { Findings, StopChecking } from './findings';
import { readJobs } from './jobs';
import { MAX_DESCRIPTION_BYTES, MAX_VALUES, TOO_MANY_VALUES } from './limits';
import { readParameters } from './parameters';
import type { Pipeline } from './pipeline';
import { readSpec } from './read-spec';
import { readYaml } from './read-yaml';
import { readDescription } from './shape';
import { readRegistries, readSources } from './sources';
import type { PipelineSpec } from './spec';
import { countValues, type Tree } from './tree';
import { writeDescription } from './write';

export interface PipelineValidation {
  /** Absent if any diagnostic is an error. */
  readonly pipeline?: Pipeline;
  readonly diagnostics: readonly Diagnostic[];
}

export interface CheckedPipeline {
  readonly pipeline: Pipeline;
  /** Each is a line to show, with its place. */
  readonly warnings: readonly string[];
}

/** Finds every mistake in a description that is given as YAML or JSON. */
export function validatePipeline(text: string): PipelineValidation {
  return validate((findings) => readYaml(text, findings));
}

/** Finds every mistake in a description that is given in code. */
export function validateSpec(spec: PipelineSpec): PipelineValidation {
  return validate((findings) => readSpec(spec, findings));
}

/** `file` names the text in the error, which lists every diagnostic. */
export function parsePipeline(text: string, file: string): Pipeline {
  return orThrow(validatePipeline(text), file).pipeline;
}

export function checkSpec(spec: PipelineSpec): CheckedPipeline {
  return orThrow(validateSpec(spec), 'PipelineSpec');
}

export function readPipelineFile(path: string): Pipeline {
  return checkPipelineFile(path).pipeline;
}

export function checkPipelineFile(path: string): CheckedPipeline {
  return orThrow(validatePipeline(readConfigFile(path)), path);
}

/** The text of a file. Of one past the size limit, just enough is read for it to be refused. */
export function readConfigFile(path: string): string {
  // Four bytes more, so that the text is past the limit even when its last character is cut off.
  const buffer = Buffer.allocUnsafe(MAX_DESCRIPTION_BYTES + 4);
  let size = 0;
  let file: number | undefined;
  try {
    file = openSync(path, 'r');
    for (let read = -1; read !== 0; size += read) read = readSync(file, buffer, size, buffer.length - size, null);
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(buffer.subarray(0, size), {
      stream: size === buffer.length,
    });
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${READ_PROBLEMS.get(codeOf(error)) ?? messageOf(error)}`);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

const READ_PROBLEMS = new Map<string | undefined, string>([
  ['ENOENT', 'there is no such file.'],
  ['EISDIR', 'it is a folder. Name the file in it, such as pipeline.yaml.'],
  [
    'ERR_ENCODING_INVALID_ENCODED_DATA',
    'it is not UTF-8 text. Save it as UTF-8; the ">" of Windows PowerShell writes UTF-16.',
  ],
]);

function orThrow({ pipeline, diagnostics }: PipelineValidation, file: string): CheckedPipeline {
  const lines = diagnostics.map((diagnostic) => formatDiagnostic(file, diagnostic));
  if (pipeline) return { pipeline, warnings: lines };
  throw new InputError(lines.join('\n'), 'bad-pipeline');
}

function validate(read: (findings: Findings) => Tree): PipelineValidation {
  const findings = new Findings();
  try {
    findings.root = read(findings);
    const pipeline = pipelineOf(findings.root, findings);
    if (!findings.hasErrors) {
      advise(pipeline, findings);
      return { pipeline, diagnostics: findings.diagnostics };
    }
  } catch (error) {
    if (!(error instanceof StopChecking)) throw error;
  }
  return { diagnostics: findings.diagnostics };
}

function pipelineOf(root: Tree, findings: Findings): Pipeline {
  if (countValues(root) > MAX_VALUES) findings.stop([], 'limit', TOO_MANY_VALUES);
  const description = readDescription(root, findings);
  const text = writeDescription(description);
  if (Buffer.byteLength(text) > MAX_DESCRIPTION_BYTES) {
    findings.stop(
      [],
      'limit',
      'As JSON, the description is larger than 1 MB. Move long scripts and data into a source.',
    );
  }
  const parameters = readParameters(description, findings);
  const sources = readSources(description, findings);
  return {
    name: description.name ?? 'pipeline',
    text,
    parameters,
    sources,
    jobs: readJobs(description, { parameters, sources, findings }),
    channels: readChannels(description, parameters, findings),
    publish: readPublish(description, findings),
    registries: readRegistries(description, findings),
    maxGpuMinutes: description.maxGpuMinutes,
  };
}
