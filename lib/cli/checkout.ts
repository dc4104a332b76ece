// What the git checkout around a folder knows of its remote. Nothing here reaches the network.

import { spawnSync } from 'node:child_process';
import { isSameRepository } from '../plan/limits';
import { gitEnvironment } from '../system/git-environment';

export class Checkout {
  constructor(private readonly folder: string) {}

  /** The path of the folder from the top of the repository, with a slash at its end unless it is the top. */
  get prefix(): string {
    return this.ask('rev-parse', '--show-prefix') ?? '';
  }

  /** The address at which a stack reaches `origin`, or else the first remote: over HTTP, and with no credentials. */
  get remoteUrl(): string | undefined {
    const remotes = this.remotes();
    const url = remotes.get('origin') ?? [...remotes.values()][0] ?? '';
    const [, scheme, host, path] =
      /^(https?):\/\/(?:[^/]*@)?([^/]+)\/(.+)$/.exec(url) ??
      /^(ssh):\/\/(?:[^/]*@)?([^/:]+)(?::\d+)?\/(.+)$/.exec(url) ??
      /^()(?:[^/:]*@)?([^/:]+):(?!\/\/)\/?(.+)$/.exec(url) ??
      [];
    return host && `${scheme === 'http' ? scheme : 'https'}://${host}/${path}`;
  }

  ignores(path: string): boolean {
    return this.git('check-ignore', '--quiet', '--', path).status === 0;
  }

  hasRemoteBranch(name: string): boolean {
    return [...this.remotes().keys()].some((remote) => this.commitOf(`refs/remotes/${remote}/${name}`));
  }

  /**
   * Whether a file, given from the top, differs from what the repository at `url` had at `ref` when it was last
   * fetched. False if this is no checkout of that repository.
   */
  differsFromRemote(file: string, url: string, ref?: string): boolean {
    const [remote] = [...this.remotes()].find(([, address]) => isSameRepository(address, url)) ?? [];
    if (remote === undefined) return false;
    const branches = (ref === undefined ? ['HEAD', 'main', 'master'] : [ref]).map(
      (one) => `refs/remotes/${remote}/${one}`,
    );
    const commit = [...branches, ref ?? 'HEAD'].map((name) => this.commitOf(name)).find(Boolean);
    return commit !== undefined && this.git('diff', '--quiet', commit, '--', `:(top,literal)${file}`).status === 1;
  }

  private remotes(): Map<string, string> {
    const settings = this.ask('config', '--get-regexp', String.raw`^remote\..*\.url$`) ?? '';
    return new Map([...settings.matchAll(/^remote\.(.*?)\.url (.*)$/gm)].map(([, name = '', url = '']) => [name, url]));
  }

  private commitOf(name: string): string | undefined {
    return this.ask('rev-parse', '--quiet', '--verify', '--end-of-options', `${name}^{commit}`);
  }

  private ask(...args: string[]): string | undefined {
    const { status, stdout } = this.git(...args);
    return status === 0 ? stdout.replace(/\n$/, '') : undefined;
  }

  private git(...args: string[]) {
    const options = { cwd: this.folder, env: gitEnvironment(process.env), encoding: 'utf8' } as const;
    return spawnSync('git', ['--no-optional-locks', ...args], options);
  }
}
