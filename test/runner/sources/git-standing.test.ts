import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { git, makeRepository } from '../../support/git';
import { tempFolder } from '../../support/paths';
import { serve, serveGit } from '../../support/servers';
import { runPrepare, taskContext } from '../../support/task-context';

async function standing(url: string, ref?: string, ownRef?: string) {
  const task = { sources: { core: { kind: 'git' as const, url, ref } }, ownRefs: ownRef ? { core: ownRef } : {} };
  const { sources } = await runPrepare({ ...task, standing: 'history' });
  return sources.core?.standing;
}

describe('a repository with a branch, a tag and a pull request from a fork', () => {
  const repository = makeRepository({ a: '' });
  const aside = (ref: string) => {
    repository.git('checkout', '--quiet', '--detach', 'main');
    const commits = [repository.commit({ a: `${ref} 1` }), repository.commit({ a: `${ref} 2` })] as const;
    repository.git(
      ...(ref.startsWith('v') ? ['tag', '--annotate', '--message', ref, ref] : ['update-ref', ref, 'HEAD']),
    );
    repository.git('checkout', '--quiet', 'main');
    return commits;
  };
  const old = repository.git('rev-parse', 'HEAD');
  const tip = repository.commit({ a: 'main' });
  const [[belowFork, fork], [belowTag]] = [aside('refs/pull/7/head'), aside('v1.0')];
  aside('refs/heads/feature');
  repository.git('update-ref', 'refs/pull/8/head', 'feature');

  test.each([
    ['the default branch', undefined, undefined, 'own'],
    ["the default branch's tip by its hash, as a trigger names it", tip, undefined, 'own'],
    ["the file's branch by another name", 'refs/heads/feature', 'feature', 'own'],
    ['a commit that the file pins', old, old, 'own'],
    ['the default branch, where the file has another', 'main', 'feature', 'branch'],
    ['a pull request from a branch', 'refs/pull/8/head', undefined, 'branch'],
    ['an annotated tag', 'v1.0', undefined, 'tag'],
    ['an old commit', old, undefined, 'past'],
    ['a commit that only a tag keeps', belowTag, undefined, 'past'],
    ["a fork's pull request", 'refs/pull/7/head', undefined, 'none'],
    ["a fork's pull request by its short name, in the file", 'pull/7/head', 'pull/7/head', 'none'],
    ["a fork's commit by its hash", fork, undefined, 'none'],
    ["a fork's earlier commit", belowFork, undefined, 'none'],
  ])('%s', async (_, ref, ownRef, expected) => {
    expect(await standing(repository.url, ref, ownRef)).toBe(expected);
  });

  test.each([
    ['an old commit of the default branch', old, true],
    ['a tag', 'v1.0', true],
    ['another branch', 'feature', false],
    ["a fork's pull request", fork, false],
  ])('in the clone that a connection gives, whether %s may be published', async (_, ref, mayPublish) => {
    const clone = tempFolder();
    git(clone, 'clone', '--quiet', repository.url, '.');
    git(clone, 'fetch', '--quiet', 'origin', 'refs/pull/7/head');
    git(clone, 'checkout', '--quiet', '-B', 'main', fork);
    const sources = { core: { kind: 'git', url: 'https://git.example/core.git', ref, connection: 'github' } } as const;
    const context = taskContext({ env: { CODEBUILD_SRC_DIR_source_core: clone }, run: { host: 'aws' } });
    const description = { file: 'a', publishers: { tags: ['*'] } };
    expect((await runPrepare({ sources, description }, context)).description).toMatchObject({ mayPublish });
  });

  test('a clone that does not know the default branch says so, where it would otherwise never publish', async () => {
    const clone = tempFolder();
    git(clone, 'clone', '--quiet', repository.url, '.');
    git(clone, 'remote', 'set-head', 'origin', '--delete');
    const sources = {
      core: { kind: 'git', url: 'https://git.example/core.git', ref: old, connection: 'github' },
    } as const;
    const context = taskContext({ env: { CODEBUILD_SRC_DIR_source_core: clone }, run: { host: 'aws' } });
    const description = { file: 'a', publishers: { tags: [] } };
    await expect(runPrepare({ sources, description }, context)).rejects.toThrow('Give the option "branch"');
  });

  const overHttp = async () => `${(await serveGit(dirname(repository.folder))).url}/${basename(repository.folder)}`;
  const asPlainFiles = async () => {
    repository.git('update-server-info');
    const { url, requests } = await serve((request, response) => {
      const file = join(repository.folder, '.git', request.url!.split('?')[0]!);
      // The cap ends a git that would fetch without end.
      const isServed = existsSync(file) && requests.length < 300;
      response.writeHead(isServed ? 200 : 404).end(isServed ? readFileSync(file) : '');
    });
    return url;
  };

  test.each([
    ['a git server', overHttp],
    ['a server of plain files', asPlainFiles],
  ])("%s tells an old commit from a fork's", async (_, start) => {
    const url = await start();
    expect([await standing(url, old), await standing(url, 'refs/pull/7/head')]).toEqual(['past', 'none']);
  });

  test.each([
    ['refs/heads/feature', 'refs/remotes/origin/feature', 'own'],
    ['refs/pull/7/head', 'refs/remotes/pull/7/merge', 'none'],
    ['refs/pull/7/head', 'refs/remotes/origin/pr/7', 'none'],
  ])("a CI service's shallow clone of %s as %s, with a detached HEAD, is %s", async (ref, kept, expected) => {
    const clone = tempFolder();
    git(clone, 'init', '--quiet');
    git(clone, 'fetch', '--quiet', '--depth=1', repository.url, `${ref}:${kept}`);
    git(clone, 'checkout', '--quiet', '--detach', kept);
    expect(await standing(clone)).toBe(expected);
  });
});

test('a source that takes a folder as it is knows what is checked out there', async () => {
  const repository = makeRepository({ a: '' });
  const checkedOut = async (path = repository.folder) => {
    const asGit = { kind: 'git' as const, url: repository.folder };
    const task = { sources: { files: { kind: 'path' as const, path }, head: asGit, main: { ...asGit, ref: 'main' } } };
    const { sources } = await runPrepare(task, taskContext());
    return [sources.files?.checkedOut, sources.head?.checkedOut, sources.main?.checkedOut];
  };
  repository.git('checkout', '--quiet', '-b', 'fix/one');
  repository.commit({ a: 'fix' });
  expect(await checkedOut()).toEqual(['fix/one', 'fix/one', undefined]);
  repository.git('checkout', '--quiet', '--detach', 'main');
  expect(await checkedOut()).toEqual(['main', 'main', undefined]);
  const stray = repository.commit({ a: 'stray' });
  const plain = tempFolder();
  writeFileSync(join(plain, 'a'), '');
  expect(await checkedOut(plain)).toEqual([undefined, stray, undefined]);
});
