// Whole runs in which a wheel job's earlier work is found again, in the cache or in the channel.

import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { Channel } from '../../../lib/channel/channel';
import { type SealedAddress, workKeys } from '../../../lib/records/layout';
import { RunnerResult } from '../../../lib/records/result';
import type { RunSummary } from '../../../lib/records/summary';
import type { JobTask, Task } from '../../../lib/records/task';
import { createRecord } from '../../../lib/store/records';
import { markVersion } from '../../../lib/wheels/mark';
import { tempFolder } from '../../support/paths';
import { type Behaviour, Simulation, statuses } from '../../support/simulation';
import { CORE, DAY, simulate } from '../pipelines';

/** Its wheel jobs have the two halves of the real runner's, and never compile the same bytes twice. */
class Builder extends Simulation {
  /** The jobs that compiled in the latest run. */
  compiled: string[] = [];
  tags = (_: JobTask) => ['py3-none-any'];
  /** The platform that takes the place of `linux_x86_64`. */
  mendedTo = 'linux_x86_64';
  private compiles = 0;

  constructor(jobs: string) {
    super(tempFolder(), simulate(jobs).description);
  }

  override async perform(address: SealedAddress, task: Task): Promise<Behaviour> {
    if (task.kind === 'prepare') this.compiled = [];
    if (task.kind !== 'wheel') return super.perform(address, task);
    const behaviour = (this.behaviours[task.id] ?? {}) as Behaviour;
    const compiled = task.compiled ?? (await this.compile(task, behaviour));
    if (behaviour.fail) return super.perform(address, task);
    this.tasks.push(task);
    const wheels = await Promise.all(compiled.wheels.map((wheel) => this.finish(task, wheel)));
    await createRecord(this.context.work, workKeys.result(address), RunnerResult, {
      stored: [],
      startedAt: new Date(this.time).toISOString(),
      seconds: 30,
      phases: {},
      outputs: { wheels, installed: [], compiled, result: compiled.result },
    });
    return behaviour;
  }

  /** Nothing is left but the channels, as after a month without a run. */
  forget(): void {
    for (const folder of ['cache', '.cas/cache', 'blobs'])
      rmSync(join(this.folder, folder), { recursive: true, force: true });
  }

  /** Moves the channel's record of a job's build to the key that the first release would have used. */
  publishedByFirstRelease({ keys }: JobTask): void {
    const folder = join(this.folder, 'channels', 'nightly', 'builds');
    const [only = '', ...others] = readdirSync(folder);
    expect(others).toEqual([]);
    renameSync(join(folder, only), join(folder, `${keys.formerBuilds?.[0]}.json`));
    rmSync(join(this.folder, 'channels', 'nightly', '.cas', 'builds'), { recursive: true, force: true });
    this.forget();
  }

  private async compile(task: JobTask, { result }: Behaviour = {}): Promise<NonNullable<JobTask['compiled']>> {
    this.compiled.push(task.id);
    const wheels = this.tags(task).map(async (tag) => ({
      filename: `${task.id}-1.0-${tag}.whl`,
      ...(await this.store(`compile ${++this.compiles}`)),
    }));
    return { wheels: await Promise.all(wheels), against: {}, result: result ? await this.store(result) : undefined };
  }

  private async finish({ stamp, settings }: JobTask, { filename, ...blob }) {
    const [project, own, ...tag] = filename.split('-');
    const version = markVersion(own, {
      label: settings.label,
      stamp: stamp && { ...stamp, time: new Date(stamp.time * 1000) },
    });
    expect(await this.context.work.head(workKeys.blob(blob.sha256))).toBeDefined();
    return {
      filename: [project, version, ...tag].join('-').replace('linux_x86_64', this.mendedTo),
      project,
      version,
      metadata: await this.store(`Name: ${project}\nVersion: ${version}\n`),
      ...(version === own ? blob : await this.store(`${blob.sha256} as ${version}`)),
    };
  }

  private async store(text: string) {
    await this.context.work.create(workKeys.blob(sha256(text)), text);
    return { sha256: sha256(text), size: text.length };
  }
}

const withCore = (keys = '', rest = '') =>
  `wheels:\n  core: { source: core, ${keys} }\ntests:\n  unit: { command: pytest }\n${rest}`;
const filesOf = ({ published }: RunSummary) => published.map(({ filename, sha256 }) => [filename, sha256]).sort();

