import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import type { TaskContext } from '../../../lib/runner/context';
import type { GitSource } from '../../../lib/runner/sources/git-client';
import { COMMIT_TIME, git, makeRepository } from '../../support/git';
import { tempFolder } from '../../support/paths';
import { serve, serveGit } from '../../support/servers';
import { contentsOf, logOf, runPrepare, takeSnapshot, taskContext } from '../../support/task-context';

const snapshot = (source: Omit<GitSource, 'kind'>, context?: TaskContext) =>
  takeSnapshot({ kind: 'git', ...source }, context);
const failure = (code: string, text: string | RegExp) => ({ code, message: expect.stringMatching(text) });

const hasLfs = spawnSync('git', ['lfs', 'version']).status === 0;
if (!hasLfs) process.stderr.write('Skipping the LFS test: it needs git-lfs, which .ci/install-programs installs.\n');

describe('a ref', () => {
  const root = tempFolder();
  const repository = makeRepository({ file: 'first' }, join(root, 'repo'));
  const commits: Record<string, string> = {};
  let url: string;

  beforeAll(async () => {
    commits.first = repository.git('rev-parse', 'HEAD');
    repository.git('tag', '--annotate', '--message', 'One', 'v1.0');
    commits.untagged = repository.commit({ file: 'untagged' });
    for (const [file, ref] of Object.entries({
      branch: 'refs/heads/feat/é',
      pull: 'refs/pull/7/head',
      hex: 'refs/heads/beef',
    })) {
      repository.git('checkout', '--detach', commits.untagged);
      commits[file] = repository.commit({ file });
      repository.git('update-ref', ref, 'HEAD');
    }
    repository.git('tag', 'v2.0');
    repository.git('checkout', 'main');
    commits.head = repository.commit({ file: 'head' });
    url = `${(await serveGit(root)).url}/repo`;
  });

  test.each<[string, string, () => string | undefined]>([
    ['nothing', 'head', () => undefined],
    ['a branch', 'branch', () => 'feat/é'],
    ['a branch that looks like a hash', 'hex', () => 'beef'],
    ['a tag', 'first', () => 'v1.0'],
    ['a pull request', 'pull', () => 'refs/pull/7/head'],
    ['the commit of a pull request', 'pull', () => commits.pull],
    ["that commit in CodeBuild's spelling", 'pull', () => `refs/pull/7/head^{${commits.pull}}`],
    ['a short commit', 'untagged', () => commits.untagged!.slice(0, 7).toUpperCase()],
  ])('may be %s', async (_, file, ref) => {
    const taken = await snapshot({ url, ref: ref() });
    expect(taken).toMatchObject({ commit: commits[file], commitTime: COMMIT_TIME, files: { file } });
    expect(git(taken.folder, 'for-each-ref', '--format=%(refname:short)')).toBe(file === 'hex' ? 'v1.0\nv2.0' : 'v1.0');
  });

  test('gives one identity however it is spelt, and a clean checkout that describes itself', async () => {
    const taken = await Promise.all(
      ['main', commits.head, commits.head!.slice(0, 8)].map((ref) => snapshot({ url, ref })),
    );
    expect(new Set(taken.map(({ identity }) => identity)).size).toBe(1);
    for (const { folder } of taken) {
      expect(git(folder, 'describe', '--dirty', '--tags', '--long')).toBe(`v1.0-2-g${commits.head!.slice(0, 7)}`);
      expect(git(folder, 'rev-parse', '--is-shallow-repository')).toBe('false');
    }
  });

  test.each(['mian', 'abcdef12', 'f'.repeat(40), 'a:b', 'feat/*', 'main~1', '--all'])(
    '%s is refused by name',
    async (ref) => {
      await expect(snapshot({ url, ref })).rejects.toMatchObject({
        code: 'source',
        message: expect.stringContaining(`"${ref}"`),
      });
    },
  );

  test('tells a wrong address from a server that is down', async () => {
    await expect(snapshot({ url: `${url}-typo` })).rejects.toMatchObject(
      failure('source', /^Source my-src: .*not found/),
    );
    const down = await serve((_, response) => response.writeHead(503).end());
    await expect(snapshot({ url: `${down.url}/repo` })).rejects.toMatchObject(failure('infrastructure', /503/));
    const rude = await serve((request) => request.socket.destroy());
    await expect(snapshot({ url: `${rude.url}/repo` })).rejects.toMatchObject(failure('infrastructure', /git failed/));
  });
});

