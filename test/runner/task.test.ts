import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { workKeys } from '../../lib/records/layout';
import { RunnerResult } from '../../lib/records/result';
import { Task } from '../../lib/records/task';
import { performTask, runTask } from '../../lib/runner/task';
import { createRecord, readRecord } from '../../lib/store/records';
import type { Store } from '../../lib/store/store';
import { ROOT, tempFolder } from '../support/paths';
import { run, start } from '../support/programs';
import { until } from '../support/until';
import { hostEnv, isAlive, type JobOptions, programs, runJob, snapshot, taskOf, unpack, work } from './jobs';

const RUNNER = join(ROOT, 'dist', 'runner', 'index.js');
let runs = 0;

async function schedule(job: JobOptions) {
  const address = { runId: `run-${++runs}`, token: 'ab'.repeat(16) };
  await createRecord(work, workKeys.task(address), Task, await taskOf(job));
  return address;
}

describe('a task', () => {
  test('shows its log while it runs, stores log and result under its own attempt alone, and leaves nothing behind', async () => {
    const address = await schedule({ command: 'echo "to" stderr >&2; echo "to" stdout' });
    const [live, workFolder] = [join(tempFolder(), 'live'), tempFolder()];
    const seen = new Map<string, string>();
    const onPhase = (phase: string) => seen.set(phase, readFileSync(live, 'utf8'));
    const result = await runTask(work, address, { env: hostEnv(), onPhase, workFolder, logFile: live });

    expect(seen.get('upload')).toContain('to stderr\nto stdout\n');
    expect(Object.keys(result.phases)).toEqual([
      'fetch',
      'environment',
      'install',
      'guards',
      'command',
      'cleanup',
      'upload',
    ]);
    const { log, stored } = (await readRecord(work, workKeys.result(address), RunnerResult))!;
    expect(String((await work.get(workKeys.output(address, log!.sha256)))?.body)).toBe(seen.get('upload'));
    expect(stored).toEqual(expect.arrayContaining([log, result.lock, result.outputs.fixture!.archive]));
    expect(await work.head(workKeys.blob(log!.sha256))).toBeUndefined();
    expect([existsSync(live), readdirSync(workFolder)]).toEqual([false, []]);
  });

  test('has a result even if its log cannot be stored', async () => {
    const address = await schedule({ command: 'true', task: { kind: 'test' }, results: 'exit-code' });
    const full = Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
    const store: Store = Object.assign(Object.create(work), { upload: () => Promise.reject(full) });
    await runTask(store, address, { env: hostEnv() });
    const failure = { code: 'infrastructure', message: expect.stringContaining('The disk is full') };
    expect(await readRecord(work, workKeys.result(address), RunnerResult)).toMatchObject({ failure });
  });

  test.each([
    [
      { setup: 'echo "it" broke; no-such-program' },
      'setup',
      '"setup" exited with status 127 (a program was not found).',
    ],
    [{ command: 'echo "it" broke; echo "$UNSET"' }, 'command', 'The command exited with status 1.'],
    [{ command: 'echo "it" broke; kill 0' }, 'command', 'The command exited with status 143.'],
    [{ command: 'echo "it" broke; kill -9 $PPID' }, 'command', "The job's shell was killed"],
  ])('fails with its reason after %j', async (job, code, message) => {
    const result = await runJob({ command: 'true', ...job });
    expect(result.failure).toEqual({ code, message: expect.stringContaining(message) });
    expect(result.logTail).toContain('it broke');
  });

  test('reads no bashrc', async () => {
    const home = tempFolder({ '.bashrc': 'export FROM_BASHRC=yes' });
    const PATH = programs({ bash: `HOME=${home} exec /bin/bash "$@"` });
    const { text } = await runJob({ command: 'echo "read: ${FROM_BASHRC:-no}"', hostEnv: { PATH } });
    expect(text).toMatch(/^read: no$/m);
  });

  test('works in a folder with spaces and accents, where a Python starts under any locale', async () => {
    const workFolder = join(tempFolder({ "zoë's tmp/a": '' }), "zoë's tmp");
    const command = 'LC_ALL=C PYTHONUTF8=0 PYTHONPATH= python -c "import gpu_wheels_forward"';
    expect((await runJob({ command, options: { workFolder } })).failure).toBeUndefined();
  });

  test('says what to do about a folder that it cannot work in', async () => {
    const { failure } = await runJob({ command: 'true', options: { workFolder: join(tempFolder(), 'absent') } });
    expect(failure).toEqual({ code: 'infrastructure', message: expect.stringMatching(/absent.*Set TMPDIR/) });
  });

  test('refuses an input that the store no longer has', async () => {
    const archive = { sha256: 'e'.repeat(64), size: 1 };
    const result = await runJob({
      command: 'true',
      task: { sources: { core: { archive, identity: archive.sha256, commit: '' } } },
    });
    expect(result.failure).toEqual({ code: 'infrastructure', message: expect.stringContaining('is missing') });
  });
});

