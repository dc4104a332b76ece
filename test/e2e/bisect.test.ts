// Pipelines that break in each way that `bisect` can name. With real git, pip and podman.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lentPytest } from '../runner/jobs';
import { QUICK_BUILD, QUICK_PROJECT, releaseDep } from '../support/backend';
import { COMMIT_TIME, makeRepository } from '../support/git';
import { tempFolder, writeFiles } from '../support/paths';
import { deriveImage, describeWithPodman } from '../support/podman';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';
import { nightly } from './nightly';

const BROKEN = { 'demo.py': 'answer = lambda: 43\n' };

/** A wheel from git, and a test that asks it for its answer. */
async function demo(settings = '') {
  const repository = makeRepository(QUICK_PROJECT);
  const pipeline = nightly(`
sources: { demo: { url: "${repository.url}" } }
wheels: { demo: { source: demo, ${QUICK_BUILD} } }
channels: { nightly: { stamp: local } }
tests:
  unit: { compute: cpu-small, results: exit-code, command: 'python -c "import demo; assert demo.answer() == 42"' ${settings} }
`);
  await releaseDep(pipeline.index, '1.0');
  return { repository, ...pipeline };
}

/** A job that builds nothing, and so is quick to probe. */
function checking(command: string, files: Record<string, string> = { answer: '42' }) {
  const repository = makeRepository(files);
  const pipeline = nightly(`
sources: { demo: { url: "${repository.url}" } }
fixtures:
  unit: { source: demo, compute: cpu-small, command: ${JSON.stringify(`${command} > "$OUTPUT_DIR/found"`)} }
`);
  return { repository, ...pipeline };
}

test('one commit of 64 is found in at most 12 probes, though the search is capped and then interrupted', async () => {
  const { repository, json, start } = checking('grep 42 answer');
  expect(await json('run')).toMatchObject({ status: 'passed' });
  const commits = Array.from({ length: 64 }, (_, n) =>
    repository.commit({ notes: `${n}`, ...(n === 41 && { answer: '43' }) }, COMMIT_TIME + 1 + n),
  );
  expect(await json('run')).toMatchObject({ status: 'failed' });

  const capped = await json('bisect', '--max-probes', '3');
  expect(capped).toMatchObject({ code: 1, status: 'capped', probes: 3, culprit: null });
  expect(capped.stderr).toContain('The search takes at most 3 probes and no GPU minutes.');
  expect(capped.candidates).toHaveLength(32);

  const { child, output, ended } = start('bisect');
  await until(() => output.stderr.includes('Probe 5') || child.exitCode !== null);
  child.kill('SIGINT');
  expect((await ended).stdout).toContain('The search was interrupted.');

  const { code, culprit, probes, stderr } = await json('bisect');
  expect([code, culprit]).toEqual([0, { kind: 'commit', name: 'demo', from: commits[40], to: commits[41] }]);
  expect(probes).toBeLessThanOrEqual(12);
  expect(stderr.match(/from an earlier call/g)).toHaveLength(4);
}, 600_000);

test('one package of 4 that all moved is found in at most 8 probes, which build nothing', async () => {
  const names = Array.from({ length: 4 }, (_, n) => `lib${n}`);
  const { index, json } = await demo(`, install: [${names}]`);
  const release = (version: string, files: (name: string) => Record<string, string> | undefined) =>
    Promise.all(names.map((name) => makeWheel({ name, version, folder: index, files: files(name) })));
  await release('1.0', () => undefined);
  await json('run');
  await release('2.0', (name) => (name === 'lib2' ? { 'lib2.pth': 'import dep; dep.ANSWER = 43\n' } : undefined));
  expect(await json('run', '--no-cache')).toMatchObject({ status: 'failed' });

  const { culprit, probes } = await json('bisect');
  expect(culprit).toEqual({ kind: 'package', name: 'lib2', from: '1.0', to: '2.0' });
  expect(probes).toBeLessThanOrEqual(8);
  const { runs } = await json('runs');
  expect((await json('status', runs[0].id)).jobs).toContainEqual(
    expect.objectContaining({ id: 'demo', status: 'cached' }),
  );
}, 600_000);

