// A channel only moves forward: whole runs, with wrong clocks, odd commit dates and runs that overtake each other.

import { Channel } from '../../../lib/channel/channel';
import { listRuns } from '../../../lib/plan/runs';
import type { RunSummary } from '../../../lib/records/summary';
import { seeded } from '../../support/random';
import { makeWheel } from '../../support/wheels';
import { HOUR, historyOf, oneWheel, type Repositories, START, twoWheels } from '../repositories';

const latest = async ({ nightly }: Repositories) => (await nightly.findRelease('latest')).id;
const versions = ({ published }: RunSummary) => published.map(({ version }) => version).sort();

async function expectNewest(project: Repositories, { releaseId }: RunSummary) {
  expect([await latest(project), (await project.installed())?.release]).toEqual([releaseId, releaseId]);
}

describe.each([
  ['git', undefined],
  ['path', 'path: .'],
])('with a %s source', (_, source) => {
  test('a run whose clock was 8 hours fast does not stay the newest', async () => {
    const project = oneWheel({ source });
    project.time += 8 * HOUR * 1000;
    await project.run();
    project.time -= 8 * HOUR * 1000;
    project.commit();
    const second = await project.run();

    await expectNewest(project, second);
    expect(await listRuns(project.context, 1)).toEqual([second.id]);
    const promoted = await new Channel(project.channel('stable')).promote(project.nightly, 'latest', {
      prereleases: true,
    });
    expect(promoted.id).toBe(second.releaseId);
  });

  test('of two runs at once, the older code does not become the newest by ending last', async () => {
    const project = oneWheel({ source });
    const endOlder = await project.begin();
    project.commit();
    project.time += 60_000;
    const newer = await project.run();
    const older = await endOlder();

    await expectNewest(project, newer);
    expect((await project.nightly.recentReleases(5)).map(({ id }) => id)).toEqual([newer.releaseId, older.releaseId]);
  });
});

test('a run in a new work store is later than the release that it finds, whatever the clocks said', async () => {
  const project = oneWheel({ source: 'path: .' });
  project.time += 8 * HOUR * 1000;
  await project.run();
  for await (const { key } of project.context.work.list('started/')) await project.context.work.delete(key);
  project.time -= 8 * HOUR * 1000;
  project.commit();
  await expectNewest(project, await project.run());
});

test('two releases that are written at the same moment are ordered by their code', async () => {
  const project = oneWheel();
  const old = project.tip();
  project.commit();
  const ends = [await project.begin(), await project.begin({ refs: { core: old.hash } })];
  const [newer] = await Promise.all(ends.map((end) => end()));
  await expectNewest(project, newer!);
});

describe('a stamp', () => {
  test("is the commit's time while dates rise, and a night without a commit keeps it", async () => {
    const project = oneWheel();
    expect(versions(await project.run())).toEqual(['1.1.dev20260102000000']);
    project.commit();
    expect(versions(await project.run())).toEqual(['1.1.dev20260102010000']);
    expect(await project.run({ noCache: true })).toMatchObject({ nothingNew: true });
  });

  test.each([0, -HOUR])('rises for a commit that is dated %i seconds from its parent', async (seconds) => {
    const project = oneWheel();
    await project.run();
    project.commit('core', { time: START + seconds });
    expect(versions(await project.run())).toEqual(['1.1.dev20260102000001']);
    expect(await project.run({ noCache: true })).toMatchObject({ status: 'passed', nothingNew: true });
  });

  test("rises when one source gets a commit that is dated before the other's tip", async () => {
    const project = twoWheels();
    await project.run();
    project.commit('core', { time: START + 60 });
    const { published } = await project.run();
    expect(published.map(({ filename }) => filename.split('-py3')[0])).toEqual([
      'core-1.1.dev20260102010001',
      'rules-1.1.dev20260102010000',
    ]);
  });

  test('is raised in a trial run too, so the run that publishes tests nothing again', async () => {
    const project = oneWheel();
    await project.run();
    project.commit('core', { time: START });
    await project.run({ publish: false });
    await expectNewest(project, await project.run());
    expect(project.started).toEqual(['prepare']);
  });

  test('that was raised is also given to a cell that is added later', async () => {
    const project = oneWheel({ keys: 'matrix: { cuda: [a] }, index: "${{ matrix.cuda }}"' });
    await project.run();
    project.commit('core', { time: START });
    await project.run();
    project.description = project.description.replace('[a]', '[a, b]');
    expect(versions(await project.run())).toEqual(['1.1.dev20260102000001', '1.1.dev20260102000001']);
  });

  test('rises for a revert, though those files were published before', async () => {
    const project = oneWheel({ source: 'url: https://git.example/core.git, paths: [src]' });
    const { files } = project.tip();
    await project.run();
    project.commit();
    await project.run();
    project.commit('core', { files, time: START });
    await expectNewest(project, await project.run());
  });
});

