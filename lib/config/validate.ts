import { closeSync, openSync, readSync } from 'node:fs';
import { codeOf, type Diagnostic, formatDiagnostic, InputError, messageOf } from '../base/errors';
import { MAX_DEPTH } from '../base/values';
import { readInstanceTypes } from './check/cell';
import { readChannels, readPublish } from './check/channels';
import { readSharedVariables } from './check/job';
import { readRegistries, readSources } from './check/sources';
import { checkWheels } from './check/wheels';
import { readJobs } from './expand/jobs';
import { Findings, StopChecking } from './findings';
import { MAX_DESCRIPTION_BYTES, MAX_VALUES, TOO_DEEP, TOO_LARGE, TOO_MANY_VALUES } from './limits';
import { readParameters } from './parameters';
import type { Pipeline } from './pipeline';
import { readDescription } from './read/description';
import { readYaml } from './read/yaml-tree';
import type { PipelineSpec } from './spec';
import { countValues, type Path, scalarOf, type Tree, writeDescription } from './tree';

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

/** Holds a valid description to further rules. */
type FurtherCheck = (pipeline: Pipeline, findings: Findings) => void;

/** Finds every mistake in a description that is given as YAML or JSON. */
export function validatePipeline(text: string, check?: FurtherCheck): PipelineValidation {
  return validate((findings) => readYaml(text, findings), check);
}

/** Finds every mistake in a description that is given in code. */
export function validateSpec(spec: PipelineSpec): PipelineValidation {
  return validate((findings) => readSpec(spec, findings));
}

/** `file` names the text in the error, which lists every diagnostic. */
export function parsePipeline(text: string, file: string): Pipeline {
  return orThrow(validatePipeline(text), file).pipeline;
}

/** A description that an earlier release accepted. What only today's rules object to is let pass. */
export function parseAccepted(text: string): Pipeline {
  const findings = new Findings();
  findings.root = readYaml(text, findings);
  return pipelineOf(findings.root, findings);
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

function orThrow({ pipeline, diagnostics }: PipelineValidation, file: string): CheckedPipeline {
  const lines = diagnostics.map((diagnostic) => formatDiagnostic(file, diagnostic));
  if (pipeline) return { pipeline, warnings: lines };
  throw new InputError(lines.join('\n'), 'bad-pipeline');
}

function validate(read: (findings: Findings) => Tree, check?: FurtherCheck): PipelineValidation {
  const findings = new Findings();
  try {
    findings.root = read(findings);
    const pipeline = pipelineOf(findings.root, findings);
    if (!findings.hasErrors) check?.(pipeline, findings);
    if (!findings.hasErrors) checkWheels(pipeline, findings);
    if (!findings.hasErrors) return { pipeline, diagnostics: findings.diagnostics };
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
  const instanceTypes = readInstanceTypes(description, findings);
  const env = readSharedVariables(description.env, findings);
  return {
    name: description.name ?? 'pipeline',
    text,
    parameters,
    sources,
    env,
    jobs: readJobs({ ...description, env }, { parameters, sources, instanceTypes, findings }),
    channels: readChannels(description, parameters, findings),
    publish: readPublish(description, findings),
    registries: readRegistries(description, findings),
    instanceTypes,
    maxGpuMinutes: description.maxGpuMinutes,
  };
}

/** The CDK encodes a number that is known only at deployment as a float below this. */
const NUMBER_TOKENS_BELOW = -1.8e289;

/** Reads a description that was written in code, where a whole number is an int. */
function readSpec(spec: unknown, findings: Findings): Tree {
  let size = 0;
  const reject = (path: Path, code: string, message: string): Tree => {
    findings.error(path, code, message);
    findings.markUnusable(path);
    return scalarOf(null);
  };

  function read(value: unknown, path: Path): Tree {
    size += 1 + (typeof value === 'string' ? value.length : 0);
    if (size > MAX_DESCRIPTION_BYTES) findings.stop([], 'limit', TOO_LARGE);
    if (typeof value === 'number') {
      if (Number.isFinite(value) && value < NUMBER_TOKENS_BELOW) {
        return reject(
          path,
          'token',
          'This number is a CDK token, and tokens work only in text. Pass it as a string, or give the number itself.',
        );
      }
      return scalarOf(Number.isSafeInteger(value) ? BigInt(value) : value);
    }
    if (typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint') return scalarOf(value);
    if (value === null || value === undefined) return scalarOf(null);
    if (path.length >= MAX_DEPTH) findings.stop(path.slice(0, 4), 'limit', TOO_DEEP);
    if (Array.isArray(value))
      return { kind: 'list', items: Array.from(value, (item, at) => read(item, [...path, at])) };
    if (!isPlain(value)) {
      return reject(path, 'bad-type', 'Only text, numbers, booleans, lists and plain objects can be given here.');
    }
    const given = Object.entries(value).filter(([, member]) => member !== undefined);
    return { kind: 'mapping', members: new Map(given.map(([key, member]) => [key, read(member, [...path, key])])) };
  }

  return read(spec, []);
}

function isPlain(value: unknown): value is object {
  const prototype: unknown = typeof value === 'object' ? Object.getPrototypeOf(value) : Function.prototype;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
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
