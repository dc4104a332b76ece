// The commands that deal with a local run while it goes on.
import { readFileSync, rmSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { livingProcess } from '../../lib/cli/run-process';
import { tempFolder, writeFiles } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';
import { until } from '../support/until';

/** A run in the background whose one job waits for as long as the file `hold` is there. */
async function heldRun() {
  const cwd = tempFolder({ hold: '' });
  const command = `echo before; while test -e "${cwd}/hold"; do sleep 0.1; done; echo after | tee "$OUTPUT_DIR/a"`;
  writeFiles(cwd, { 'pipeline.yaml': JSON.stringify({ name: 'held', fixtures: { wait: { command } } }) });
  const cli = (...args: string[]) => gpuWheels(args, { cwd });
  const id = (await cli('start', '--cpu')).stdout.trim();
  const follower = start(process.execPath, [CLI, 'logs', '--follow', '--job', 'wait'], { cwd });
  await until(() => /^before$/m.test(follower.output.stdout) || follower.child.exitCode !== null);
  const store = join(cwd, '.gpu-wheels');
  const status = async () => JSON.parse((await cli('status', '--json')).stdout);
  return { id, cli, store, status, follower, release: () => rmSync(join(cwd, 'hold')) };
}

test('logs --follow prints each line once, as it comes, and status --wait gives the verdict', async () => {
  const { id, cli, store, status, follower, release } = await heldRun();
  expect(await status()).toMatchObject({ id, status: 'running', jobs: [{ status: 'passed' }, { status: 'running' }] });
  expect((await cli('rerun')).stderr).toContain('has not ended');
  const waiting = cli('status', '--wait');
  release();
  expect(await waiting).toMatchObject({ code: 0, stdout: expect.stringContaining(`Run ${id}: passed`) });
  const { stdout } = await follower.ended;
  expect(stdout).toMatch(/^after$/m);
  expect(stdout).toBe(readFileSync(join(store, 'runs', id, 'logs', '1-1.log'), 'utf8'));
});

test('stop ends the run, and a second stop does no harm', async () => {
  const { id, cli, status, follower } = await heldRun();
  expect(await cli('stop')).toMatchObject({ code: 0, stdout: `Run ${id} was stopped.\n` });
  expect((await status()).jobs[1]).toMatchObject({ status: 'failed', failure: 'stopped' });
  expect((await follower.ended).code).toBe(0);
  expect((await cli('stop', id)).stdout).toContain('had already ended');
});

test('a run whose process died is not running, even once its pid belongs to another program', async () => {
  const { id, cli, store, status, follower, release } = await heldRun();
  const record = (await livingProcess(store, id))!;
  process.kill(record.pid, 'SIGKILL');
  await follower.ended;
  release();
  expect(await status()).toMatchObject({ status: 'failed', reason: 'Its process died before the run ended.' });
  expect((await cli('logs')).stdout).toMatch(/^before$/m);

  const bystander = start('sleep', ['600']);
  const recordAs = (change: object) =>
    writeFiles(store, {
      [`runs/${id}/process.json`]: JSON.stringify({ ...record, pid: bystander.child.pid, ...change }),
    });
  recordAs({});
  expect((await cli('stop')).stdout).toContain('had already ended');
  recordAs({ host: 'renamed' });
  expect((await cli('stop')).stdout).toContain('had already ended');

  recordAs({ host: 'another-machine', space: 'another' });
  expect(await cli('stop')).toMatchObject({ code: 2, stderr: expect.stringContaining('is on another-machine') });
  const longAgo = new Date(Date.now() - 120_000);
  utimesSync(join(store, 'runs', id, 'process.json'), longAgo, longAgo);
  expect(await cli('status', '--wait')).toMatchObject({ code: 1, stdout: expect.stringContaining('Its process died') });
  expect((await cli('stop')).stdout).toContain('had already ended');
  bystander.child.kill('SIGINT');
  await bystander.ended;
  expect(bystander.child.signalCode).toBe('SIGINT');
});