describe('ending a job', () => {
  /** Starts children that hide from a process group, from their parent and from the variables, and notes their ids. */
  function family(stubborn = '') {
    const folder = tempFolder();
    const script = `cd ${folder}
      (${stubborn} setsid sleep 600 & echo $! >> pids)
      env -i setsid sleep 600 & echo $! >> pids
      (env -i sleep 600 & echo $! >> pids)
      echo $$ >> pids; mv pids ready; wait`;
    const pids = () => readFileSync(join(folder, 'ready'), 'utf8').trim().split('\n');
    return { script, pids, ready: () => until(() => existsSync(join(folder, 'ready'))) };
  }

  test('a timeout ends every process, even one that ignores SIGTERM, and still saves cacheDirs', async () => {
    const { script, pids, ready } = family("trap '' TERM;");
    const timers = jest.spyOn(globalThis, 'setTimeout');
    const running = runJob({
      command: `echo half > cache/work; ${script}`,
      cacheDirs: ['cache'],
      task: { timeoutSeconds: 5400 },
    });
    await ready();
    timers.mock.calls.find(([, delay]) => delay === 5_400_000)![0]();
    timers.mockRestore();
    const result = await running;
    expect(result.failure).toEqual({
      code: 'timeout',
      message: expect.stringContaining('after 90m, in its command phase'),
    });
    expect(pids().map(isAlive)).toEqual([false, false, false, false]);
    const { folder, read } = await unpack(result.cacheDirs);
    expect(read(`${readdirSync(folder)[0]}/work`)).toBe('half\n');
  });

  test('a stop ends every process', async () => {
    const [{ script, pids, ready }, stop] = [family(), new AbortController()];
    const running = runJob({ command: script, options: { signal: stop.signal } });
    await ready();
    stop.abort();
    expect((await running).failure?.code).toBe('stopped');
    expect(pids().filter(isAlive)).toEqual([]);
  });

  test.each(['sources', 'cacheDirs'])('a stop does not wait for a download of %s', async (input) => {
    const [stop, source] = [new AbortController(), await snapshot({ a: '' })];
    const silent = new Readable({ read: () => stop.abort() });
    const store: Store = Object.assign(Object.create(work), { read: async () => silent });
    const task = input === 'sources' ? { sources: { core: source } } : { cacheDirs: source.archive };
    const job = await taskOf({ command: 'true', cacheDirs: ['cache'], task });
    const result = await performTask(store, job, { env: hostEnv(), signal: stop.signal });
    expect([result.failure?.code, result.cacheDirs, silent.destroyed]).toEqual(['stopped', undefined, true]);
  });

  test('a server that "setup" starts lasts as long as the job', async () => {
    const result = await runJob({
      setup: 'sleep 600 & export SERVER=$!',
      command: 'kill -0 $SERVER; echo pid $SERVER',
    });
    expect(result.failure).toBeUndefined();
    expect(isAlive(/pid (\d+)/.exec(result.text)![1]!)).toBe(false);
  });
});

describe('the bundled runner', () => {
  async function codeBuild(job: JobOptions) {
    const address = await schedule(job);
    const variables = {
      GPU_WHEELS_STORE: work.location,
      GPU_WHEELS_RUN: address.runId,
      GPU_WHEELS_ATTEMPT_TOKEN: address.token,
    };
    return { address, env: hostEnv({ ...variables, CODEBUILD_SRC_DIR: tempFolder() }) };
  }

  test("works under CodeBuild's folder, leaves JUnit files there, and exits 1 if the job failed", async () => {
    const command = `pwd; echo '<testsuite tests="2" failures="1"/>' > "$JUNIT_DIR/a.xml"`;
    const { env } = await codeBuild({ command, task: { kind: 'test' } });
    const { code, stdout } = await run(process.execPath, [RUNNER], { env });
    expect(code).toBe(1);
    expect(stdout).toContain(`\n${env.CODEBUILD_SRC_DIR}/`);
    expect(stdout).toContain('Failed (tests-failed): 1 of 2 tests failed.');
    expect(readdirSync(env.CODEBUILD_SRC_DIR!, { recursive: true })).toEqual(['junit', 'junit/a.xml']);
  });

  test('names the variables that it lacks', async () => {
    const { code, stderr } = await run(process.execPath, [RUNNER], {
      env: { GPU_WHEELS_RUN: 'a', GPU_WHEELS_ATTEMPT_TOKEN: '../x' },
    });
    expect([code, stderr]).toEqual([2, expect.stringContaining('GPU_WHEELS_STORE, GPU_WHEELS_ATTEMPT_TOKEN')]);
  });

  test('takes its command with it if it is killed', async () => {
    const { env } = await codeBuild({ command: 'echo pid $$; sleep 600' });
    const { child, output, ended } = start(process.execPath, [RUNNER], { env });
    await until(() => /pid \d+\n/.test(output.stdout));
    const pid = /pid (\d+)/.exec(output.stdout)![1]!;
    expect(isAlive(pid)).toBe(true);
    child.kill('SIGKILL');
    await ended;
    await until(() => !isAlive(pid));
  });

  test('does not hold a large log in memory, even when its own output is read slowly', async () => {
    const peak = join(tempFolder(), 'peak');
    const runnerStatus = '/proc/$(cut -d" " -f4 /proc/$PPID/stat)/status';
    const { env, address } = await codeBuild({
      command: `head -c 400M < <(yes "a line of output"); grep -E 'VmHWM|VmRSS' ${runnerStatus} > ${peak}`,
      task: { secrets: { TOKEN: 'token' } },
    });
    await run(
      'sh',
      ['-c', '"$0" "$1" | (until [ -s "$2" ]; do sleep 0.1; done; cat > /dev/null)', process.execPath, RUNNER, peak],
      {
        env: { ...env, TOKEN: 'a-long-token' },
      },
    );
    expect((await readRecord(work, workKeys.result(address), RunnerResult))?.log?.size).toBeGreaterThan(400 << 20);
    expect(Number(/\d+/.exec(readFileSync(peak, 'utf8')))).toBeLessThan(250 << 10);
  });
});
