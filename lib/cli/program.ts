import { Command, CommanderError } from 'commander';
import { version } from '../../package.json';
import { codeOf, InputError, messageOf } from '../base/errors';
import { registerDoctor } from './commands/doctor';
import { registerDownload } from './commands/download';
import { registerInit } from './commands/init';
import { registerList } from './commands/list';
import { registerLogs } from './commands/logs';
import { registerPlan } from './commands/plan';
import { registerPromote } from './commands/promote';
import { registerPrune } from './commands/prune';
import { registerPublish } from './commands/publish';
import { registerRerun } from './commands/rerun';
import { registerRun } from './commands/run';
import { registerRuns } from './commands/runs';
import { registerServe } from './commands/serve';
import { registerStart } from './commands/start';
import { registerStatus } from './commands/status';
import { registerStop } from './commands/stop';
import { registerValidate } from './commands/validate';
import { registerVerify } from './commands/verify';
import { registerYank } from './commands/yank';
import { EXIT, note, printJson } from './output';

const COMMANDS: ((program: Command) => void)[] = [
  // One on each line, in the order of `--help`.
  registerInit,
  registerValidate,
  registerDoctor,
  registerRun,
  registerPlan,
  registerStart,
  registerStop,
  registerRerun,
  registerRuns,
  registerStatus,
  registerLogs,
  registerDownload,
  registerPublish,
  registerList,
  registerYank,
  registerPromote,
  registerPrune,
  registerVerify,
  registerServe,
];

export function createProgram(): Command {
  const program = new Command('gpu-wheels')
    .description('Build Python wheels once, test those bytes on GPUs, and publish them to an index for pip.')
    .version(version)
    .showHelpAfterError('Add --help for the usage.')
    .exitOverride();
  for (const register of COMMANDS) register(program);
  return program;
}

export async function main(args: string[]): Promise<void> {
  // A reader such as `head` may close the pipe; that must not cut a run or a publish short.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  try {
    await createProgram().parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? EXIT.passed : EXIT.badInput;
      return;
    }
    note(process.env.GPU_WHEELS_DEBUG && error instanceof Error ? String(error.stack) : messageOf(error));
    if (args.includes('--json')) printJson({ error: { code: codeOf(error) ?? 'error', message: messageOf(error) } });
    process.exitCode = error instanceof InputError ? EXIT.badInput : EXIT.failed;
  }
}