describe('a run at another commit', () => {
  test('of the past is published below the newest', async () => {
    const project = oneWheel();
    const old = project.tip();
    project.commit();
    const newest = await project.run();
    expect(versions(await project.run({ refs: { core: old.hash } }))).toEqual(['1.1.dev20260102000000']);
    await expectNewest(project, newest);
  });

  test.each([
    ['of the past, with a later date', (project: Repositories) => project.tip().parent!.hash],
    [
      'of a branch that lacks the newest commit',
      (project: Repositories) => project.commit('core', { ref: 'feature', parent: project.tip().parent }).hash,
    ],
  ])('%s publishes nothing, since pip would take it, and says so', async (_, refOf) => {
    const project = oneWheel();
    project.commit('core', { time: START - HOUR });
    const newest = await project.run();
    const summary = await project.run({ refs: { core: refOf(project) } });
    expect(summary).toMatchObject({ status: 'passed', published: [] });
    expect(summary.reason).toContain(`Nothing was published. Release ${newest.releaseId} has newer code`);
    await expectNewest(project, newest);
  });

  test('of a branch that is ahead is the newest, until main moves', async () => {
    const project = oneWheel();
    await project.run();
    project.commit('core', { ref: 'feature', time: START + 99 * HOUR });
    await expectNewest(project, await project.run({ refs: { core: 'feature' } }));
    project.commit();
    await expectNewest(project, await project.run());
  });

  test('of a maintenance branch is published, and the higher version stays the newest', async () => {
    const project = oneWheel();
    const release = (ref: string) => project.run({ channel: 'stable', refs: { core: ref } });
    const base = project.tip();
    project.commit('core', { ref: 'v2.0', version: '2.0' });
    const two = await release('v2.0');
    project.commit('core', { ref: 'v1.0.1', version: '1.0.1', parent: base });
    expect(versions(await release('v1.0.1'))).toEqual(['1.0.1']);
    const stable = new Channel(project.channel('stable'));
    expect((await stable.findRelease('latest')).id).toBe(two.releaseId);

    project.commit('core', { ref: 'v3.0', version: '3.0', parent: base });
    const three = await release('v3.0');
    expect((await stable.findRelease('latest')).id).toBe(three.releaseId);
  });

  test("of a maintenance pipeline's own branch stays below a tag with a higher version", async () => {
    const project = oneWheel();
    project.commit('core', { ref: 'v2.0', version: '2.0' });
    const two = await project.run({ channel: 'stable', refs: { core: 'v2.0' } });
    project.commit('core', { version: '1.9.5' });
    expect(versions(await project.run({ channel: 'stable' }))).toEqual(['1.9.5']);
    expect((await new Channel(project.channel('stable')).findRelease('latest')).id).toBe(two.releaseId);
  });

  test('that is tagged with a higher version is published, though nightlies have gone past it', async () => {
    const project = oneWheel();
    const tagged = project.commit('core', { version: '2.0' });
    project.refs.set('core v2.0', tagged);
    project.commit('core', { version: '1.0' });
    await project.run();
    await expectNewest(project, await project.run({ refs: { core: 'v2.0' } }));
  });
});

describe('a force-push', () => {
  test('makes the new commit the newest, though its date is earlier', async () => {
    const project = oneWheel();
    const { parent } = project.commit();
    await project.run();
    project.commit('core', { parent, time: START - HOUR });
    await expectNewest(project, await project.run());
  });

  test('back to an older commit keeps the wheel that it has, and pip keeps the newer one', async () => {
    const project = oneWheel();
    const first = await project.run();
    const { parent } = project.commit();
    const second = await project.run();
    project.refs.set('core main', parent!);
    expect([versions(await project.run()), project.started]).toEqual([versions(first), ['prepare']]);
    await expectNewest(project, second);
  });

  test('that takes back a higher version counts once that version is yanked', async () => {
    const project = oneWheel();
    const { parent } = project.commit('core', { version: '2.0' });
    const wrong = await project.run();
    project.commit('core', { parent, version: '1.0' });
    await project.run();
    await expectNewest(project, wrong);
    await project.nightly.yank([wrong.published[0]!.filename]);
    project.commit();
    await expectNewest(project, await project.run());
  });

  test('that holds one source back does not stop the others', async () => {
    const project = twoWheels();
    const { parent } = project.commit('rules');
    await project.run();
    project.refs.set('rules main', parent!);
    project.commit('core');
    await expectNewest(project, await project.run());
  });
});

