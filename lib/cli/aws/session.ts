import { STSClient } from '@aws-sdk/client-sts';
import { CodedError, InputError, messageOf } from '../../base/errors';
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

function errorName(error: unknown): string {
  return String(Object(error).name);
}

/** For `.catch`: an error of this name means that the thing is not there. */
export function absentOn(name: string): (error: unknown) => undefined {
  return (error) => {
    if (errorName(error) !== name) throw error;
    return undefined;
  };
}

/** For `.catch`: says what we were doing, since the SDK's messages do not. */
export function failedTo(action: string): (error: unknown) => never {
  return (cause) => {
    const stale = /ExpiredToken|InvalidClientTokenId|UnrecognizedClient/.test(errorName(cause));
    const advice = stale ? ' Sign in to AWS again.' : '';
    throw new CodedError('aws', `Cannot ${action}: ${messageOf(cause).replace(/\.$/, '')}.${advice}`, { cause });
  };
}
