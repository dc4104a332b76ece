import { isAbsolute } from 'node:path';
import { InputError } from '../../base/errors';
import type { Source } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import { type GitSetting, gitEnvironment } from '../../system/git-environment';
import { isPrivate } from '../../system/http';
import { NOT_FOUND, type ProgramResult, runProgram } from '../../system/processes';
import { JobFailure, type TaskContext } from '../context';
import { readCredentials } from '../secrets';

/** A snapshot must not depend on whose machine made it. */
const SETTINGS: readonly GitSetting[] = [
  ['core.autocrlf', 'false'],
  ['core.eol', 'lf'],
  ['core.attributesFile', '/dev/null'],
  ['core.symlinks', 'true'],
  ['core.fsmonitor', 'false'],
  ['core.splitIndex', 'false'],
  ['core.logAllRefUpdates', 'false'],
  ['gc.auto', '0'],
  ['maintenance.auto', 'false'],
  ['submodule.recurse', 'false'],
  ['log.showSignature', 'false'],
  ['init.defaultRefFormat', 'files'],
  // A connection that has gone quiet would otherwise last until the task's timeout.
  ['http.lowSpeedLimit', '1'],
  ['http.lowSpeedTime', '300'],
];

const UNREACHABLE = [
  /Could not resolve|Failed to connect|Connection (refused|reset)|timed out|Network is unreachable|No route to host/i,
  /too slow|early EOF|Empty reply|(Recv|Send) failure|unexpected disconnect|SSL_ERROR_SYSCALL|non-properly terminated/i,
  /(returned error:|RPC failed; HTTP) (5\d\d|429)|No space left/i,
];
const DENIED = [
  /Authentication failed|could not read (Username|Password)|Permission denied|returned error: 40[13]/i,
  /Repository (or object )?not found|credentials for \S+ not found|Authorization error|Bad credentials/i,
];

/** Runs git in one folder. */
export class Git {
  constructor(
    readonly folder: string,
    private readonly access: GitAccess,
    private readonly context: TaskContext,
  ) {}

  in(folder: string): Git {
    return new Git(folder, this.access, this.context);
  }

  with(...settings: GitSetting[]): Git {
    return new Git(this.folder, { ...this.access, settings: [...this.access.settings, ...settings] }, this.context);
  }

  /** The output of a command that has to succeed, without its last line break. */
  async run(args: readonly string[], input?: string): Promise<string> {
    const result = await this.attempt(args, input);
    if (result.code !== 0) throw this.failure(result);
    return result.stdout.replace(/\n$/, '');
  }

  /** The records of an output, which end in NUL if `-z` is among the arguments. */
  async list(args: readonly string[]): Promise<string[]> {
    return (await this.run(args)).split(args.includes('-z') ? '\0' : '\n').filter(Boolean);
  }

  /** The commit that a name stands for, if there is one. */
  async commitOf(name: string): Promise<string | undefined> {
    const { code, stdout } = await this.attempt(['rev-parse', '--quiet', '--verify', `${name}^{commit}`]);
    return code === 0 ? stdout.trim() : undefined;
  }

  attempt(args: readonly string[], input?: string): Promise<ProgramResult> {
    const { env, scratch, signal } = this.context;
    // A fetch that lazily fetches missing objects can start itself again without end. Git has had this switch since
    // 2024.
    const lazy = args[0] === 'fetch' ? { GIT_NO_LAZY_FETCH: '1' } : {};
    const own = { ...env, ...this.access.env, ...lazy, GIT_TEMPLATE_DIR: '', GIT_LFS_SKIP_SMUDGE: '1' };
    const settings: GitSetting[] = [...SETTINGS, ['core.hooksPath', `${scratch}/hooks`], ...this.access.settings];
    return runProgram('git', args, { cwd: this.folder, env: gitEnvironment(own, settings), input, signal });
  }

  failure({ code, stderr }: ProgramResult): Error {
    if (code === NOT_FOUND) return new JobFailure('infrastructure', 'git is not installed.');
    const lines = this.context.log.secrets
      .redact(stderr)
      .trim()
      .split(/\s*\n\s*/);
    const said = [...new Set(lines.filter((line) => !/^(warning|hint):/.test(line)))].slice(-6).join('\n');
    if (UNREACHABLE.some((pattern) => pattern.test(said)))
      return new JobFailure('infrastructure', `git failed: ${said}`);
    const denied = DENIED.some((pattern) => pattern.test(said));
    return new InputError(`git failed: ${said}${denied ? `\n${this.access.advice}` : ''}`);
  }
}

// How git gets into a repository. A token is held in git's environment, and reaches no URL, argument or file.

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
