import { sha256 } from '../../lib/base/hash';
import type { RunInput } from '../../lib/records/input';
import { oneWheel, type Repositories } from './repositories';

describe('what is published', () => {
  test.each([
    ['git', undefined],
    ['path', 'path: .'],
  ])('a replay of a %s source passes, publishes nothing and says why', async (_, source) => {
    const project = oneWheel({ source });
    const old = await project.run();
    project.commit();
    project.time += 60_000;
    const { releaseId } = await project.run();
    const before = await project.listed();

    project.time += 60_000;
    const replay = await project.run({ replay: { run: old.id }, noCache: true });
    expect(replay).toMatchObject({ status: 'passed', published: [], reason: expect.stringMatching(/replay of run/) });
    expect([await project.listed(), (await project.nightly.findRelease('latest')).id]).toEqual([before, releaseId]);
    await expect(project.run({ replay: { run: old.id }, publish: true })).rejects.toThrow(/cannot publish/);
  });

  test("a fork's commit is tested and not published, until it is merged", async () => {
    const project = oneWheel();
    const fork = project.commit('core', { ref: 'refs/pull/7/head' });
    const summary = await project.run({ refs: { core: 'refs/pull/7/head' }, publish: true });
    expect(summary).toMatchObject({ status: 'passed', published: [] });
    expect(summary.reason).toContain(`${fork.hash.slice(0, 12)} of core is on no branch or tag`);
    expect([project.started, await project.listed()]).toEqual([['prepare', 'core', 'unit'], []]);

    project.refs.set('core main', fork);
    const merged = await project.run();
    expect([merged.published.length, merged.reason]).toEqual([1, undefined]);
  });

  test("a fork's commit does not fail because its version is published already", async () => {
    const project = oneWheel();
    await project.run({ channel: 'stable' });
    for (const [ref, status] of [
      ['refs/pull/7/head', 'passed'],
      ['feature', 'failed'],
    ] as const) {
      project.commit('core', { ref });
      expect((await project.run({ channel: 'stable', refs: { core: ref } })).status).toBe(status);
    }
  });
});

describe('cacheDirs', () => {
  const saved = (name: string) => ({ sha256: sha256(name), size: 1 });

  /** Builds a new commit of a ref, which saves `cacheDirs` of that name, and gives those that it started from. */
  async function build(project: Repositories, ref: string, input: RunInput = {}) {
    project.commit('core', { ref });
    project.behaviours.core = { seen: { cacheDirs: saved(ref) } };
    await project.run({ refs: { core: ref }, publish: false, ...input });
    return project.task('core').cacheDirs;
  }

  test.each([
    ['feature', 'main'],
    ['refs/pull/7/head', 'main'],
    ['v1.0', undefined],
  ])('a run at %s reads them, and the next run of main gets those of %s', async (ref, writer) => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    await build(project, 'main');
    expect(await build(project, ref)).toEqual(saved('main'));
    expect(await build(project, 'main')).toEqual(writer && saved(writer));
  });

  test('those of a tag go to a later commit of its history', async () => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    await build(project, 'v1.0');
    project.refs.set('core main', project.tip('core', 'v1.0'));
    expect(await build(project, 'main')).toEqual(saved('v1.0'));
  });

  test.each(['v0.9', 'maintenance'])("%s, which lacks main's last commit, starts without main's", async (ref) => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    project.commit('core', { ref });
    await build(project, 'main');
    expect(await build(project, ref)).toBeUndefined();
  });

  test('main keeps its own through a force-push', async () => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    await build(project, 'main');
    project.refs.set('core main', project.tip().parent!);
    expect(await build(project, 'main')).toEqual(saved('main'));
  });

  test('a folder gets only those of the branch that is checked out in it', async () => {
    const project = oneWheel({ source: 'path: .', keys: 'cacheDirs: [build]' });
    const found = [];
    for (const branch of ['feature', 'feature', 'main']) {
      project.checkedOut = branch;
      found.push(await build(project, 'main', { refs: {} }));
    }
    expect(found).toEqual([undefined, saved('main'), undefined]);
  });

  test('a run without the cache reads none', async () => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    await build(project, 'main');
    expect(await build(project, 'main', { noCache: true })).toBeUndefined();
  });

  test("an attempt goes on from those of its own run's lost attempt, even on a branch", async () => {
    const project = oneWheel({ keys: 'cacheDirs: [build]' });
    project.commit('core', { ref: 'feature' });
    project.behaviours.core = { fail: 'infrastructure', seen: { cacheDirs: saved('half') } };
    await project.run({ refs: { core: 'feature' }, noCache: true });
    expect(project.task('core')).toMatchObject({ attempt: 3, cacheDirs: saved('half') });
    expect(await build(project, 'main')).toBeUndefined();
  });
});
