import { InputError } from '../../base/errors';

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
