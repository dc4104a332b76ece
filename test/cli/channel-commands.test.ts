import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { sha256 } from '../../lib/base/hash';
import { privateIndexAdvice } from '../../lib/channel/install/published';
import { yankNote } from '../../lib/channel/records/project';
import { linksAt, newChannel, release, shown } from '../channel/support';
import { tempFolder } from '../support/paths';
import { gpuWheels, mustRun } from '../support/programs';
import { makeWheel } from '../support/wheels';

async function json(...args: string[]) {
  const { code, stdout } = await gpuWheels([...args, '--json']);
  return { code, ...JSON.parse(stdout) };
}

async function twoNightlies() {
  const channel = newChannel();
  for (const n of [1, 2]) await release(channel, `r${n}`, [`demo 1.dev${n}`], { at: new Date(n), datedFolder: true });
  return { channel, location: channel.store.location };
}

test('publish takes a relative folder, warns of a lower version, and refuses other bytes', async () => {
  const cwd = tempFolder();
  const location = join(cwd, 'my index');
  const [high, low] = [
    await makeWheel({ name: 'demo', version: '2' }),
    await makeWheel({ name: 'demo', version: '1' }),
  ];
  const first = await gpuWheels(['publish', high, '--to', 'my index/', '--json'], { cwd });
  expect(JSON.parse(first.stdout)).toMatchObject({
    published: [{ filename: 'demo-2-py3-none-any.whl', sha256: sha256(readFileSync(high)) }],
    indexUrl: `${pathToFileURL(location)}/simple/`,
  });
  expect(await gpuWheels(['publish', low, '--to', location])).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Warning: demo 1 sorts below 2/),
  });
  const changed = await makeWheel({ name: 'demo', version: '2', files: { 'demo.py': '' } });
  expect(await json('publish', changed, '--to', location)).toMatchObject({ code: 1, error: { code: 'refused' } });
});

test('one bad wheel is bad input, and nothing is written', async () => {
  const folder = tempFolder({ 'bad-1-py3-none-any.whl': 'not a zip' });
  const wheels = [await makeWheel({ name: 'demo', version: '1' }), join(folder, 'bad-1-py3-none-any.whl')];
  const { code, stderr } = await gpuWheels(['publish', ...wheels, '--to', join(folder, 'index')]);
  expect({ code, stderr }).toEqual({
    code: 2,
    stderr: expect.stringMatching(/^[^\n]*bad-1-py3-none-any.whl[^\n]*\n$/),
  });
  expect(existsSync(join(folder, 'index'))).toBe(false);
});

test("publishing to a channel's index in place of the channel is bad input", async () => {
  const [{ location }, wheel] = [await twoNightlies(), await makeWheel({ name: 'demo', version: '2' })];
  expect(await gpuWheels(['publish', wheel, '--to', `${location}/simple/`])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('without "/simple"'),
  });
  expect((await json('publish', wheel, '--to', join(tempFolder(), 'simple'))).code).toBe(0);
});

test('yank, list and unyank', async () => {
  const { channel, location } = await twoNightlies();
  expect((await gpuWheels(['yank', location, 'demo==1.dev2', '--reason', 'wrong sums'])).stdout).toBe(
    'Yanked demo-1.dev2-py3-none-any.whl\n',
  );
  expect((await gpuWheels(['list', location, 'Demo'])).stdout.split('\n').slice(1)).toEqual([
    expect.stringMatching(/^demo-1.dev1-py3-none-any.whl +\d+ B +1970-01-01 00:00 +r1 +tested$/),
    expect.stringMatching(/ r2 +tested, yanked: wrong sums$/),
    '',
  ]);
  expect(await json('unyank', location, 'demo==1.dev2')).toMatchObject({ code: 0, wheels: [{ version: '1.dev2' }] });
  expect(await shown(channel, 'demo')).toEqual(['1.dev1', '1.dev2']);
  expect((await gpuWheels(['list', location, '--releases'])).stdout).toMatch(
    /^r2 .* done +1 job +demo 1.dev2\n {2}demo-1.dev2-\S+\n {4}Tested on +T4\nr1 /m,
  );
});

test("a yank's reason stays one line of text, for pip and in the terminal", async () => {
  const { channel, location } = await twoNightlies();
  const reason = 'wrong\u001b[2J\u001b]0;title\u0007\r\nsums';
  await gpuWheels(['yank', location, 'demo==1.dev2', '--reason', reason]);
  expect((await linksAt(channel.store, 'simple/demo/index.html'))[1]).toMatchObject({ 'data-yanked': 'wrong sums' });
  // A record may hold any reason.
  await channel.yank(['demo==1.dev1'], { reason });
  const rows = (await gpuWheels(['list', location])).stdout.trim().split('\n').slice(1);
  expect(rows).toEqual(Array(2).fill(expect.stringMatching(/yanked: wrong sums$/)));
  expect(yankNote({ filename: 'demo.whl', yanked: reason })).toBe('demo.whl is yanked (wrong sums)');
});

test('promote takes the latest release, and a pre-release only with --pre', async () => {
  const [{ location }, stable] = [await twoNightlies(), tempFolder()];
  expect((await json('promote', '--from', location, '--to', stable)).code).toBe(2);
  expect(await json('promote', '--from', location, '--to', stable, '--pre')).toMatchObject({ code: 0, release: 'r2' });
  expect((await json('list', stable, '--releases')).releases).toMatchObject([
    { provenance: { tests: [{ gpu: 'T4' }] } },
  ]);
});

test('prune says what it would delete and what it spares, and then does so', async () => {
  const { channel, location } = await twoNightlies();
  expect((await gpuWheels(['prune', location, '--older-than', '30d', '--dry-run'])).stdout).toMatch(
    /^Would delete demo-1.dev1-\S+\nWould delete the folder 1970-01-01\/\nKept demo 1.dev2: \d+ days old/,
  );
  expect(await json('prune', location, '--keep', '1')).toMatchObject({ code: 0, wheels: { length: 1 } });
  expect(await shown(channel, 'demo')).toEqual(['1.dev2']);
});

test('verify exits 1 until the channel is repaired', async () => {
  const { location } = await twoNightlies();
  rmSync(join(location, 'simple', 'demo', 'index.html'));
  expect(await gpuWheels(['verify', location])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^simple\/demo\/index.html: The page is missing.\n.*1 problem.\nAdd --repair/),
  });
  expect(await json('verify', location, '--repair')).toMatchObject({ code: 0, problems: [], repaired: { length: 1 } });
});

test.each([['list'], ['verify'], ['prune', '--keep', '1']])(
  '%s does not take a wrong folder for an empty channel',
  async (...[command, ...flags]) => {
    const { code, stderr } = await gpuWheels([command!, join(tempFolder(), 'typo'), ...flags]);
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringMatching(/^Nothing has been published to .*typo/),
    });
  },
);

test.each(['s3://wheels/my channel', "s3://wheels/it's $(true)"])(
  'the serve line for %s works as printed',
  async (place) => {
    const [, line] = /"(gpu-wheels .*)"/.exec(privateIndexAdvice(place))!;
    expect(await mustRun('bash', ['-c', `gpu-wheels() { printf '%s|' "$@"; }; ${line}`])).toBe(`serve|${place}|`);
  },
);