test('on AWS, a folder beside the pipeline file is refused with the fix', async () => {
  await expect(snapshot({ url: '.' }, taskContext({ run: { host: 'aws' } }))).rejects.toMatchObject(
    failure('source', /is a folder.*https:/),
  );
});

test('the identity follows the tags in the history, and no others', async () => {
  const repository = makeRepository({ a: '1' });
  const identity = async () => (await snapshot({ url: repository.url, ref: 'main' })).identity;
  const before = await identity();
  repository.git('checkout', '-b', 'next');
  repository.commit({ a: '2' });
  repository.git('tag', 'v2');
  expect(await identity()).toBe(before);
  repository.git('tag', 'v1', 'main');
  expect(await identity()).not.toBe(before);
});

test('with paths, only those files are kept and count', async () => {
  const repository = makeRepository({ 'qa/gen.py': '1', 'qa/util.py': '2', 'qa/notes.md': '3', 'src/big': '4' });
  const source = { url: repository.folder, paths: ['qa/*.py'] };
  const first = await snapshot(source);
  expect(contentsOf(first.folder, '')).toEqual({ 'qa/gen.py': '1', 'qa/util.py': '2' });
  const commit = repository.commit({ 'src/big': '5' });
  expect(await snapshot(source)).toMatchObject({ identity: first.identity, commit });
  repository.commit({ 'qa/gen.py': '6' });
  expect((await snapshot(source)).identity).not.toBe(first.identity);
});

test("neither the user's settings nor the variables of a hook change a checkout", async () => {
  const repository = makeRepository({ 'a b.txt': 'one\ntwo\n' }, join(tempFolder(), 'my repo é'));
  symlinkSync('a b.txt', join(repository.folder, 'link'));
  repository.commit();
  const other = makeRepository();
  const HOME = tempFolder({ '.gitconfig': '[core]\nautocrlf = true\nsymlinks = false\n[log]\nshowSignature = true\n' });
  const context = taskContext({ env: { HOME, GIT_DIR: join(other.folder, '.git'), GIT_WORK_TREE: other.folder } });
  expect((await snapshot({ url: repository.url }, context)).files).toEqual({
    'a b.txt': 'one\ntwo\n',
    link: '-> a b.txt',
  });
  expect(other.git('remote')).toBe('');
});

function withSubmodules(root = tempFolder()) {
  makeRepository({ 'inner.h': 'inner' }, join(root, 'inner'));
  const library = makeRepository({ 'lib.h': 'pinned' }, join(root, 'library'));
  library.git('submodule', 'add', '../inner', 'inner');
  library.commit();
  const app = makeRepository({ 'setup.py': 'app' }, join(root, 'app'));
  app.git('submodule', 'add', '../library', 'third party/lib');
  app.commit();
  library.commit({ 'lib.h': 'newer' });
  return app;
}
const SUBMODULE_FILES = { 'third party/lib/lib.h': 'pinned', 'third party/lib/inner/inner.h': 'inner' };

test('submodules come at their pinned commits, to any depth', async () => {
  const { files, folder } = await snapshot({ url: withSubmodules().folder });
  expect(files).toMatchObject(SUBMODULE_FILES);
  expect(git(folder, 'status', '--porcelain')).toBe('');
});

test("the identity follows the tags in a submodule's history, and a job sees no other ref of it", async () => {
  const root = tempFolder();
  const url = withSubmodules(root).folder;
  const before = await snapshot({ url });
  git(join(root, 'library'), 'tag', 'later');
  expect(await snapshot({ url })).toMatchObject({ identity: before.identity });
  git(join(root, 'inner'), 'tag', '2.0');
  const after = await snapshot({ url });
  expect(after.identity).not.toBe(before.identity);
  expect([before.formerIdentity, after.formerIdentity]).toEqual([undefined, before.identity]);
  expect(git(join(after.folder, 'third party/lib/inner'), 'describe', '--tags')).toBe('2.0');
  expect(git(join(after.folder, 'third party/lib'), 'for-each-ref')).toBe('');
});

