import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { tempFolder, writeFiles } from './paths';

/** The time of every commit, in seconds since the epoch. */
export const COMMIT_TIME = 1_700_000_000;

const ENV = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_AUTHOR_DATE: `${COMMIT_TIME} +0000`,
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
  GIT_COMMITTER_DATE: `${COMMIT_TIME} +0000`,
};

/** Runs git in a folder, untouched by the developer's own settings, and gives its trimmed output. */
export function git(folder: string, ...args: string[]) {
  const options = { cwd: folder, env: { ...process.env, ...ENV }, encoding: 'utf8', stdio: 'pipe' } as const;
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
    commit(changes: Record<string, string | Buffer> = {}) {
      writeFiles(folder, changes);
      git(folder, 'add', '--all');
      git(folder, 'commit', '--quiet', '--allow-empty', '--message', 'Change');
      return git(folder, 'rev-parse', 'HEAD');
    },
  };
  mkdirSync(folder, { recursive: true });
  writeFiles(folder, files);
  git(folder, 'init', '--quiet', '--initial-branch', 'main', `--object-format=${objectFormat}`);
  repository.commit();
  return repository;
}