describe('a version that is published with one Linux tag', () => {
  const MENDED = 'manylinux_2_17_x86_64';
  async function published(platform: string) {
    const builder = new Builder(withCore());
    builder.tags = () => ['cp311-cp311-linux_x86_64'];
    builder.mendedTo = platform;
    await builder.run({ channel: 'stable' });
    builder.forget();
    builder.mendedTo = MENDED;
    return builder;
  }

  test('is not compiled or published again for the sake of another', async () => {
    const builder = await published('linux_x86_64');
    expect((await builder.run({ channel: 'stable' })).status).toBe('passed');
    expect(builder.compiled).toEqual([]);
    expect(await builder.listed('stable')).toEqual(['core-1.0-cp311-cp311-linux_x86_64.whl']);
  });

  test.each(['linux_x86_64', 'manylinux_2_5_x86_64'])('%s gets no other code under a mended tag', async (platform) => {
    const builder = await published(platform);
    builder.contents.core = 'edited';
    const { status, reason } = await builder.run({ channel: 'stable' });
    expect([status, reason]).toEqual(['failed', expect.stringContaining(`as core-1.0-cp311-cp311-${platform}.whl`)]);
    expect(await builder.listed('stable')).toHaveLength(1);
  });

  test.each(['cp312-cp312-linux_x86_64', `cp311-cp311-${MENDED}`])(
    'may gain a build that is tagged %s',
    async (tag) => {
      const builder = await published('linux_x86_64');
      builder.contents.core = 'edited';
      builder.tags = () => [tag];
      expect((await builder.run({ channel: 'stable' })).status).toBe('passed');
      expect(await builder.listed('stable')).toHaveLength(2);
    },
  );
});

describe('a release compiles nothing twice', () => {
  const SIBLINGS = `channels: { nightly: { stamp: dev } }
wheels:
  core: { source: core }
  rules: { source: rules, needs: [core] }
tests:
  unit: { command: pytest }`;

  test("the nightly's compiled wheels get their final names, and those bytes are tested", async () => {
    const builder = new Builder(SIBLINGS);
    await builder.run();
    expect(builder.compiled).toEqual(['core', 'rules']);
    const release = await builder.run({ channel: 'stable' });
    expect(builder.compiled).toEqual([]);
    expect(await builder.listed('stable')).toEqual([CORE, 'rules-1.0-py3-none-any.whl']);
    expect(builder.task('unit').wheels.map(({ filename, sha256 }) => [filename, sha256])).toEqual(filesOf(release));
  });

  test('a new commit compiles what depends on it', async () => {
    const builder = new Builder(SIBLINGS);
    await builder.run();
    builder.contents.rules = 'edited';
    await builder.run({ channel: 'stable' });
    expect(builder.compiled).toEqual(['rules']);
  });

  test('a new label is written into the compiled wheel, and does not extend its life', async () => {
    const builder = new Builder(withCore('label: a'));
    await builder.run();
    for (const [label, days, compiled] of [
      ['b', 6, []],
      ['c', 2, ['core']],
    ] as const) {
      builder.time += days * DAY;
      builder.description = builder.description.replace(/label: \w/, `label: ${label}`);
      expect((await builder.run()).published).toMatchObject([{ version: `1.0+${label}` }]);
      expect(builder.compiled).toEqual(compiled);
    }
  });

  test('--no-cache compiles, and its failure takes the compiled wheel back', async () => {
    const builder = new Builder(SIBLINGS);
    await builder.run();
    builder.behaviours.core = { fail: 'command' };
    await builder.run({ noCache: true, publish: false });
    expect(builder.compiled).toEqual(['core']);
    builder.behaviours.core = {};
    await builder.run({ channel: 'stable' });
    expect(builder.compiled).toEqual(['core', 'rules']);
  });
});

describe('a job that builds for two Pythons, one of whose tests is optional', () => {
  async function afterWithholding() {
    const builder = new Builder(withCore('', '  newer: { optional: true, command: pytest }'));
    builder.tags = () => ['cp311-none-any', 'cp312-none-any'];
    builder.behaviours.unit = { installs: (name) => name.includes('cp311') };
    const newer = { installs: (name: string) => name.includes('cp312') };
    builder.behaviours.newer = { ...newer, fail: 'tests-failed' };
    const first = await builder.run();
    expect(first.published).toHaveLength(1);
    builder.behaviours.newer = newer;
    return { builder, cp311: filesOf(first)[0] };
  }

  test.each([
    ['this release', (builder: Builder) => builder.forget()],
    ['the first release', (builder: Builder) => builder.publishedByFirstRelease(builder.task('core'))],
  ])('builds the wheel that %s withheld again, and keeps the published one', async (_, lapse) => {
    const { builder, cp311 } = await afterWithholding();
    lapse(builder);
    const second = await builder.run();
    expect(builder.compiled).toEqual(['core']);
    expect(filesOf(second)).toEqual([cp311, ['core-1.0-cp312-none-any.whl', expect.any(String)]]);
    builder.forget();
    expect(filesOf(await builder.run())).toEqual(filesOf(second));
    expect(builder.compiled).toEqual([]);
  });

  test('keeps the published one also when the cache holds a later build', async () => {
    const { builder, cp311 } = await afterWithholding();
    await builder.run({ noCache: true, publish: false });
    expect(filesOf(await builder.run())).toEqual([cp311, expect.anything()]);
    expect(builder.compiled).toEqual([]);
  });
});

