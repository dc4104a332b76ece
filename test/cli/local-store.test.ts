import { randomBytes } from 'node:crypto';
import { chmodSync, readdirSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { localContext } from '../../lib/cli/local-store';
import { adoptRun, leaveRun, livingProcess } from '../../lib/cli/run-process';
import { storeLimit, trimStore } from '../../lib/cli/store-size';
import { workKeys } from '../../lib/records/layout';
import { makeRepository } from '../support/git';
import { tempFolder, writeFiles } from '../support/paths';
import { CLI, gpuWheels, run } from '../support/programs';
import { until } from '../support/until';

const MB = 1 << 20;
const RUN = '20260101-000000-abcdef';

function bytesIn(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.reduce((total, { parentPath, name }) => total + statSync(join(parentPath, name)).size, 0);
}

function pipelineOver(files: Record<string, Buffer>) {
  const repository = makeRepository(files);
  const folder = tempFolder({
    'pipeline.yaml': `
name: size
sources: { core: { url: ${repository.folder} } }
fixtures: { look: { compute: cpu-small, source: core, command: 'touch "$OUTPUT_DIR/seen"' } }
`,
  });
  return { repository, file: join(folder, 'pipeline.yaml'), store: join(folder, 'store') };
}

test('a cached run and a plan add only records, and a changed source pushes the old one out of a full store', async () => {
  const { repository, file, store } = pipelineOver({ data: randomBytes(MB) });
  const cli = async (command: string, env = {}) =>
    expect(await gpuWheels([command, file, '--store', store], { env })).toMatchObject({ code: 0 });
  await cli('run');
  const first = bytesIn(store);
  await cli('run');
  await cli('plan');
  expect(bytesIn(store) - first).toBeLessThan((2 * MB) / 30);

  repository.commit({ note: 'changed' });
  await cli('run', { GPU_WHEELS_MAX_STORE_GB: `${3 / 1024}` });
  expect(bytesIn(store)).toBeLessThan(3 * MB);
});

describe('a store over its limit', () => {
  /** Blobs of the given sizes, the oldest first, and a run for each list of those that it used. */
  async function storeWith(sizes: Record<string, number>, runs: string[][]) {
    const store = tempFolder({ 'blobs/notes.txt': Buffer.alloc(MB), 'channels/nightly/a.whl': Buffer.alloc(MB) });
    let time = Date.now() / 1000 - 1000;
    const write = (key: string, body: string | Buffer) => {
      writeFiles(store, { [key]: body });
      utimesSync(join(store, key), ++time, time);
    };
    for (const [name, size] of Object.entries(sizes)) write(workKeys.blob(sha256(name)), Buffer.alloc(size));
    runs.forEach((used, number) => {
      write(workKeys.started(`2026-01-0${number + 1}T00:00:00.000Z`, `run${number}`), '');
      write(workKeys.summary(`run${number}`), JSON.stringify(used.map((name) => ({ sha256: sha256(name) }))));
    });
    const context = await localContext(store);
    const leftAt = async (limit: number) => {
      await trimStore(context, limit);
      return Object.keys(sizes).filter((name) => readdirSync(join(store, 'blobs')).includes(sha256(name)));
    };
    return { store, leftAt };
  }

  test("loses the large blobs that have gone unused for longest, and never the newest run's", async () => {
    const { store, leftAt } = await storeWith({ lock: 10, newest: MB, reused: MB, unused: MB }, [
      ['reused'],
      ['newest'],
    ]);
    expect(await leftAt(4 * MB)).toEqual(['lock', 'newest', 'reused', 'unused']);
    expect(await leftAt(2.5 * MB)).toEqual(['lock', 'newest', 'reused']);
    expect(await leftAt(1)).toEqual(['newest']);
    expect(bytesIn(store)).toBeGreaterThan(3 * MB);
  });

  test('loses nothing while a run is under way', async () => {
    const { store, leftAt } = await storeWith({ old: MB }, []);
    await adoptRun(store, RUN);
    expect(await leftAt(1)).toEqual(['old']);
    await leaveRun(store, RUN);
    expect(await leftAt(1)).toEqual([]);
  });

  test.each(['0', '-1', '20GB'])('the limit %s is refused', (limit) => {
    expect(() => storeLimit({ GPU_WHEELS_MAX_STORE_GB: limit })).toThrow('Give a number of gigabytes');
  });
});

test('a run keeps touching its record, by which another machine sees that it lives', async () => {
  jest.useFakeTimers({ doNotFake: ['Date', 'setTimeout', 'nextTick', 'setImmediate'] });
  const store = tempFolder();
  const file = join(store, 'runs', RUN, 'process.json');
  await adoptRun(store, RUN);
  writeFiles(store, { [`runs/${RUN}/process.json`]: JSON.stringify({ pid: 1, host: 'elsewhere', space: 'another' }) });
  utimesSync(file, 1, 1);
  expect(await livingProcess(store, RUN)).toBeUndefined();
  jest.runOnlyPendingTimers();
  await until(() => livingProcess(store, RUN));
  await leaveRun(store, RUN);
  expect(jest.getTimerCount()).toBe(0);
  jest.useRealTimers();
});

test.each(['.', 'runs'])('a store whose folder %s is read-only is refused as that', async (folder) => {
  const { file } = pipelineOver({});
  const store = tempFolder({ 'runs/kept': '' });
  chmodSync(join(store, folder), 0o555);
  // Without this capability, root too must heed a folder's mode.
  const asUser = process.getuid?.() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
  const [program = '', ...args] = [...asUser, process.execPath, CLI, 'run', file, '--store', store];
  const { code, stderr } = await run(program, args);
  chmodSync(join(store, folder), 0o755);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(`${join(store, folder)} is read-only`) });
});
