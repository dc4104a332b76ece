import type { Stack } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import type { WheelPipeline } from '../../lib';
import type { Account } from '../support/aws/account';
import { CLI, start } from '../support/programs';

/** Adds a role that has the pipeline's three grants for runs, and nothing else. */
export function addUser(stack: Stack, pipeline: WheelPipeline) {
  const user = new Role(stack, 'User', { assumedBy: new AccountRootPrincipal() });
  pipeline.grantStartRun(user);
  pipeline.grantReadRuns(user);
  pipeline.grantStopRun(user);
}

/** Starts a command of `gpu-wheels` against the stack, in that role. */
export function asUser(account: Account, ...args: string[]) {
  const env = account.platform(account.stack.find('AWS::IAM::Role', 'User').name);
  return start(process.execPath, [CLI, ...args, '--stack', 'GpuWheels'], { env });
}
