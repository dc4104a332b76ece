// The commands that look at a local run that has ended, and repeat it.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { fileName } from '../../lib/cli/download-parts';
import { makeRepository } from '../support/git';
import { tempFolder, writeFiles } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { makeWheel } from '../support/wheels';

const cwd = join(tempFolder(), 'dépôt one');
const cli = (...args: string[]) => gpuWheels(args, { cwd });
const json = async (...args: string[]) => JSON.parse((await cli(...args, '--json')).stdout);
const read = (...path: string[]) => readFileSync(join(cwd, ...path), 'utf8');
const statuses = ({ jobs }: any) => Object.fromEntries(jobs.map((job: any) => [job.id, job.status]));

const BROKEN = 'check[dir=b/c]';
let wheel: string;
let repository: ReturnType<typeof makeRepository>;
/** A run that failed, and its rerun after the cause was mended. */
let first: any;
let second: any;

beforeAll(async () => {
  wheel = await makeWheel({ name: 'demo', version: '1.0' });
  repository = makeRepository({ [basename(wheel)]: readFileSync(wheel), word: 'first' });
  writeFiles(cwd, {
    'pipeline.yaml': `name: demo
parameters: { Size: { type: integer, default: 1 } }
sources: { code: { url: "${repository.url}" } }
wheels:
  demo: { source: code, module: demo, checkInstall: false, command: 'cp *.whl "$OUTPUT_DIR"' }
fixtures:
  data:
    matrix: { part: [x, y] }
    compute: cpu-small
    command: mkdir "$OUTPUT_DIR/models" && echo made > "$OUTPUT_DIR/models/$MATRIX_PART"
tests:
  check:
    matrix: { dir: [a, b/c] }
    source: code
    compute: cpu-small
    results: exit-code
    artifacts: [note.txt]
    env: { SIZE: "\${{ Parameters.Size }}", MENDED: "${cwd}/mended" }
    command: |
      python -c "import demo"
      echo "$(cat word) $SIZE $MATRIX_DIR" | tee note.txt
      test "$MATRIX_DIR" = a || test -e "$MENDED"
publish: { channel: nightly, fixtures: true }
`,
  });
  first = await json('start', '--wait', '--param', 'Size=7');
  repository.commit({ word: 'second' });
  writeFiles(cwd, { mended: '' });
  second = await json('rerun', '--wait');
});

