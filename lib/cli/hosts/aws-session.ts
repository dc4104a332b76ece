import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { STSClient } from '@aws-sdk/client-sts';
import { StackManifest } from '../../aws/settings';
import { CodedError, InputError, messageOf } from '../../base/errors';
import { tryJson } from '../../base/json';
import { awsClientConfig } from '../../store/aws';

/** Finds the region and the credentials before the first request, which would fail less clearly. Gives the region. */
export async function requireSession(): Promise<string> {
  const { config } = new STSClient(awsClientConfig());
  const profile = process.env.AWS_PROFILE;
  await config.credentials().catch((error: unknown) => {
    const advice = profile
      ? `Check that the profile exists (aws configure list-profiles), or sign in: aws sso login --profile ${profile}`
      : 'Sign in (aws configure, or aws sso login), or choose a profile with --profile.';
    const problem = `There are no AWS credentials${profile ? ` for the profile "${profile}"` : ''}`;
    throw new InputError(`${problem}. ${advice}\n(${messageOf(error)})`, 'no-credentials');
  });
  return config.region().catch(() => {
    throw new InputError(
      'No AWS region is set. Give --region, set AWS_REGION, or add one to the profile.',
      'no-region',
    );
  });
}

/** For `.catch`: an error of this name means that the thing is not there. */
export function absentOn(name: string): (error: unknown) => undefined {
  return (error) => {
    if (Object(error).name !== name) throw error;
    return undefined;
  };
}

/** For `.catch`: says what we were doing, since the SDK's messages do not. */
export function failedTo(action: string): (error: unknown) => never {
  return (cause) => {
    const stale = /ExpiredToken|InvalidClientTokenId|UnrecognizedClient/.test(Object(cause).name);
    const advice = stale ? ' Sign in to AWS again.' : '';
    throw new CodedError('aws', `Cannot ${action}: ${messageOf(cause).replace(/\.$/, '')}.${advice}`, { cause });
  };
}

/** The manifest that a `WheelPipeline` puts among the outputs of its stack. */
export async function findManifest(name: string, pipeline: string | undefined, region: string): Promise<StackManifest> {
  const missing = `There is no stack "${name}" in ${region}. Check the name, --region and --profile, or run cdk deploy.`;
  if (name === '') throw new InputError(missing, 'no-such-stack');
  const { Stacks: [stack] = [] } = await new CloudFormationClient(awsClientConfig())
    .send(new DescribeStacksCommand({ StackName: name }))
    .catch((error: unknown) => {
      if (/does not exist|failed to satisfy/.test(messageOf(error))) throw new InputError(missing, 'no-such-stack');
      return failedTo(`read the stack ${name} in ${region}`)(error);
    });

  const pipelines = (stack?.Outputs ?? []).flatMap(({ OutputKey = '', OutputValue = '' }) => {
    const manifest = OutputKey.includes('Manifest') ? StackManifest.safeParse(tryJson(OutputValue)).data : undefined;
    return manifest ? [{ id: OutputKey.slice(0, OutputKey.lastIndexOf('Manifest')), manifest }] : [];
  });
  if (pipelines.length === 0) {
    throw new InputError(`The stack ${name} (${stack?.StackStatus}) has no WheelPipeline among its outputs.`);
  }
  // An output's key is the construct's path without its punctuation.
  const wanted = pipeline?.replace(/[^A-Za-z0-9]/g, '').toLowerCase();
  const [found, another] = pipelines.filter(({ id }) => wanted === undefined || id.toLowerCase() === wanted);
  if (found && !another) return found.manifest;
  const ids = pipelines.map(({ id }) => id).join(', ');
  throw new InputError(`Choose one of the pipelines of the stack ${name} with --pipeline: ${ids}.`);
}
