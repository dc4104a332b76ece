import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digestFile } from '../../lib/base/hash';
import { pythonTool, ROOT, tempFolder } from '../support/paths';
import { gpuWheels, mustRun } from '../support/programs';

const store = join(tempFolder(), 'a störe');
const runQuickstart = (...flags: string[]) =>
  gpuWheels(['run', join(ROOT, 'examples/quickstart/pipeline.yaml'), '--store', store, ...flags]);
let first: { code: number | null; stdout: string; stderr: string };
let run;

beforeAll(async () => {
  first = await runQuickstart('--json');
  run = JSON.parse(first.stdout);
}, 600_000);

async function newVenv(...flags: string[]) {
  const venv = tempFolder();
  await mustRun(pythonTool('uv'), ['venv', '--python', pythonTool('python'), ...flags, venv]);
  return venv;
}

const RENDER = "import jinja2, markupsafe._speedups; print(jinja2.Template('{{ x | e }}').render(x='<'))";
const publishedHashes = () => run.published.map(({ sha256 }) => sha256).sort();

test("builds both wheels, runs each project's own suite against them, and publishes what was tested", () => {
  expect(first).toMatchObject({ code: 0 });
  expect(run.published.map(({ filename }) => filename.toLowerCase())).toEqual([
    expect.stringMatching(/^markupsafe-3\.0\.2-cp3\d+-/),
    'jinja2-3.1.6-py3-none-any.whl',
  ]);
  const { jobs } = JSON.parse(readFileSync(join(store, 'runs', run.id, 'summary.json'), 'utf8'));
  const [markupsafe, jinja] = jobs.filter(({ kind }) => kind === 'test').map(({ result }) => result);
  expect(markupsafe.tests.passed).toBeGreaterThan(70);
  expect(jinja.tests.passed).toBeGreaterThan(800);
  expect(jinja.outputs.installed.sort()).toEqual(publishedHashes());
});

test('the printed pip line installs the tested bytes', async () => {
  const venv = await newVenv('--seed');
  const report = join(venv, 'report.json');
  const line = /^pip install .*/m.exec(first.stderr)![0];
  await mustRun('sh', ['-c', line], { env: { PATH: `${venv}/bin:${process.env.PATH}`, PIP_REPORT: report } });
  const { install } = JSON.parse(readFileSync(report, 'utf8'));
  expect(install.map(({ download_info }) => download_info.archive_info.hashes.sha256).sort()).toEqual(
    publishedHashes(),
  );
  expect(await mustRun(join(venv, 'bin/python'), ['-c', RENDER])).toBe('&lt;\n');
});

test('uv installs them from the index, requiring the tested hashes', async () => {
  const venv = await newVenv();
  const input = run.published.map(
    ({ filename, sha256 }) => `${filename.split('-', 2).join('==')} --hash=sha256:${sha256}`,
  );
  const flags = ['--python', venv, '--no-cache', '--require-hashes', '--index-url', run.indexUrl];
  await mustRun(pythonTool('uv'), ['pip', 'install', ...flags, '--requirement', '-'], { input: input.join('\n') });
  expect(await mustRun(join(venv, 'bin/python'), ['-c', RENDER])).toBe('&lt;\n');
});

test('a second run starts no job but prepare, and leaves the same files', async () => {
  const { jobs, published } = JSON.parse((await runQuickstart('--json')).stdout);
  expect(jobs.map(({ status }) => status)).toEqual(['passed', 'cached', 'cached', 'cached', 'cached']);
  expect(published).toEqual(run.published);
  const files = join(store, 'channels/nightly/files');
  expect(readdirSync(files).sort()).toEqual(publishedHashes());
  for (const { filename, sha256 } of published)
    expect((await digestFile(join(files, sha256, filename))).sha256).toBe(sha256);
});
