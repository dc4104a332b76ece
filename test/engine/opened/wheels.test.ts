import { join } from 'node:path';
import type { RunSummary } from '../../../lib/records/summary';
import { COMMIT_TIME } from '../../support/git';
import { project, ran } from './support';

/** Like most builds, it never gives the same bytes twice. */
const BUILD = `import base64, hashlib, os, sys, zipfile
version, tag = open("NAME").read().split()
info = f"demo-{version}.dist-info"
files = {
    "demo.py": open("src/demo.py").read() + f"BUILD = {os.urandom(8)}",
    f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: demo\\nVersion: {version}\\n",
    f"{info}/WHEEL": f"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: {tag}\\n",
}
digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
record = "".join(f"{name},sha256={digest(text)},{len(text)}\\n" for name, text in files.items())
with zipfile.ZipFile(f"{sys.argv[1]}/demo-{version}-{tag}.whl", "w") as wheel:
    for name, text in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\\n"}.items():
        wheel.writestr(name, text)
`;
const FILES = {
  'build.py': BUILD,
  NAME: '1.0 py3-none-any',
  'src/demo.py': 'ANSWER = 1\n',
  'check.py': 'import demo',
  'docs.md': 'Docs',
};
const JOBS = {
  channels: { nightly: { stamp: 'dev' }, stable: {} },
  wheels: { demo: { source: 'core', checkInstall: false, command: 'python build.py "$OUTPUT_DIR"' } },
  tests: { unit: { source: 'core', compute: 'cpu-small', results: 'exit-code', command: 'python check.py' } },
};

const isCompiled = ({ jobs }: RunSummary) => jobs[1]?.status === 'passed' && 'command' in jobs[1].result!.phases;
const versionOf = ({ published }: RunSummary) => published[0]!.version;

test('an edit to the docs compiles, tests and publishes nothing, and the release names both commits', async () => {
  const demo = project(FILES, JOBS);
  const built = demo.git('rev-parse', 'HEAD');
  const first = await demo.run();
  const edited = demo.commit({ 'docs.md': 'More' }, COMMIT_TIME + 60);
  const second = await demo.run();
  expect(ran(second)).toEqual([]);
  expect(second).toMatchObject({ nothingNew: true, published: [{ sha256: first.published[0]!.sha256 }] });
  const names = { provenance: { commits: { core: edited } }, wheels: [{ builtFrom: { core: built } }] };
  expect(await demo.channel('nightly').findRelease('latest')).toMatchObject({ id: second.releaseId, ...names });

  // The channel's wheel stands in from now on, whatever becomes of the cache.
  expect(ran(await demo.run({ noCache: true }))).toEqual(['unit']);
  expect(await demo.channel('nightly').findRelease('latest')).toMatchObject(names);

  demo.commit({ 'check.py': 'import demo, os' }, COMMIT_TIME + 120);
  expect(ran(await demo.run())).toEqual(['unit']);
  expect(await demo.channel('nightly').list()).toHaveLength(1);

  demo.git('tag', 'v1.0');
  const stable = await demo.run({ channel: 'stable' });
  expect([ran(stable), isCompiled(stable), versionOf(stable)]).toEqual([['demo', 'unit'], false, '1.0']);
  demo.commit({ 'docs.md': 'Still more' }, COMMIT_TIME + 180);
  expect(await demo.run({ channel: 'stable' })).toMatchObject({ status: 'passed', nothingNew: true });
  demo.commit({ 'src/demo.py': 'ANSWER = 2\n' }, COMMIT_TIME + 240);
  const refused = await demo.run({ channel: 'stable' });
  expect([refused.status, refused.published]).toEqual(['failed', []]);
}, 240_000);

test('an edit that is changed back gets a new stamp, even if the wheel in between had other tags', async () => {
  const demo = project(FILES, JOBS);
  await demo.run();
  demo.commit({ NAME: '1.0 py30-none-any' }, COMMIT_TIME + 60);
  const between = await demo.run();
  demo.commit({ NAME: FILES.NAME }, COMMIT_TIME + 120);
  const back = await demo.run();
  expect([between, back].map(isCompiled)).toEqual([true, false]);
  expect(versionOf(back) > versionOf(between)).toBe(true);

  demo.commit({ 'docs.md': 'More' }, COMMIT_TIME + 180);
  const later = await demo.run();
  expect([ran(later), versionOf(later)]).toEqual([[], versionOf(back)]);
  const replay = await demo.run({ replay: { run: between.id } });
  expect([ran(replay), replay.jobs[1]?.result?.outputs.wheels[0]?.version]).toEqual([[], versionOf(between)]);
  expect(ran(await demo.run({ replay: { run: later.id } }))).toEqual([]);
}, 240_000);

test.each(['.', 'libs/demo'])('a file in %s that only the audit reads counts too', async (subdirectory) => {
  const placed = (files: Record<string, string>) =>
    Object.fromEntries(Object.entries(files).map(([path, text]) => [join(subdirectory, path), text]));
  const files = placed({ ...FILES, NAME: '0.0.0 py3-none-any', 'pyproject.toml': 'version = "0.0.0"' });
  const demo = project(files, { wheels: { demo: { ...JOBS.wheels.demo, subdirectory } } });
  expect(ran(await demo.run())).toEqual(['demo']);
  demo.commit(placed({ 'docs.md': 'More' }));
  expect(ran(await demo.run())).toEqual([]);
  demo.commit(placed({ 'pyproject.toml': '[tool.setuptools_scm]' }));
  const failed = await demo.run();
  expect(failed.jobs[1]?.failure?.message).toContain('no-version');
  expect(failed.jobs[1]?.result?.phases).not.toHaveProperty('command');
});
