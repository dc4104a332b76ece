import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { tempFolder, writeFiles } from './paths';

/** The time of a commit unless it is given another, in seconds since the epoch. */
export const COMMIT_TIME = 1_700_000_000;

const ENV = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
};

/** Runs git in a folder, untouched by the developer's own settings, and gives its trimmed output. */
export const git = (folder: string, ...args: string[]) => gitAt(COMMIT_TIME, folder, args);

function gitAt(time: number, folder: string, args: string[]) {
  const dates = { GIT_AUTHOR_DATE: `${time} +0000`, GIT_COMMITTER_DATE: `${time} +0000` };
  const options = { cwd: folder, env: { ...process.env, ...ENV, ...dates }, encoding: 'utf8', stdio: 'pipe' } as const;
  return execFileSync('git', ['-c', 'protocol.file.allow=always', ...args], options).trim();
}

/** A repository whose branch `main` has one commit, of `files`. */
export function makeRepository(
  files: Record<string, string | Buffer> = {},
  folder = tempFolder(),
  objectFormat = 'sha1',
) {
  const repository = {
    folder,
    url: pathToFileURL(folder).href,
    git: (...args: string[]) => git(folder, ...args),
    /** Commits `changes` and whatever else is in the folder, and gives the commit's hash. */
    commit(changes: Record<string, string | Buffer> = {}, time = COMMIT_TIME) {
      writeFiles(folder, changes);
      git(folder, 'add', '--all');
      gitAt(time, folder, ['commit', '--quiet', '--allow-empty', '--message', 'Change']);
      return git(folder, 'rev-parse', 'HEAD');
    },
  };
  mkdirSync(folder, { recursive: true });
  writeFiles(folder, files);
  git(folder, 'init', '--quiet', '--initial-branch', 'main', `--object-format=${objectFormat}`);
  repository.commit();
  return repository;
}