test('an unchanged checkout is stored once, and again if its archive is damaged', async () => {
  const repository = withSubmodules();
  const context = taskContext();
  const blobs = join(context.port.location, 'blobs');
  const { archive, checkout } = await snapshot({ url: repository.url }, context);
  const again = () =>
    takeSnapshot({ kind: 'git', url: repository.url }, context, { checkouts: { [checkout!]: archive } });
  const stored = readdirSync(blobs);
  repository.git('gc', '--quiet');
  expect((await again()).archive).toEqual(archive);
  expect(readdirSync(blobs)).toEqual(stored);

  writeFileSync(join(blobs, archive.sha256), Buffer.alloc(statSync(join(blobs, archive.sha256)).size));
  expect((await again()).files).toMatchObject(SUBMODULE_FILES);
  repository.commit({ 'setup.py': 'next' });
  expect((await again()).files['setup.py']).toBe('next');
});

test('the parts of one repository get one commit, though its branch moves between their fetches', async () => {
  const repository = makeRepository({ 'src/a': '1', 'tests/b': '1' });
  const first = repository.git('rev-parse', 'HEAD');
  const second = repository.commit({ 'src/a': '2', 'tests/b': '2' });
  const other = makeRepository({}, join(tempFolder(), 'other'));
  other.git('fetch', '--quiet', repository.folder, 'main');
  other.git('reset', '--hard', first);
  other.git('branch', 'ahead', second);
  repository.git('branch', 'behind', first);
  // The first fetch is answered by a copy of the repository whose branch is a commit behind.
  const HOME = tempFolder();
  const answer = `f() { mkdir ${HOME}/asked 2>/dev/null && set -- ${other.folder}; git upload-pack "$1"; }; f`;
  git(HOME, 'config', '--file', '.gitconfig', 'remote.origin.uploadpack', answer);
  const part = (path: string) => ({ kind: 'git' as const, url: repository.folder, paths: [path] });
  const task = { sources: { native: part('src'), tests: part('tests') } };
  const { sources } = await runPrepare(task, taskContext({ env: { HOME } }));
  expect(existsSync(join(HOME, 'asked'))).toBe(true);
  expect(sources.tests!.commit).toBe(sources.native!.commit);
});

