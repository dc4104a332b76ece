// How git gets into a repository. A token is held in git's environment, and reaches no URL, argument or file.
import { isAbsolute } from 'node:path';
import { InputError } from '../../base/errors';
import type { Source } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import type { TaskContext } from '../context';
import { isPrivate } from '../http';
import { readCredentials } from '../secrets';
import type { GitSetting } from './git-environment';

export type GitSource = Extract<Source, { kind: 'git' }>;

export interface GitAccess {
  readonly settings: readonly GitSetting[];
  readonly env?: NodeJS.ProcessEnv;
}

/** `printf` is built into the shell, so the token is no argument of a process. */
const HELPER = `!f() { [ "$1" != get ] || printf 'username=%s\\npassword=%s\\n' "$GPU_WHEELS_GIT_USER" "$GPU_WHEELS_GIT_TOKEN"; }; f`;

export async function gitAccess({ url, secret }: GitSource, context: TaskContext): Promise<GitAccess> {
  if (context.plan.deployment.host === 'aws' && isFolder(url) && !isAbsolute(url)) {
    throw new InputError(
      `url: ${url} is a folder, which a stack cannot reach. Give the repository's https:// address.`,
    );
  }
  // Git lets a submodule name a folder only when told to. A repository that is itself a folder may.
  if (isFolder(url) || url.startsWith('file://')) return { settings: [['protocol.file.allow', 'always']] };
  if (!/^https?:\/\//i.test(url)) return { settings: [] };

  const address = new URL(url);
  const { origin, hostname } = address;
  const credentials = secret === undefined ? undefined : await readCredentials(context, secret);
  // Without the user's SSH keys, submodules of the same host are fetched as their parent is.
  const withoutSsh = [`git@${hostname}:`, `ssh://git@${hostname}/`].map(
    (ssh): GitSetting => [`url.${origin}/.insteadOf`, ssh],
  );
  if (!credentials) return { settings: context.plan.deployment.host === 'aws' ? withoutSsh : [] };
  if (!isPrivate(address)) throw new InputError(`${url} would get the secret ${secret} unencrypted. Use https://.`);

  return {
    // The empty helper drops the user's own, which would be asked first and would then store the token.
    settings: [...withoutSsh, [`credential.${origin}.helper`, ''], [`credential.${origin}.helper`, HELPER]],
    env: {
      GPU_WHEELS_GIT_USER: credentials.username ?? (hostname === 'bitbucket.org' ? 'x-token-auth' : 'x-access-token'),
      GPU_WHEELS_GIT_TOKEN: credentials.password,
    },
  };
}