test('with no pass to start from, --good names a tag, and commits that do not build are skipped', async () => {
  const { repository, json, cli } = await demo();
  repository.git('tag', 'v1');
  repository.commit({ 'backend.py': 'not Python' });
  repository.commit({ notes: 'It still does not build.' });
  const mended = repository.commit(QUICK_PROJECT);
  const guilty = repository.commit(BROKEN);
  await json('run');
  expect(await cli('bisect')).toMatchObject({ code: 2, stderr: expect.stringContaining('with --good') });
  const { culprit, stderr } = await json('bisect', '--good', 'v1');
  expect(culprit).toMatchObject({ from: mended, to: guilty });
  expect(stderr).toMatch(/skipped .* demo failed/);
}, 600_000);

test('a cause outside every lock blames no commit: neither passes, or the job is flaky', async () => {
  const weather = join(tempFolder({ weather: 'fine' }), 'weather');
  const repository = makeRepository({ notes: 'first' });
  const { json } = nightly(`
sources: { demo: { url: "${repository.url}" } }
fixtures:
  unit: { source: demo, compute: cpu-small, command: 'grep fine ${weather} notes > "$OUTPUT_DIR/found"' }
`);
  await json('run');
  repository.commit({ notes: 'second' });
  writeFileSync(weather, 'rain');
  await json('run');
  expect(await json('bisect')).toMatchObject({ code: 1, status: 'neither-passes', culprit: null });
  writeFileSync(weather, 'fine');
  expect(await json('bisect', '--restart')).toMatchObject({ code: 1, status: 'flaky', culprit: null });
});

test('a fault that was taken back is not blamed for the same fault of a later commit', async () => {
  const { repository, json } = checking('grep 42 answer');
  await json('run');
  const commits = ['42', '43', '43', '43', '42', '43', '43'].map((answer, n) =>
    repository.commit({ answer, notes: `${n}` }),
  );
  await json('run');
  expect(await json('bisect')).toMatchObject({ code: 0, culprit: { to: commits[5] }, confirmed: true });
}, 600_000);

test('a fault that shows in only one run of three is found, since a probe repeats the command', async () => {
  const runs = join(tempFolder(), 'runs');
  const { repository, json } = checking(`echo >> ${runs}; (grep 42 answer || expr $(wc -l < ${runs}) % 3)`);
  await json('run');
  const commits = ['42', '43', '43', '43'].map((answer, n) => repository.commit({ answer, notes: `${n}` }));
  writeFileSync(runs, '\n\n');
  expect(await json('run')).toMatchObject({ status: 'failed' });
  const { culprit, confirmed, stderr } = await json('bisect');
  expect([culprit?.to, confirmed]).toEqual([commits[1], true]);
  expect(stderr).toMatch(/fails [23] of 8 times/);
}, 600_000);

test('a command that cannot run twice is not taken for flaky, and its answer is unconfirmed until --flaky', async () => {
  const { repository, json } = checking('mkdir build; grep 42 answer');
  await json('run');
  const guilty = repository.commit({ answer: '43' });
  await json('run');
  const { stderr, ...answer } = await json('bisect');
  expect(answer).toMatchObject({
    code: 1,
    status: 'unconfirmed',
    culprit: null,
    candidates: [{ to: guilty }],
    probes: 6,
  });
  expect(stderr).toContain('add --flaky');
  expect(await json('bisect', '--flaky')).toMatchObject({ code: 0, culprit: { to: guilty }, confirmed: true });
}, 600_000);