describe('a shallow clone', () => {
  const root = tempFolder();
  const MAX_FETCHES = 20;
  let head: string;
  let served: string;
  let requests = 0;

  // A wrong fetch from a shallow clone starts fetches without end, so both ways of reaching this one stop answering.
  const cappedContext = () => {
    requests = 0;
    const HOME = tempFolder({ calls: '' });
    const capped = `echo >> ${HOME}/calls; [ $(wc -l < ${HOME}/calls) -lt ${MAX_FETCHES} ] && git upload-pack`;
    git(HOME, 'config', '--file', '.gitconfig', 'remote.origin.uploadpack', capped);
    const fetches = () => requests + readFileSync(join(HOME, 'calls')).length;
    return { context: taskContext({ env: { HOME } }), fetches };
  };

  beforeAll(async () => {
    const full = makeRepository({ a: '1' }, join(root, 'full'));
    full.git('tag', 'v1');
    head = full.commit({ a: '2' });
    git(root, 'clone', '--depth=1', full.url, 'shallow');
    const { url } = await serveGit(root);
    const capped = await serve((request, response) => {
      if (request.method === 'GET' && ++requests >= MAX_FETCHES) response.writeHead(404).end();
      else {
        const { method, headers } = request;
        const relay = (answer: IncomingMessage) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers));
        request.pipe(httpRequest(url + request.url, { method, headers }, relay));
      }
    });
    served = capped.url;
  });

  test.each<[string, () => Omit<GitSource, 'kind'>]>([
    ['a folder', () => ({ url: join(root, 'shallow') })],
    ['a file URL, at a short commit', () => ({ url: `file://${root}/shallow`, ref: head.slice(0, 8) })],
    ['a server', () => ({ url: `${served}/shallow` })],
    ['a server, at a short commit', () => ({ url: `${served}/shallow`, ref: head.slice(0, 8) })],
  ])('works as %s, with a warning', async (_, source) => {
    const { context, fetches } = cappedContext();
    const taken = await snapshot(source(), context);
    expect(taken).toMatchObject({ commit: head, files: { a: '2' } });
    expect(git(taken.folder, 'log', '--format=%H')).toBe(head);
    expect(logOf(context)).toMatch(/Warning \(shallow-source\).*tags may be missing/);
    expect(fetches()).toBeLessThan(5);
  });

  test('works as a submodule', async () => {
    const app = makeRepository({}, join(root, 'app'));
    app.git('submodule', 'add', '../shallow', 'library');
    app.commit();
    for (const url of [`${served}/app`, app.folder, app.url]) {
      const { context, fetches } = cappedContext();
      expect((await snapshot({ url }, context)).files['library/a']).toBe('2');
      expect(fetches()).toBeLessThan(8);
    }
  });

  test('has another identity than the whole history, in which a job counts more commits', async () => {
    const full = makeRepository();
    full.commit();
    const cut = tempFolder();
    git(cut, 'clone', '--depth=1', full.url, '.');
    const { identity } = await snapshot({ url: full.url });
    const taken = await snapshot({ url: cut }, cappedContext().context);
    expect(taken.identity).not.toBe(identity);
    expect(taken.formerIdentity).toBe(identity);
  });

  test('is not what a full clone is taken for', async () => {
    const { context } = cappedContext();
    const { folder } = await snapshot({ url: `${served}/full` }, context);
    expect(git(folder, 'describe', '--tags')).toMatch(/^v1-1-/);
    expect(logOf(context)).not.toContain('Warning');
  });
});

test('a SHA-256 repository works, from a folder and from a server', async () => {
  const root = tempFolder();
  const repository = makeRepository({ a: '1' }, join(root, 'repo'), 'sha256');
  const commit = repository.git('rev-parse', 'HEAD');
  const url = `${(await serveGit(root)).url}/repo`;
  for (const source of [{ url: repository.folder }, { url }, { url, ref: commit }]) {
    expect(await snapshot(source)).toMatchObject({ commit, files: { a: '1' } });
  }
});

test('a server of plain files works', async () => {
  const repository = makeRepository({ a: '1' });
  repository.git('update-server-info');
  const { url, requests } = await serve((request, response) => {
    // The cap ends a git that would fetch without end.
    if (requests.length > 30) return void response.writeHead(404).end();
    const file = join(repository.folder, '.git', request.url!.split('?')[0]!);
    response.writeHead(existsSync(file) ? 200 : 404).end(existsSync(file) ? readFileSync(file) : '');
  });
  expect((await snapshot({ url })).files).toEqual({ a: '1' });
  expect(requests.length).toBeLessThan(20);
});

test('a nested repository that .gitmodules does not list is an empty folder, as in a clone', async () => {
  const app = withSubmodules();
  makeRepository({ b: '1' }, join(app.folder, 'stray'));
  app.commit();
  const { files, folder } = await snapshot({ url: app.folder });
  expect(files).toMatchObject(SUBMODULE_FILES);
  expect(readdirSync(join(folder, 'stray'))).toEqual([]);
});

