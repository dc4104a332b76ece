import { Command, CommanderError } from 'commander';
import { version } from '../../package.json';
import { codeOf, InputError, messageOf } from '../base/errors';
import { EXIT, note, printJson } from './output';

/** In the order of `--help`. Loading them all would take longer than most of them take to run. */
const COMMANDS = {
  init: async () => (await import('./commands/init.js')).registerInit,
  validate: async () => (await import('./commands/validate.js')).registerValidate,
  doctor: async () => (await import('./commands/doctor.js')).registerDoctor,
  run: async () => (await import('./commands/run.js')).registerRun,
  plan: async () => (await import('./commands/run.js')).registerPlan,
  start: async () => (await import('./commands/start.js')).registerStart,
  stop: async () => (await import('./commands/start.js')).registerStop,
  rerun: async () => (await import('./commands/rerun.js')).registerRerun,
  bisect: async () => (await import('./commands/bisect.js')).registerBisect,
  runs: async () => (await import('./commands/runs.js')).registerRuns,
  status: async () => (await import('./commands/runs.js')).registerStatus,
  logs: async () => (await import('./commands/runs.js')).registerLogs,
  download: async () => (await import('./commands/download.js')).registerDownload,
  inspect: async () => (await import('./commands/inspect.js')).registerInspect,
  publish: async () => (await import('./commands/publish.js')).registerPublish,
  list: async () => (await import('./commands/contents.js')).registerList,
  yank: async () => (await import('./commands/withdraw.js')).registerYank,
  promote: async () => (await import('./commands/publish.js')).registerPromote,
  upload: async () => (await import('./commands/upload.js')).registerUpload,
  prune: async () => (await import('./commands/withdraw.js')).registerPrune,
  verify: async () => (await import('./commands/contents.js')).registerVerify,
  serve: async () => (await import('./commands/serve.js')).registerServe,
};

/** The program with the command `wanted`, or with every command if that names none. */
export async function createProgram(wanted = ''): Promise<Command> {
  const program = new Command('gpu-wheels')
    .description('Build Python wheels once, test those bytes on GPUs, and publish them to an index for pip.')
    .version(version)
    .showHelpAfterError('Add --help for the usage.')
    .exitOverride();
  const isKnown = Object.hasOwn(COMMANDS, wanted);
  for (const [name, load] of Object.entries(COMMANDS)) if (name === wanted || !isKnown) (await load())(program);
  return program;
}

export async function main(args: string[]): Promise<void> {
  // A reader such as `head` may close the pipe; that must not cut a run or a publish short.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  try {
    await (await createProgram(args[0])).parseAsync(args, { from: 'user' });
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
