import { join } from 'node:path';
import { messageOf } from '../../lib/base/errors';

export const COST = `This deploys a stack to the account above, runs three builds, one of them on a GPU, and destroys the stack.
At us-east-1 list prices that costs about $0.30: $0.05 for each GPU minute and $0.005 for each CPU minute.
The run is ended after 45 minutes, so it cannot cost more than about $2.50.`;

/** What the smoke test needs of the machine. Each program rejects unless it exits 0. */
export interface Tools {
  say(text: string): void;
  confirm(question: string): Promise<boolean>;
  cdk(...args: string[]): Promise<unknown>;
  gpuWheels(...args: string[]): Promise<unknown>;
  /** Installs a project from the stack's nightly channel into a new virtual environment, and imports it. */
  install(project: string, module: string): Promise<void>;
  /** Whether Ctrl-C was pressed. */
  interrupted(): boolean;
}

/** Gives the exit status. Once it has begun to deploy, it destroys the stack whatever happens. */
export async function smoke(stack: string, reportFolder: string, tools: Tools): Promise<number> {
  const { say, cdk, gpuWheels } = tools;
  const attempt = (step: () => Promise<unknown>): Promise<boolean> =>
    step().then(
      () => true,
      (error: unknown) => {
        say(messageOf(error));
        return false;
      },
    );
  const proceed = async (step: () => Promise<unknown>): Promise<boolean> => !tools.interrupted() && attempt(step);

  if (!(await attempt(() => gpuWheels('doctor', join(__dirname, 'pipeline.yaml'), '--aws')))) {
    say('The account is not ready. Nothing was deployed.');
    return 1;
  }
  say(`\n${COST}\n`);
  if (!(await tools.confirm(`Deploy ${stack}?`))) {
    say('Nothing was deployed.');
    return 2;
  }

  const deployed = await proceed(() => cdk('deploy', stack, '--require-approval', 'never'));
  const ran = deployed && (await proceed(() => gpuWheels('start', '--stack', stack, '--wait')));
  const passed = ran && (await proceed(() => tools.install('gpu-wheels-smoke', 'gpu_wheels_smoke')));
  if (deployed && !ran) await attempt(() => gpuWheels('stop', '--stack', stack));
  // The logs would go with the stack.
  if (deployed) await attempt(() => gpuWheels('download', '--stack', stack, '--out', reportFolder));

  const destroyed = await attempt(() => cdk('destroy', stack, '--force'));
  say(`\nThe smoke test ${passed ? 'passed' : 'failed'}.`);
  if (!destroyed) say(`The stack is still there. Remove it: aws cloudformation delete-stack --stack-name ${stack}`);
  return passed && destroyed ? 0 : 1;
}