describe('a private repository', () => {
  const TOKEN = 'ghp_s3cr3t/t0ken+$(x)%s';
  const root = tempFolder();
  const secret = 'ci/github-token';
  let url: string;
  beforeAll(async () => {
    withSubmodules(root);
    url = `${(await serveGit(root, `x-access-token:${TOKEN}`)).url}/app`;
  });

  test('gets its token, which then is in no log, argument list, snapshot, record or file', async () => {
    const HOME = tempFolder();
    git(HOME, 'config', '--file', '.gitconfig', 'trace2.eventTarget', join(HOME, 'commands'));
    git(HOME, 'config', '--file', '.gitconfig', 'credential.helper', 'store');
    const env = { HOME, CI_GITHUB_TOKEN: `${TOKEN}\r\n`, GIT_TRACE_CURL: join(HOME, 'curl'), GIT_TRACE_REDACT: '0' };
    const context = taskContext({ env });
    const { folder, files, ...record } = await snapshot({ url, secret }, context);
    expect(files).toMatchObject(SUBMODULE_FILES);
    // The trace has the arguments of every process that git started, the credential helper among them.
    expect(readFileSync(join(HOME, 'commands'), 'utf8')).toContain('$GPU_WHEELS_GIT_TOKEN');

    const left = JSON.stringify([
      logOf(context),
      record,
      ...[HOME, folder, context.port.location].map((at) => contentsOf(at, '')),
    ]);
    expect(left).not.toContain('s3cr3t');
    expect(left).not.toContain(Buffer.from(`x-access-token:${TOKEN}`).toString('base64'));
  });

  test('takes JSON with a user name', async () => {
    const server = await serveGit(root, 'deploy:pa ss');
    const env = { CI_GITHUB_TOKEN: '\uFEFF{ "Username": "deploy", "password": "pa ss" }' };
    expect((await snapshot({ url: `${server.url}/inner`, secret }, taskContext({ env }))).files).toEqual({
      'inner.h': 'inner',
    });
  });

  test("takes the user's own credentials where the secret is not set", async () => {
    const stored = url.replace('//', `//x-access-token:${encodeURIComponent(TOKEN)}@`).replace('/app', '\n');
    const HOME = tempFolder({ '.gitconfig': '[credential]\nhelper = store\n', '.git-credentials': stored });
    expect((await snapshot({ url, secret }, taskContext({ env: { HOME } }))).files).toMatchObject(SUBMODULE_FILES);
  });

  test('says what to do about a missing or wrong token, and never asks', async () => {
    const HOME = tempFolder();
    const ask = `touch ${HOME}/asked`;
    git(HOME, 'config', '--file', '.gitconfig', 'core.askPass', ask);
    const env = { HOME, GIT_ASKPASS: ask, SSH_ASKPASS: ask };
    await expect(snapshot({ url }, taskContext({ env }))).rejects.toMatchObject(
      failure('source', /prompts disabled\n.*clone it here/),
    );
    await expect(snapshot({ url }, taskContext({ run: { host: 'aws' } }))).rejects.toThrow('needs a "secret"');
    const wrong = taskContext({ env: { CI_GITHUB_TOKEN: 'wrong-token' } });
    await expect(snapshot({ url, secret }, wrong)).rejects.toMatchObject(
      failure('source', /Authentication failed.*\n.*secret may read/),
    );
    expect(existsSync(join(HOME, 'asked'))).toBe(false);
  });

  test('gives its token to no other host, be it for a submodule or after a redirect', async () => {
    const other = await serveGit(root, `x-access-token:${TOKEN}`);
    const mixed = makeRepository({}, join(root, 'mixed'));
    mixed.git('submodule', 'add', '../inner', 'inner');
    mixed.git('config', '--file', '.gitmodules', 'submodule.inner.url', `${other.url}/inner`);
    mixed.commit();
    const moved = await serve((request, response) =>
      response.writeHead(302, { location: other.url + request.url }).end(),
    );

    for (const address of [url.replace('/app', '/mixed'), `${moved.url}/inner`]) {
      const context = taskContext({ env: { CI_GITHUB_TOKEN: TOKEN } });
      await expect(snapshot({ url: address, secret }, context)).rejects.toThrow('only to its own host');
    }
    expect(new Set(other.requests.map(({ authorization }) => authorization))).toEqual(new Set([undefined]));
  });

  test("fetches its host's SSH submodules with the token", async () => {
    const ssh = makeRepository({}, join(root, 'ssh'));
    ssh.git('submodule', 'add', '../inner', 'inner');
    ssh.git('config', '--file', '.gitmodules', 'submodule.inner.url', 'git@127.0.0.1:inner');
    ssh.commit();
    const context = taskContext({ env: { CI_GITHUB_TOKEN: TOKEN, GIT_SSH_COMMAND: 'false' } });
    expect((await snapshot({ url: url.replace('/app', '/ssh'), secret }, context)).files['inner/inner.h']).toBe(
      'inner',
    );
  });

  (hasLfs ? test : test.skip)('brings its LFS files, once, in a checkout that is clean without git-lfs', async () => {
    const large = makeRepository({}, join(root, 'large'));
    large.git('lfs', 'install', '--local');
    large.git('lfs', 'track', '*.bin');
    large.commit({ 'model é.bin': 'weights', 'code.py': 'code' });
    const source = { url: url.replace('/app', '/large'), secret };
    const context = taskContext({ env: { CI_GITHUB_TOKEN: TOKEN } });
    const { files, folder } = await snapshot(source, context);
    expect(files['model é.bin']).toBe('weights');
    expect(Object.values(contentsOf(folder, '')).filter((text) => /weights|s3cr3t/.test(text))).toEqual(['weights']);
    expect(
      git(
        folder,
        '-c',
        'filter.lfs.process=',
        '-c',
        'filter.lfs.clean=',
        '-c',
        'filter.lfs.required=false',
        'status',
        '-s',
      ),
    ).toBe('');
    expect((await snapshot({ ...source, paths: ['*.bin'] }, context)).files).toEqual({ 'model é.bin': 'weights' });
  });
});