test('wheels that are published by hand go by their version, and hide no newer code', async () => {
  const project = oneWheel();
  const byHand = async (version: string) =>
    (await project.nightly.publishFiles([await makeWheel({ name: 'core', version })])).id;
  const old = project.tip();
  project.commit();
  const newest = await project.run();
  await byHand('0.9');
  expect(await latest(project)).toBe(newest.releaseId);
  const higher = await byHand('1.1');
  expect(await latest(project)).toBe(higher);

  const { releaseId } = await project.run({ refs: { core: old.hash } });
  const order = (await project.nightly.releases()).map(({ id }) => id);
  expect(order.filter((id) => [higher, newest.releaseId, releaseId].includes(id))).toEqual([
    higher,
    newest.releaseId,
    releaseId,
  ]);
});

describe('random histories', () => {
  const STEPS = 25;
  const SEEDS = Array.from({ length: 10 }, (_, seed) => seed);

  test.each(SEEDS)('seed %i: the newest release stays whole, and pip goes back only through a yank', async (seed) => {
    const random = seeded(seed);
    const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)]!;
    const project = twoWheels(pick(['dev', 'local']), 'matrix: { version: ["1.9", "2.0"] }');
    const channels = { nightly: project.nightly, stable: new Channel(project.channel('stable')) };
    const source = () => pick(['core', 'rules']);
    const date = () => START + (project.commits.size + pick([0, 0, 0, -1, -5, 30])) * HOUR;
    const commit = (name = source()) => project.commit(name, { time: date() });
    const past = (name = source()) => ({ refs: { [name]: pick(historyOf(project.tip(name))).hash } });
    const runs = [await project.run()];
    const unended: (() => Promise<RunSummary>)[] = [];

    const nightly = async () => {
      const summary = await project.run();
      runs.push(summary);
      expect([summary.status, summary.reason, await latest(project)]).toEqual(['passed', undefined, summary.releaseId]);
      if ((await project.nightly.yanked(summary.published)).length > 0) return;
      const chosen = [await project.installed('core'), await project.installed('rules')];
      expect(summary.published.map(({ filename }) => filename)).toEqual(
        expect.arrayContaining(chosen.map((wheel) => wheel?.filename)),
      );
    };
    const steps = {
      nightly,
      commit: () => commit() && nightly(),
      revert: () =>
        project.commit('rules', { time: date(), files: pick(historyOf(project.tip('rules'))).files }) && nightly(),
      forcePush: (name = source()) =>
        project.commit(name, { time: date(), parent: project.tip(name).parent }) && nightly(),
      begin: async () => commit() && unended.push(await project.begin()),
      end: () => unended.shift()?.(),
      past: () => project.run(past()),
      async fork(name = source()) {
        const { hash } = project.commit(name, { ref: 'refs/pull/7/head', time: date() });
        expect((await project.run({ refs: { [name]: hash } })).published).toEqual([]);
      },
      replay: async () => expect((await project.run({ replay: { run: pick(runs).id } })).published).toEqual([]),
      async yank() {
        const wheel = await project.installed(source());
        const wheels = (await project.nightly.list()).filter((other) => other.project === wheel?.project);
        const together = wheels.filter(({ release }) => release === wheel?.release);
        await project.nightly.yank(together.map(({ filename }) => filename));
      },
      async promote() {
        const wanted = pick(['latest', pick(runs).releaseId!]);
        await channels.stable.promote(project.nightly, wanted, { prereleases: true }).catch((error) => {
          expect(error.message).toMatch(/yanked|pruned|newer code/);
        });
      },
      prune: () => pick(Object.values(channels)).prune({ keep: 1, now: new Date(project.time) }),
    };

    /** The place in true time of each commit that pip's choice was built from. */
    const installedCode = async () => {
      const code = new Map<string, number>();
      for (const channel of Object.keys(channels)) {
        for (const [wheel, name] of [
          ['core', 'core'],
          ['core', 'rules'],
          ['rules', 'rules'],
        ] as const) {
          const hash = (await project.installed(wheel, channel))?.commits[name];
          code.set(`${channel} ${wheel} ${name}`, hash ? project.commits.get(hash)!.nth : -1);
        }
      }
      return code;
    };

    const done: string[] = [];
    let before = await installedCode();
    while (done.length < STEPS) {
      const [name, step] = pick(Object.entries(steps));
      done.push(name);
      project.time += pick([1, 1, 24, 8, -8]) * HOUR * 1000;
      await step();

      const after = await installedCode();
      const wentBack = [...after].filter(([key, nth]) => nth < before.get(key)! && name !== 'yank');
      expect({ done, wentBack }).toEqual({ done, wentBack: [] });
      before = after;
      for (const channel of Object.values(channels)) {
        if ((await channel.releases()).length === 0) continue;
        for (const wheel of (await channel.findRelease('latest')).wheels)
          expect(await channel.store.head(channel.locate(wheel).wheel.key)).toBeDefined();
      }
    }
  });
});
