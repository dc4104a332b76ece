import { dirname, join } from 'node:path';
import { PhysicalName, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';

export interface BundledFunctionProps extends lambda.FunctionOptions {
  /** The name of a folder of `lambda/`. */
  readonly bundle: string;
  readonly logGroup: logs.ILogGroup;
}

/** One of our handlers. Its role may write to its log group alone, where the CDK's default may write to any. */
export function createBundledFunction(scope: Construct, id: string, props: BundledFunctionProps): lambda.Function {
  const { bundle, ...options } = props;
  const role = new iam.Role(scope, `${id}Role`, {
    // The policy of a bucket in another account can name only a role whose name is known at synthesis.
    roleName: PhysicalName.GENERATE_IF_NEEDED,
    assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com'),
  });
  props.logGroup.grantWrite(role);
  const handler = new lambda.Function(scope, id, {
    runtime: lambda.Runtime.NODEJS_24_X,
    architecture: lambda.Architecture.ARM_64,
    code: lambda.Code.fromAsset(bundleFolder(`lambda/${bundle}`)),
    handler: 'index.handler',
    role,
    ...options,
  });
  Validations.of(handler).acknowledge({
    id: 'AwsSolutions-L1',
    reason: 'The runtime is pinned to a supported release of Node, and moves with new versions of this library.',
  });
  return handler;
}

/** A program that was bundled when the package was built, such as `runner` or `lambda/plan`. */
export function bundleFolder(name: string): string {
  return join(dirname(require.resolve('cdk-gpu-wheels/package.json')), 'dist', name);
}
