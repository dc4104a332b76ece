// How git gets into a repository. A token is held in git's environment, and reaches no URL, argument or file.
import { isAbsolute } from 'node:path';
import { InputError } from '../../base/errors';
import type { Source } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import type { GitSetting } from '../../system/git-environment';
import { isPrivate } from '../../system/http';
import type { TaskContext } from '../context';
import { readCredentials } from '../secrets';

export type GitSource = Extract<Source, { kind: 'git' }>;

export interface GitAccess {
  readonly settings: readonly GitSetting[];
  readonly env?: NodeJS.ProcessEnv;
  /** What the user should do if the server turns git away. */
  readonly advice: string;
}

/** `printf` is built into the shell, so the token is no argument of a process. */
const HELPER = `!f() { [ "$1" != get ] || printf 'username=%s\\npassword=%s\\n' "$GPU_WHEELS_GIT_USER" "$GPU_WHEELS_GIT_TOKEN"; }; f`;

export function isOnThisMachine(url: string): boolean {
  return isFolder(url) || url.startsWith('file://');
}

export async function gitAccess(source: GitSource, context: TaskContext): Promise<GitAccess> {
  const { url, secret } = source;
  const advice = adviceWithoutSecret(source, context);
  if (context.run.host === 'aws' && isFolder(url) && !isAbsolute(url)) {
    throw new InputError(
      `url: ${url} is a folder, which a stack cannot reach. Give the repository's https:// address.`,
    );
  }
  // Git lets a submodule name a folder only when told to. A repository that is itself a folder may.
  if (isOnThisMachine(url)) return { settings: [['protocol.file.allow', 'always']], advice };
  if (!/^https?:\/\//i.test(url)) return { settings: [], advice };

  const address = new URL(url);
  const { origin, hostname } = address;
  const credentials = secret === undefined ? undefined : await readCredentials(context, secret);
  // Without the user's SSH keys, submodules of the same host are fetched as their parent is.
  const withoutSsh = [`git@${hostname}:`, `ssh://git@${hostname}/`].map(
    (ssh): GitSetting => [`url.${origin}/.insteadOf`, ssh],
  );
  if (!credentials) return { settings: context.run.host === 'aws' ? withoutSsh : [], advice };
  if (!isPrivate(address)) throw new InputError(`${url} would get the secret ${secret} unencrypted. Use https://.`);

  return {
    // The empty helper drops the user's own, which would be asked first and would then store the token.
    settings: [...withoutSsh, [`credential.${origin}.helper`, ''], [`credential.${origin}.helper`, HELPER]],
    env: {
      GPU_WHEELS_GIT_USER: credentials.username ?? (hostname === 'bitbucket.org' ? 'x-token-auth' : 'x-access-token'),
      GPU_WHEELS_GIT_TOKEN: credentials.password,
    },
    advice: 'Check the URL, and that the secret may read it. A secret goes only to its own host.',
  };
}

function adviceWithoutSecret({ connection }: GitSource, { run }: TaskContext): string {
  if (run.host !== 'aws') return 'Check the URL, and that git can clone it here without asking for a password.';
  if (!connection) return 'Check the URL. A private repository needs a "secret" or a "connection".';
  return (
    'A "connection" gives access only to what CodeBuild clones itself, which leaves out Git LFS files. ' +
    'Give this source a "secret" that holds a token, in place of its "connection".'
  );
}
