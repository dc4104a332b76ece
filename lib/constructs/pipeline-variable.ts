import { type IResolvable, Token, Tokenization } from 'aws-cdk-lib';
import { InputError } from '../base/errors';
import { MAX_DEPTH, memberPath } from '../base/values';

/** The parts of an event for a `VariableResolverFunction`. */
export interface VariableEventProps {
  /**
   * The text of each reference, under keys such as `Parameters.Epochs` and `Execution.PipelineExecutionId`.
   *
   * @default - none
   */
  readonly propertyReferences?: Record<string, string>;

  /**
   * What `PipelineVariable.s3BaseUri()` stands for.
   *
   * @default - none
   */
  readonly s3BaseUri?: string;

  /**
   * Where the state's input holds the key that signed the results, such as `JsonPath.stringAt('$.key')`.
   * The key itself is refused, because it would be written into the template.
   *
   * @default - results must carry a plain SHA-256
   */
  readonly hmacKey?: string;

  /**
   * Values that may hold variables at any depth.
   *
   * @default - none
   */
  readonly args?: unknown[];

  /**
   * Named values that may hold variables at any depth.
   *
   * @default - none
   */
  readonly kwargs?: Record<string, unknown>;
}

/**
 * Writes the variables that a `VariableResolverFunction` resolves. Each is a token that must stand as a whole value
 * inside `PipelineVariable.event()`. Anywhere else, or joined to other text, it fails at synthesis.
 */
export class PipelineVariable {
  /** A parameter, as an integer. */
  static integerParameter(name: string): string {
    return parameter(name, 'integer');
  }

  /** A parameter, as a float. */
  static floatParameter(name: string): string {
    return parameter(name, 'float');
  }

  /** A parameter, as a boolean. */
  static booleanParameter(name: string): string {
    return parameter(name, 'boolean');
  }

  /** A parameter, as its text. */
  static stringParameter(name: string): string {
    return parameter(name, 'string');
  }

  /** An execution variable, such as `PipelineExecutionId`. */
  static execution(name: string): string {
    return placeholder({ $execution: name }, `Execution.${name}`);
  }

  /** A property of a step, such as `Steps.Train.TrainingJobName`. */
  static stepProperty(key: string): string {
    return placeholder({ $property: key }, key);
  }

  /** The event's `s3BaseUri`. */
  static s3BaseUri(): string {
    return placeholder({ $s3BaseUri: true });
  }

  /**
   * What a step stored in S3, or a part of it.
   *
   * @param uri the parts of the folder's URI, which are joined with slashes: text, or any other kind of variable
   * @param path keys (strings) and indexes (whole numbers; -1 is the last)
   */
  static result(uri: string[], path: unknown[] = []): string {
    const isStep = (step: unknown): boolean =>
      typeof step === 'string' ? !holdsVariable(step) : Number.isSafeInteger(step);
    if (!path.every(isStep)) throw new InputError('Each step of a path must be a fixed string or a whole number.');
    if (uri.some((part) => variableOf(part)?.json.$result)) throw new InputError('A result cannot be part of a URI.');
    return placeholder({ $result: { uri, path } });
  }

  /** The event, for `TaskInput.fromObject()`. It refuses a variable that the event gives no value for. */
  static event(props: VariableEventProps): Record<string, unknown> {
    const { propertyReferences = {}, s3BaseUri, hmacKey } = props;
    if (hmacKey !== undefined && !Token.isUnresolved(hmacKey) && !hmacKey.startsWith('{%')) {
      throw new InputError("hmacKey would be written into the template. Read it from the state's input with JsonPath.");
    }
    const args = expand(props.args ?? [], 'args', props, 0);
    const kwargs = expand(props.kwargs ?? {}, 'kwargs', props, 0);
    return { context: { propertyReferences }, s3BaseUri, hmacKey, args, kwargs };
  }

  private constructor() {}
}

class Placeholder implements IResolvable {
  readonly creationStack: string[] = [];

  constructor(
    readonly json: Record<string, unknown>,
    readonly reference?: string,
  ) {}

  resolve(): never {
    throw new InputError(
      `The pipeline variable ${JSON.stringify(this.json)} is used outside PipelineVariable.event().`,
    );
  }
}

function parameter(name: string, type: string): string {
  return placeholder({ $parameter: name, type }, `Parameters.${name}`);
}

function placeholder(json: Record<string, unknown>, reference?: string): string {
  return Token.asString(new Placeholder(json, reference), { displayHint: 'PipelineVariable' });
}

function variableOf(text: string): Placeholder | undefined {
  const token = Tokenization.reverse(text, { failConcat: false });
  return token instanceof Placeholder ? token : undefined;
}

function holdsVariable(text: string): boolean {
  return Tokenization.reverseString(text).tokens.some((token) => token instanceof Placeholder);
}

function expand(value: unknown, place: string, event: VariableEventProps, depth: number): unknown {
  if (typeof value === 'string') return expandText(value, place, event);
  if (typeof value !== 'object' || value === null || Token.isUnresolved(value)) return value;
  if (depth > MAX_DEPTH) throw new InputError(`An argument contains itself, or is nested more than ${MAX_DEPTH} deep.`);
  if (Array.isArray(value)) return value.map((item, index) => expand(item, `${place}[${index}]`, event, depth + 1));
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [key, expand(member, memberPath(place, key), event, depth + 1)]),
  );
}

function expandText(text: string, place: string, event: VariableEventProps): unknown {
  if (!holdsVariable(text)) return text;
  const variable = variableOf(text);
  if (!variable)
    throw new InputError(`${place} joins a pipeline variable to other text. Give it as a value of its own.`);
  const { json, reference } = variable;
  if (reference !== undefined && !Object.hasOwn(event.propertyReferences ?? {}, reference)) {
    throw new InputError(`${place} reads ${JSON.stringify(reference)}. Add that key to propertyReferences.`);
  }
  if (json.$s3BaseUri && event.s3BaseUri === undefined) throw new InputError(`${place} needs an s3BaseUri. Give one.`);
  return expand(json, place, event, 0);
}
