import { type Command, Option } from 'commander';
import { InputError } from '../../base/errors';
import { chooseAws } from '../aws/choose';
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
  if (flags.stack !== undefined) {
    chooseAws(flags);
    // The SDK takes longer to load than most local commands take to run.
    const { AwsHost }: typeof import('./aws-host') = require('./aws-host');
    return AwsHost.open(flags.stack, flags.pipeline);
  }
  const stray = (['pipeline', 'profile', 'region'] as const).find((flag) => flags[flag] !== undefined);
  if (stray) throw new InputError(`--${stray} is for a deployed pipeline. Name its stack with --stack.`);
  return new LocalHost(flags.store);
}