describe('a published wheel', () => {
  test.each([
    ['this release', false],
    ['the first release', true],
  ])('of %s stands in for its job after "artifacts" is added', async (_, isFormer) => {
    const builder = new Builder(withCore());
    const first = await builder.run();
    if (isFormer) builder.publishedByFirstRelease(builder.task('core'));
    builder.description = builder.description.replace('source: core, ', '$&artifacts: [build.log]');
    const second = await builder.run();
    expect([statuses(second).core, filesOf(second)]).toEqual(['cached', filesOf(first)]);
  });

  test.each([
    ['this release', false],
    ['the first release', true],
  ])('for x86, of %s, does not stand in once the job moves to an ARM fleet', async (_, isFormer) => {
    const stack = { host: 'aws', fleets: { graviton: { architecture: 'aarch64' } } } as const;
    const builder = new Builder(withCore('compute: cpu-medium'));
    builder.tags = ({ machine }) => [`py3-none-linux_${machine.architecture}`];
    await builder.run({}, stack);
    if (isFormer) builder.publishedByFirstRelease(builder.task('core'));
    builder.description = builder.description.replace('cpu-medium', 'graviton');
    expect((await builder.run({}, stack)).published).toMatchObject([
      { filename: 'core-1.0-py3-none-linux_aarch64.whl' },
    ]);
  });

  test.each([
    ['the last release', false],
    ['the first release', true],
  ])(
    'of %s, which did not count the tags of submodules, is kept unless a build gives another name',
    async (_, isFormer) => {
      const builder = new Builder(withCore());
      const first = await builder.run();
      if (isFormer) builder.publishedByFirstRelease(builder.task('core'));
      builder.details.core = 'tag 1.0';
      expect(filesOf(await builder.run())).toEqual(filesOf(first));
      builder.forget();
      expect([statuses(await builder.run()).core, builder.compiled]).toEqual(['cached', []]);

      builder.details.core = 'tag 2.0';
      builder.tags = () => ['py2.py3-none-any'];
      expect((await builder.run()).published).toMatchObject([{ filename: 'core-1.0-py2.py3-none-any.whl' }]);
    },
  );

  test('goes through a checkInstall that is added later, as it is', async () => {
    const builder = new Builder(withCore('label: cu124', 'channels: { nightly: { stamp: dev } }'));
    const first = await builder.run();
    builder.forget();
    builder.description = builder.description.replace('label: cu124', '$&, checkInstall: true');
    builder.behaviours.core = { fail: 'check-install' };
    expect((await builder.run()).status).toBe('failed');
    builder.behaviours.core = {};
    expect(filesOf(await builder.run())).toEqual(filesOf(first));
    expect([builder.started, builder.compiled]).toEqual([['prepare', 'core', 'unit'], []]);
    expect(statuses(await builder.run())).toEqual({ core: 'cached', unit: 'cached' });
  });

  test('is kept when its job has to run again for its result', async () => {
    const builder = new Builder(
      withCore().replace('pytest', '$&, needs: [core], env: { A: "${{ Steps.core.Result }}" }'),
    );
    builder.behaviours.core = { result: '1' };
    const first = await builder.run();
    builder.forget();
    expect(filesOf(await builder.run())).toEqual(filesOf(first));
    expect(builder.compiled).toEqual(['core']);
  });

  test('that is yanked is passed over by "from", with a warning, whether the run passes or not', async () => {
    const builder = new Builder(withCore('', 'channels: { stable: { stamp: local } }'));
    const older = await builder.run({ channel: 'stable' });
    builder.contents.core = 'edited';
    builder.time += DAY;
    const newer = await builder.run({ channel: 'stable' });
    const { filename } = newer.published[0]!;
    await new Channel(builder.channel('stable')).yank([filename]);

    const latest = await builder.run({ from: 'stable@latest', noCache: true });
    expect(builder.task('unit').wheels).toMatchObject([{ sha256: older.published[0]!.sha256 }]);
    expect(latest.warnings).toContainEqual(expect.stringMatching(/yanked/));

    builder.behaviours.unit = { fail: 'tests-failed' };
    const named = await builder.run({ from: `stable@${newer.releaseId}`, noCache: true });
    expect(builder.task('unit').wheels).toMatchObject([{ filename }]);
    expect(named.warnings).toContainEqual(expect.stringContaining(filename));
  });
});
