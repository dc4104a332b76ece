import { messageOf } from '../../lib/base/errors';
import type { Machine } from '../../lib/config/machine';
import type { RunSummary } from '../../lib/records/summary';
import { describeAssumptions } from './assumptions';

/** app.js ends the run after this long. */
export const MOST_MINUTES = 45;
/** An EC2 machine is billed while it starts, and until Batch stops it. */
const USUAL_MINUTES = { codebuild: 5, batch: 15, local: 0 };
const CPU_DOLLARS = 0.05;

export interface Trial {
  readonly stack: string;
  /** The pipeline file, and the machine of its test. */
  readonly file: string;
  readonly machine: Machine;
  /** Whether the stack has an `encryptionKey`. */
  readonly encrypted: boolean;
  readonly reportFolder: string;
}

function describeCost({ name, backend, dollarsPerMinute }: Machine): string {
  const what = `This deploys a stack to the account above, runs four jobs, tests on ${name}, and destroys the stack.`;
  const limit = `The run is ended after ${MOST_MINUTES} minutes`;
  if (dollarsPerMinute === undefined) return `${what}\nWe do not know the price of ${name}. ${limit}.`;
  const cost = (minutes: number): string => `$${(minutes * dollarsPerMinute + CPU_DOLLARS).toFixed(2)}`;
  return `${what}\nAt us-east-1 list prices that costs about ${cost(USUAL_MINUTES[backend])}. ${limit}, which would cost about ${cost(MOST_MINUTES)}.`;
}

/** What the smoke test needs of the machine. Each program rejects unless it exits 0. */
export interface Tools {
  say(text: string): void;
  confirm(question: string): Promise<boolean>;
  cdk(...args: string[]): Promise<unknown>;
  gpuWheels(...args: string[]): Promise<unknown>;
  /** Installs a project from the stack's nightly channel into a new virtual environment, and imports it. */
  install(project: string, module: string): Promise<void>;
  /** That of the stack's run. */
  summary(): Promise<RunSummary | undefined>;
  /** Whether Ctrl-C was pressed. */
  interrupted(): boolean;
}

/** Gives the exit status. Once it has begun to deploy, it destroys the stack whatever happens. */
export async function smoke({ stack, file, machine, encrypted, reportFolder }: Trial, tools: Tools): Promise<number> {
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

  if (!(await attempt(() => gpuWheels('doctor', file, '--aws')))) {
    say('The account is not ready. Nothing was deployed.');
    return 1;
  }
  say(`\n${describeCost(machine)}\n`);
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
  const run = deployed ? await tools.summary().catch(() => undefined) : undefined;

  const destroyed = await attempt(() => cdk('destroy', stack, '--force'));
  say(`\n${describeAssumptions({ machine, encrypted, deployed, run, destroyed })}`);
  say(`\nThe smoke test ${passed ? 'passed' : 'failed'}.`);
  if (!destroyed) say(`The stack is still there. Remove it: aws cloudformation delete-stack --stack-name ${stack}`);
  return passed && destroyed ? 0 : 1;
}