describe('a source with a connection', () => {
  test("is taken from CodeBuild's clone, at any ref, without that clone's settings", async () => {
    const root = tempFolder();
    const app = withSubmodules(root);
    app.git('tag', 'v1');
    app.git('checkout', '-b', 'next');
    const next = app.commit({ 'setup.py': 'next' });
    app.git('checkout', 'main');
    const server = await serveGit(root);
    const url = `${server.url}/app`;
    const direct = await snapshot({ url, ref: 'next' });
    const clone = direct.folder;
    git(clone, 'fetch', '--quiet', '--refetch', '--no-filter', app.folder, '+refs/heads/*:refs/remotes/origin/*');
    git(clone, 'checkout', '--quiet', 'origin/main');
    git(clone, 'config', 'http.extraHeader', 'Authorization: s3cr3t');
    server.requests.length = 0;

    const context = taskContext({ run: { host: 'aws' }, env: { CODEBUILD_SRC_DIR_source_my_src: clone } });
    const taken = await snapshot({ url, connection: 'github', ref: 'next' }, context);
    expect(taken).toMatchObject({
      commit: next,
      identity: direct.identity,
      files: { 'setup.py': 'next', ...SUBMODULE_FILES },
    });
    expect(JSON.stringify(contentsOf(taken.folder, ''))).not.toContain('s3cr3t');
    expect((await snapshot({ url, connection: 'github' }, context)).files['setup.py']).toBe('app');
    expect(server.requests).toEqual([]);
  });

  (hasLfs ? test : test.skip)('gets public LFS files, and says that private ones need a secret', async () => {
    const root = tempFolder();
    const large = makeRepository({}, join(root, 'large'));
    large.git('lfs', 'install', '--local');
    large.git('lfs', 'track', '*.bin');
    large.commit({ 'model.bin': 'weights' });
    const from = async (login?: string) =>
      snapshot(
        { url: `${(await serveGit(root, login)).url}/large`, connection: 'github' },
        taskContext({ run: { host: 'aws' }, env: { CODEBUILD_SRC_DIR_source_my_src: large.folder } }),
      );
    expect((await from()).files['model.bin']).toBe('weights');
    await expect(from('user:password')).rejects.toMatchObject(
      failure('source', /LFS files. Give this source a "secret"/),
    );
  });

  test('fails on AWS without that clone, and needs none locally', async () => {
    const source = { url: makeRepository({ a: '1' }).url, connection: 'github' };
    await expect(snapshot(source, taskContext({ run: { host: 'aws' } }))).rejects.toThrow(
      'CodeBuild has not cloned this source',
    );
    expect((await snapshot(source)).files).toEqual({ a: '1' });
  });
});