test('after a force-push that took the last pass, the advice is a --good that works', async () => {
  const { repository, json } = checking('grep 42 answer');
  repository.commit({ notes: 'lost' });
  await json('run');
  repository.git('reset', '--hard', 'HEAD~1');
  const guilty = repository.commit({ answer: '43' });
  repository.git('reflog', 'expire', '--expire=now', '--all');
  repository.git('gc', '--prune=now');
  await json('run');
  const { status, reason } = await json('bisect');
  expect([status, reason]).toEqual(['neither-passes', expect.not.stringContaining('--restart')]);
  const advice = /(--good) (\S+)\./.exec(reason)!.slice(1);
  expect(await json('bisect', ...advice)).toMatchObject({ code: 0, culprit: { to: guilty } });
}, 600_000);

test('two sources of one repository are one line of commits, in which one turns on a test that fails', async () => {
  const tests = (answer: number, mark = '@pytest.mark.skip') => ({
    'tests/test_demo.py': `import demo, pytest\ndef test_old(): assert demo.answer() == ${answer}\n${mark}\ndef test_new(): assert demo.answer() == ${answer} and demo.missing\n`,
  });
  const repository = makeRepository({ ...QUICK_PROJECT, ...tests(42) });
  const { index, json, folder } = nightly(`
sources:
  code: { url: "${repository.url}", paths: [demo.py, backend.py] }
  checks: { url: "${repository.url}", paths: [tests] }
wheels: { demo: { source: code, ${QUICK_BUILD} } }
channels: { nightly: { stamp: local } }
tests:
  unit: { source: checks, compute: cpu-small, env: { PYTHONPATH: "${lentPytest()}" }, command: python -m pytest }
`);
  await releaseDep(index, '1.0');
  await json('run');
  const latest = () => readFileSync(join(folder, '.gpu-wheels/channels/nightly/latest.json'), 'utf8');
  const released = latest();
  repository.commit({ ...BROKEN, ...tests(43) }, COMMIT_TIME + 1);
  const guilty = repository.commit(tests(43, ''), COMMIT_TIME + 2);
  expect(await json('run')).toMatchObject({ status: 'failed' });
  const { culprit, stderr } = await json('bisect');
  expect(culprit?.to).toBe(guilty);
  expect(stderr).toMatch(/2 commits of code and checks[\s\S]*The tests were skipped/);
  expect(latest()).toBe(released);
}, 600_000);

test('the files of a path source are not called a commit, and a rerun of its job says that it has the old ones', async () => {
  const source = tempFolder({ answer: '42' });
  const { cli, json } = nightly(`
sources: { demo: { path: "${source}" } }
fixtures:
  unit: { source: demo, compute: cpu-small, command: 'grep 42 answer > "$OUTPUT_DIR/found"' }
`);
  await json('run');
  writeFiles(source, { answer: '43' });
  const { stdout, stderr } = await cli('run');
  expect(stdout + stderr).toContain('source demo has changed files');
  expect(stdout + stderr).not.toMatch(/commit demo|bisect/);
  writeFiles(source, { answer: '42' });
  expect(await json('rerun', '--job', 'unit')).toMatchObject({
    status: 'failed',
    stderr: expect.stringMatching(/the files that demo had then[\s\S]*none of the changes.*"gpu-wheels run"/),
  });
});

describeWithPodman('with podman', () => {
  test('an image that moved under its tag is named, beside an innocent commit', async () => {
    const image = `localhost/gpu-wheels-bisect-${process.pid}:latest`;
    const repository = makeRepository({ notes: 'first' });
    const { json } = nightly(`
sources: { demo: { url: "${repository.url}" } }
fixtures:
  unit: { source: demo, compute: cpu-small, image: "${image}", command: 'grep 42 /etc/answer > "$OUTPUT_DIR/found"' }
`);
    await deriveImage('sh', image, 'echo 42 > /etc/answer');
    expect(await json('run')).toMatchObject({ status: 'passed' });
    await deriveImage('sh', image, 'echo 43 > /etc/answer');
    repository.commit({ notes: 'second' });
    expect(await json('run')).toMatchObject({ status: 'failed' });
    expect(await json('bisect')).toMatchObject({ code: 0, candidates: [{ kind: 'image' }] });
  });
});