test('status shows a run as run did, the latest unless told, and exits with its verdict', async () => {
  expect(statuses(first)).toMatchObject({ 'check[dir=a]': 'passed', [BROKEN]: 'failed' });
  const { code, stdout } = await cli('status', first.id, '--json');
  expect([code, JSON.parse(stdout)]).toEqual([1, first]);
  expect(await json('status')).toEqual(second);
  expect((await cli('status', first.id, '--markdown')).stdout).toMatch(/^## demo failed\n/);
});

test('logs prints the failed jobs, or those asked for', async () => {
  const failed = (await cli('logs', first.id)).stdout;
  expect(failed.match(/^==> .* <==$/gm)).toEqual([`==> ${BROKEN} <==`]);
  expect(failed).toContain('first 7 b/c\n');
  const one = (await cli('logs', first.id, '--job', 'check[dir=a]', '--follow')).stdout;
  expect(one).toContain('first 7 a\n');
  expect(one).not.toContain('==>');
});

test('download fetches every part, also of a failed run, and replaces nothing', async () => {
  expect((await cli('download', first.id)).code).toBe(0);
  expect(readdirSync(join(cwd, first.id))).toEqual([
    '.gitignore',
    'artifacts',
    'fixtures',
    'locks',
    'logs',
    'report.html',
    'wheels',
  ]);
  expect(readdirSync(join(cwd, first.id, 'fixtures', 'models'))).toEqual(['x', 'y']);
  expect(readFileSync(join(cwd, first.id, 'wheels', basename(wheel)))).toEqual(readFileSync(wheel));
  expect(read(first.id, 'artifacts', 'check[dir=b%2fc]', 'note.txt')).toBe('first 7 b/c\n');
  expect(read(first.id, 'logs', 'check[dir=a].log')).toContain('first 7 a');
  // The two reports lie in different folders, and their links must lead to the same logs from there.
  const report = (...folder: string[]) => {
    const page = pathToFileURL(join(cwd, ...folder, 'report.html'));
    return readFileSync(page, 'utf8').replace(/(?<=href=")[^"]*\.log(?=")/g, (link) => new URL(link, page).href);
  };
  expect(report(first.id)).toBe(report('.gpu-wheels', 'runs', first.id));
  expect(await cli('download', first.id)).toMatchObject({ code: 2, stderr: expect.stringContaining('exists already') });
});

test('download fetches only what is asked for, and fails if that is not there', async () => {
  const saved = await json('download', first.id, '--fixtures', '--job', 'data[part=y]', '--out', 'some');
  expect(saved).toEqual({ id: first.id, fixtures: join('some', 'fixtures') });
  expect(readdirSync(join(cwd, 'some'), { recursive: true })).toEqual([
    'fixtures',
    'fixtures/models',
    'fixtures/models/y',
  ]);
  const none = await cli('download', '--wheels', '--job', 'data', '--out', 'some');
  expect(none).toMatchObject({ code: 1, stderr: expect.stringContaining('has no wheels') });
});

test.each(['..', '.hidden', 'a/../b', 'a\\b', 'é'.repeat(300)])('%s becomes one name in a folder', (text) => {
  expect(fileName(text)).toMatch(/^[^./\\][^/\\]{0,120}$/);
  expect(fileName(text)).not.toBe(fileName(`${text}x`));
});

test('rerun --job repeats one cell with the same inputs, and leaves the run as it was', async () => {
  rmSync(join(cwd, 'mended'));
  const again = await cli('rerun', first.id, '--job', BROKEN);
  expect(again.code).toBe(1);
  expect(again.stderr).toContain('first 7 b/c\n');
  writeFiles(cwd, { mended: '' });
  const mended = await json('rerun', first.id, '--job', BROKEN);
  expect(mended).toMatchObject({ id: BROKEN, status: 'passed' });
  expect(read(mended.folder, 'artifacts', 'check[dir=b%2fc]', 'note.txt')).toBe('first 7 b/c\n');
  expect(await json('status', first.id)).toEqual(first);
});

test('rerun keeps the commits and parameters, repeats only what failed, and publishes', async () => {
  expect(statuses(second)).toMatchObject({ demo: 'cached', 'check[dir=a]': 'cached', [BROKEN]: 'passed' });
  const logs = (await cli('logs', '--job', 'check')).stdout;
  expect(logs.match(/^(first|second) .*/gm)).toEqual(['first 7 a', 'first 7 b/c']);

  expect((await json('runs')).runs).toMatchObject([
    { id: second.id, status: 'passed', published: [{ filename: basename(wheel) }] },
    { id: first.id, status: 'failed', published: [] },
  ]);
  expect((await cli('runs', '--limit', '1')).stdout).toMatch(new RegExp(`^RUN .*\n${second.id} +passed .*\n$`));
});

test.each(['nightly@latest', '.gpu-wheels/channels/nightly'])('download --from %s fetches a release', async (from) => {
  const out = tempFolder();
  expect((await cli('download', '--from', from, '--out', out)).code).toBe(0);
  expect(readdirSync(join(out, 'fixtures', 'models'))).toEqual(['x', 'y']);
  expect(readdirSync(join(out, 'wheels'))).toEqual([basename(wheel)]);
});

test.each([
  [['status', '../x'], 'There is no run "../x" in .gpu-wheels.'],
  [['status', '--store', 'absent'], 'There are no runs in absent.'],
  [['runs', '--region', 'us-east-1'], 'Name its stack with --stack.'],
  [['logs', '--job', 'chek'], 'No job matches "chek".'],
  [['rerun', '--job', 'check'], 'matches 2 jobs'],
  [['start', '--param', 'Size=big'], 'Size'],
])('%j is refused', async (args, message) => {
  expect(await cli(...args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(readdirSync(join(cwd, '.gpu-wheels', 'runs'))).toHaveLength(2);
  expect(existsSync(join(cwd, 'absent'))).toBe(false);
});
