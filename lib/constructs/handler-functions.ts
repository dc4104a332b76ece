import { Duration } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type { Construct, Node } from 'constructs';
import { createBundledFunction } from './bundled-function';
import { acknowledgeWildcards, failSynth } from './synth';

/** What can be set on either stand-alone function. */
export interface HandlerFunctionOptions {
  /**
   * How long one call may take.
   *
   * @default Duration.minutes(1)
   */
  readonly timeout?: Duration;

  /**
   * The function's memory in MiB, which also sets its share of a CPU.
   *
   * @default 512
   */
  readonly memorySize?: number;

  /**
   * Where the function logs.
   *
   * @default - a log group of its own
   */
  readonly logGroup?: logs.ILogGroup;

  /**
   * How long the function's own log group keeps events.
   *
   * @default RetentionDays.ONE_MONTH
   */
  readonly logRetention?: logs.RetentionDays;
}

/** A handler of this package as a function of its own. It goes wherever an `IFunction` does. */
export abstract class HandlerFunction extends lambda.FunctionBase {
  readonly functionName: string;
  readonly functionArn: string;
  readonly architecture: lambda.Architecture;
  readonly role?: iam.IRole;
  readonly tenancyConfig?: lambda.TenancyConfig;
  readonly grantPrincipal: iam.IPrincipal;
  readonly permissionsNode: Node = this.node;
  readonly resourceArnsForGrantInvoke: string[];
  /** Where the function logs. */
  readonly logGroup: logs.ILogGroup;
  protected readonly canCreatePermissions: boolean = true;

  protected constructor(scope: Construct, id: string, bundle: string, options: HandlerFunctionOptions) {
    super(scope, id);
    const { logGroup, logRetention, timeout = Duration.minutes(1), memorySize = 512 } = options;
    if (logGroup && logRetention)
      failSynth(this, 'logRetention cannot change a logGroup that you supply. Give one or the other.');
    this.logGroup =
      logGroup ?? new logs.LogGroup(this, 'Logs', { retention: logRetention ?? logs.RetentionDays.ONE_MONTH });
    const description = `The ${bundle} handler of cdk-gpu-wheels`;
    const inner = createBundledFunction(this, 'Function', {
      bundle,
      description,
      timeout,
      memorySize,
      logGroup: this.logGroup,
    });
    this.node.defaultChild = inner.node.defaultChild;
    this.functionName = inner.functionName;
    this.functionArn = inner.functionArn;
    this.architecture = inner.architecture;
    this.role = inner.role;
    this.grantPrincipal = inner.grantPrincipal;
    // The function has no versions, so its own ARN is the only one to grant.
    this.resourceArnsForGrantInvoke = [inner.functionArn];
  }
}

/** Properties of a `VariableResolverFunction`. */
export interface VariableResolverFunctionProps extends HandlerFunctionOptions {
  /**
   * The buckets that results may be read from. Whoever can invoke the function can read any result in them.
   *
   * @default - none, so only parameters, execution variables and properties resolve
   */
  readonly buckets?: s3.IBucket[];
}

/** Resolves SageMaker pipeline variables, among them the results that `@step` functions left in S3. */
export class VariableResolverFunction extends HandlerFunction {
  constructor(scope: Construct, id: string, props: VariableResolverFunctionProps = {}) {
    super(scope, id, 'resolve-variables', props);
    for (const bucket of props.buckets ?? []) this.addBucket(bucket);
  }

  /** Lets the function read the results in another bucket. */
  addBucket(bucket: s3.IBucket): void {
    iam.Grant.addToPrincipalOrResource({
      grantee: this,
      resource: bucket,
      // Without ListBucket, S3 reports a missing result as a denial.
      actions: ['s3:GetObject', 's3:ListBucket'],
      resourceArns: [bucket.bucketArn, bucket.arnForObjects('*')],
    });
    bucket.encryptionKey?.grantDecrypt(this);
    if (this.role) acknowledgeWildcards(this.role, 'The key of a result is known only when an event names it.');
  }
}

/** Properties of a `ConfigValidatorFunction`. */
export interface ConfigValidatorFunctionProps extends HandlerFunctionOptions {}

/** Checks a pipeline file, a profiler configuration or a training job before any GPU is paid for. */
export class ConfigValidatorFunction extends HandlerFunction {
  constructor(scope: Construct, id: string, props: ConfigValidatorFunctionProps = {}) {
    super(scope, id, 'validate-config', props);
  }
}
