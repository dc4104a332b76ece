import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { programs } from '../../runner/jobs';
import { pythonTool } from '../../support/paths';
import { describeWithPodman, podmanEnv, testImage } from '../../support/podman';
import { project, ran, readers } from './support';

const FILES = { a: 'a', b: 'b', docs: 'docs' };

test('a job runs again for the files that it opened, and plan names them', async () => {
  const demo = project(FILES, readers({ first: 'cat a', second: 'cat b' }));
  await demo.run();
  demo.commit({ a: 'edited', docs: 'edited' });
  expect(await demo.forecast()).toMatchObject([
    { action: 'run', reason: 'Changed: source core (a).', changed: ['source core'], files: { core: ['a'] } },
    { action: 'cached', reason: 'It opened nothing that has changed.' },
  ]);
  expect(ran(await demo.run())).toEqual(['first']);
  demo.commit({ a: 'a' });
  expect(ran(await demo.run())).toEqual([]);
  demo.commit({ docs: '', new: 'new' });
  expect((await demo.forecast()).map(({ files }) => files?.core)).toEqual([
    ['a', 'docs', 'new'],
    ['docs', 'new'],
  ]);
});

test('the commit and the tags count only for a job that can have learnt of them', async () => {
  const demo = project(
    { ...FILES, script: 'echo "$CORE_COMMIT"' },
    readers({
      files: 'cat a; find . >/dev/null',
      head: 'cat .git/HEAD',
      named: 'echo "$SOURCE_DATE_EPOCH"',
      script: 'sh script; rm script',
      tags: 'git tag',
    }),
  );
  await demo.run();
  demo.git('tag', 'v1');
  expect((await demo.forecast()).at(-1)?.reason).toBe('Changed: source core (the job reads its tags).');
  expect(ran(await demo.run())).toEqual(['tags']);
  demo.commit();
  expect(ran(await demo.run())).toEqual(['head', 'named', 'script', 'tags']);
});

test('a file counts if it was read through a hard link, or kept as an artifact', async () => {
  const demo = project(FILES, readers({ job: 'ln a ~/link; cat ~/link; rm ~/link' }, { artifacts: ['b'] }));
  await demo.run();
  for (const [file, jobs] of Object.entries({ a: ['job'], b: ['job'], docs: [] })) {
    demo.commit({ [file]: 'edited' });
    expect([file, ran(await demo.run())]).toEqual([file, jobs]);
  }
});

test('a file whose work is in cacheDirs still counts, though it is no longer opened', async () => {
  const command = 'test -e kept/a || cp a kept/a; cat b kept/a';
  const demo = project(FILES, readers({ job: command }, { cacheDirs: ['kept'] }));
  await demo.run();
  for (const [file, jobs] of Object.entries({ b: ['job'], docs: [], a: ['job'] })) {
    demo.commit({ [file]: 'edited' });
    expect([file, ran(await demo.run())]).toEqual([file, jobs]);
  }
});

test("a pass on another branch does not stand in for the pipeline's own, but the reverse does", async () => {
  const demo = project(FILES, readers({ job: 'cat a' }));
  demo.git('checkout', '-q', '-b', 'proposal');
  demo.commit({ docs: 'proposed' });
  demo.git('checkout', '-q', 'main');
  await demo.run({ refs: { core: 'proposal' } });
  expect(ran(await demo.run())).toEqual(['job']);
  demo.git('checkout', '-q', '-b', 'second');
  demo.commit({ docs: 'second' });
  demo.git('checkout', '-q', 'main');
  expect(ran(await demo.run({ refs: { core: 'second' } }))).toEqual([]);
});

test('a failure takes back the pass that would have stood in for it', async () => {
  const outside = join(programs({ flag: '' }), 'flag');
  const demo = project(FILES, readers({ job: `cat a; test -e ${outside}` }));
  await demo.run();
  rmSync(outside);
  demo.commit({ docs: 'second' });
  expect((await demo.run({ noCache: true })).status).toBe('failed');
  demo.commit({ docs: 'third' });
  expect((await demo.run()).status).toBe('failed');
});

describe('the whole source counts', () => {
  const python = pythonTool('python3');
  /** `change` is shell code that runs before the watcher, whose arguments are `-IS -c CODE CANARY FOLDER`. */
  const watcherWith = (change: string) =>
    programs({
      python3: `case "$2" in *'print(sys.executable)') exec echo "$0" ;; esac # or the runner looks behind this script
        case "$3" in *IN_OPEN*) ${change} ;; esac
        exec ${python} "$@"`,
    });
  const OVERFLOW =
    'for n in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 1): open("ab"[n % 2]).close()';

  test.each([
    ['without a watcher', () => [watcherWith('echo "no ctypes" >&2; exit 1'), 'cat a'], 'no ctypes'],
    [
      'if the canary is not seen',
      () => [watcherWith('mkdir "$4.d"; : >"$4.d/other"; set -- "$1" "$2" "$3" "$4.d/other" "$5"'), 'cat a'],
      'does not see what the job opens',
    ],
    [
      'if a watch is refused',
      () => [watcherWith('ln -s . "$4.link"; set -- "$1" "$2" "$3" "$4.link/canary" "$5"'), 'cat a'],
      'inotify refused',
    ],
    [
      'after an overflow',
      () => {
        const pid = join(programs({}), 'pid');
        const command = `kill -STOP $(cat ${pid}); python -IS -c '${OVERFLOW}'; kill -CONT $(cat ${pid})`;
        return [watcherWith(`echo $$ >${pid}`), command];
      },
      'lost some events',
    ],
  ])('%s', async (_, setUp, why) => {
    const [PATH, command = ''] = setUp();
    const demo = project(FILES, readers({ job: command }), { PATH });
    const { jobs } = await demo.run();
    expect(String((await demo.work.get(jobs[1]!.result!.log!))?.body)).toMatch(new RegExp(`not watched: .*${why}`));
    demo.commit({ docs: 'edited' });
    expect(ran(await demo.run())).toEqual(['job']);
  });
});

describeWithPodman('a job in a container', () => {
  test('is watched too, also if it leaves the files of another user', async () => {
    const command = 'cat a; touch foreign; chown 1234 foreign';
    const demo = project(FILES, readers({ job: command }, { image: await testImage('sh') }), podmanEnv());
    await demo.run();
    demo.commit({ docs: 'edited' });
    expect(ran(await demo.run())).toEqual([]);
    demo.commit({ a: 'edited' });
    expect(ran(await demo.run())).toEqual(['job']);
  });
});
