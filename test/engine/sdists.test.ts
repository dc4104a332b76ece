import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import { linksAt, newChannel } from '../channel/support';
import { simulate } from './pipelines';

const pipeline = (keys: string) => `
wheels:
  core: { source: core, matrix: { cuda: [12, 13] }, ${keys} }
tests:
  unit: { matrix: { cuda: [12, 13] }, command: pytest }
`;
const VARIANTS = 'index: "cu${{ matrix.cuda }}"';
const SDIST = 'core-1.0.tar.gz';

function withVariants(keys = `${VARIANTS}, sdist: true`) {
  const simulation = simulate(pipeline(keys));
  return { simulation, channel: new Channel(simulation.channel()) };
}
const namesIn = (files: readonly { index?: string; filename: string }[]) =>
  files.map(({ index, filename }) => (index ? `${index}/` : '') + filename).sort();

test('a release holds one sdist for all of its cells, which no test installs and no line names', async () => {
  const { simulation, channel } = withVariants();
  const { published, install } = await simulation.run();
  expect(namesIn(published)).toEqual([SDIST, 'cu12/core-1.0-py3-none-any.whl', 'cu13/core-1.0-py3-none-any.whl']);
  expect(simulation.task('unit[cuda=12]').wheels).toHaveLength(1);
  expect(install?.map((line) => /example\/(\w+)/.exec(line)?.[1])).toEqual(['cu12', 'cu13']);
  expect(await channel.verify()).toMatchObject({ problems: [] });

  expect(await simulation.run({ noCache: true })).toMatchObject({ status: 'passed', nothingNew: true });
  expect(simulation.started).toEqual(['prepare', 'unit[cuda=12]', 'unit[cuda=13]']);
  expect(await simulation.run({ from: 'nightly@latest' })).toMatchObject({ status: 'passed' });
});

test('it is promoted, yanked and pruned with its wheels', async () => {
  const { simulation, channel } = withVariants();
  await simulation.run();
  const stable = newChannel();
  await stable.promote(channel, 'latest');
  expect(namesIn(await stable.yank([SDIST]))).toEqual([SDIST]);
  expect(await stable.yank(['core==1.0'])).toHaveLength(3);

  simulation.contents.core = 'next';
  for (const cuda of [12, 13]) simulation.behaviours[`core[cuda=${cuda}]`] = { version: '2.0' };
  await simulation.run();
  expect(namesIn((await channel.prune({ keep: 1 })).wheels)).toContain(SDIST);
  expect(namesIn(await channel.list())).toEqual(['core-2.0.tar.gz', expect.any(String), expect.any(String)]);
  expect([await channel.verify(), await stable.verify()]).toMatchObject([{ problems: [] }, { problems: [] }]);
});

test('a later cell of the same source keeps the published sdist, and other source is refused', async () => {
  const { simulation, channel } = withVariants();
  const first = await simulation.run({ wheels: 'core[cuda=12]' });
  simulation.behaviours['core[cuda=13]'] = { sourceDigest: sha256('other') };
  expect((await simulation.run({ wheels: 'core[cuda=13]' })).reason).toMatch(/tar\.gz is already in the channel/);
  expect((await simulation.run()).reason).toMatch(/put different files of the source into core-1\.0\.tar\.gz/);

  simulation.behaviours['core[cuda=13]'] = {};
  const second = await simulation.run({ wheels: 'core[cuda=13]', noCache: true });
  expect([second.published[1]?.sha256, (await channel.list()).length]).toEqual([first.published[1]?.sha256, 3]);
});

test('it can be added to published wheels, and left out again', async () => {
  const { simulation } = withVariants(VARIANTS);
  const without = simulation.description;
  const wheels = (await simulation.run()).published.map(({ sha256 }) => sha256);
  simulation.description = without.replace(VARIANTS, `${VARIANTS}, sdist: true`);
  const added = (await simulation.run()).published.map(({ sha256 }) => sha256);
  expect(added).toEqual([wheels[0], expect.any(String), wheels[1]]);
  simulation.description = without;
  expect((await simulation.run()).published.map(({ sha256 }) => sha256)).toEqual(wheels);
});

test('it is withheld with the last of its wheels', async () => {
  const simulation = simulate(
    'wheels: { core: { source: core, sdist: true } }\ntests: { t: { command: x, optional: true } }',
  );
  simulation.behaviours.t = { fail: 'command' };
  expect(await simulation.run()).toMatchObject({ status: 'passed', published: [] });
});

test("the main index's page leaves it to exact pins where all wheels are in variants", async () => {
  const { simulation, channel } = withVariants();
  await simulation.run();
  const [link, ...others] = await linksAt(channel.store, 'simple/core/index.html');
  expect([link?.text, link?.['data-yanked'], link?.['data-core-metadata'], others]).toEqual([
    SDIST,
    expect.stringContaining('variant index'),
    undefined,
    [],
  ]);
});
