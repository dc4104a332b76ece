import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { storeOption } from '../options';
import type { AwsHost } from './aws-host';
import { LocalHost } from './local-host';

export interface AwsFlags {
  readonly stack?: string;
  readonly pipeline?: string;
  readonly profile?: string;
  readonly region?: string;
}

export interface HostFlags extends AwsFlags {
  readonly store: string;
}

export function addAwsOptions(command: Command): Command {
  return command
    .addOption(
      new Option('--stack <name>', 'use the pipeline in this deployed CloudFormation stack').conflicts('store'),
    )
    .option('--pipeline <id>', "the pipeline's construct id, if the stack has several pipelines")
    .option('--profile <name>', 'the AWS profile (default: as the AWS CLI finds it)')
    .option('--region <name>', 'the AWS region (default: as the AWS CLI finds it)');
}

export function addHostOptions(command: Command): Command {
  return addAwsOptions(command.addOption(storeOption()));
}

export async function openHost(flags: HostFlags): Promise<LocalHost | AwsHost> {
  return (await openStack(flags)) ?? new LocalHost(flags.store);
}

/** Undefined without `--stack`. */
export async function openStack(flags: AwsFlags): Promise<AwsHost | undefined> {
  if (flags.stack !== undefined) {
    chooseAws(flags);
    // The SDK takes longer to load than most local commands take to run.
    const { AwsHost } = await import('./aws-host.js');
    return AwsHost.open(flags.stack, flags.pipeline);
  }
  const stray = (['pipeline', 'profile', 'region'] as const).find((flag) => flags[flag] !== undefined);
  if (stray) throw new InputError(`--${stray} is for a deployed pipeline. Name its stack with --stack.`);
  return undefined;
}

/** Applies `--profile` and `--region` by setting environment variables, so that every later AWS client uses them. */
export function chooseAws({ profile, region }: { readonly profile?: string; readonly region?: string }): void {
  const { env } = process;
  if (profile !== undefined) {
    // As in the AWS CLI, the flag beats keys in the environment.
    for (const name of ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN']) delete env[name];
    env.AWS_PROFILE = profile;
  }
  // The SDK for JavaScript does not read AWS_DEFAULT_REGION.
  const chosen = region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION);
  // An empty variable, as CI systems leave them, would hide the profile's region.
  delete env.AWS_REGION;
  if (!chosen) return;
  if (!/^[a-z]+(-[a-z]+)+-\d+$/.test(chosen))
    throw new InputError(`"${chosen}" is not an AWS region. Give one such as us-east-1.`);
  env.AWS_REGION = chosen;
}
