import { type Command, InvalidArgumentError, Option } from 'commander';
import { closest } from 'fastest-levenshtein';
import type { RunInput } from '../records/input';
import { FINDING_CODES, isFindingCode } from '../wheels/finding-codes';

const DEFAULT_STORE = '.gpu-wheels';
export const DEFAULT_FILE = 'pipeline.yaml';

export function storeOption(): Option {
  return new Option('--store <dir>', 'where local runs, the cache and channels are kept').default(DEFAULT_STORE);
}

export function jobsOption(): Option {
  return new Option(
    '--jobs <n>',
    'how many local jobs run at once (default: the number of cores, at least 2)',
  ).argParser(positiveInteger);
}

export function acceptSlowdownOption(): Option {
  return new Option('--accept-slowdown', 'warn instead of failing if a benchmark is slower than maxSlowdown allows');
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number, 1 or more.');
  return Number(text);
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function pairs(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('Write it as NAME=VALUE.');
  return { ...earlier, [text.slice(0, split)]: text.slice(split + 1) };
}

export interface RunInputFlags {
  readonly param?: Record<string, string>;
  readonly ref?: Record<string, string>;
  readonly channel?: string;
  readonly publish: boolean;
  readonly only?: string[];
  readonly wheels?: string[];
  readonly cache: boolean;
  readonly acceptSlowdown?: boolean;
  readonly from?: string;
}

/** The flags that make up a run's input, wherever it runs. */
export function addRunInputOptions(command: Command): Command {
  return command
    .option('--param <name=value>', 'set a parameter (repeatable)', pairs)
    .option('--ref <source=ref>', 'use another branch, tag or commit of a git source (repeatable)', pairs)
    .option('--channel <name>', "publish to this channel, with its parameters (default: the file's)")
    .option('--no-publish', 'build and test only')
    .option('--only <glob>', 'run the matching jobs and what they need, and publish nothing (repeatable)', repeated)
    .option('--wheels <glob>', 'build, test and publish only the matching wheel jobs (repeatable)', repeated)
    .option('--no-cache', 'run jobs even if they have passed with the same inputs')
    .addOption(acceptSlowdownOption())
    .option('--from <release>', 'test published wheels: CHANNEL@latest, CHANNEL@DATE, CHANNEL@ID or s3://PREFIX');
}

export function runInputOf(flags: RunInputFlags): RunInput {
  return {
    parameters: flags.param,
    refs: flags.ref,
    channel: flags.channel,
    publish: flags.publish ? undefined : false,
    only: flags.only,
    wheels: flags.wheels,
    noCache: flags.cache ? undefined : true,
    acceptSlowdown: flags.acceptSlowdown,
    from: flags.from,
  };
}

export function allowOption(): Option {
  const help = 'accept the findings with these codes; repeat it, or put commas between them';
  return new Option('--allow <codes>', help).argParser((text: string, earlier: string[] = []) => {
    const codes = text.split(',').flatMap((code) => code.trim().toLowerCase() || []);
    const unknown = codes.find((code) => !isFindingCode(code));
    if (unknown === undefined) return [...earlier, ...codes];
    const nearest = closest(unknown.slice(0, 100), Object.keys(FINDING_CODES));
    throw new InvalidArgumentError(`No finding that can be allowed has that code. The nearest is ${nearest}.`);
  });
}
