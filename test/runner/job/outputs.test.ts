import { readdirSync } from 'node:fs';
import { sha256 } from '../../../lib/base/hash';
import { readBlob } from '../../../lib/store/blobs';
import { tempFolder } from '../../support/paths';
import { contentsOf } from '../../support/task-context';
import { mustPass, runJob, unpack, work } from '../jobs';

describe('$RESULT_FILE', () => {
  test('is stored byte for byte', async () => {
    const json = '{"lr": 4.0,\r\n "big": 12345678901234567890, "é": NaN}\n\n';
    const { outputs } = await mustPass({ files: { json }, command: 'cp json "$RESULT_FILE"' });
    expect(String(await readBlob(work, outputs.result!))).toBe(json);
  });

  test('may hold exactly 1 MB', async () => {
    const json = JSON.stringify('a'.repeat(2 ** 20 - 2));
    const { outputs } = await mustPass({ files: { json }, command: 'cp json "$RESULT_FILE"' });
    expect(outputs.result?.size).toBe(2 ** 20);
  });

  test.each([
    [`echo "{'a': 1}"`, /is not JSON/],
    ['head -c 1048577 /dev/zero', /1048577 bytes, and the limit is 1 MB/],
    ['echo "\\"$TOKEN\\""', /holds the secret TOKEN/],
  ])('is refused after %s', async (write, message) => {
    const secret = { task: { secrets: { TOKEN: 'token' } }, hostEnv: { TOKEN: 'a-long-token' } };
    const result = await runJob({ command: `${write} > "$RESULT_FILE"`, ...secret });
    expect(result.failure).toEqual({ code: 'bad-output', message: expect.stringMatching(message) });
    expect(result.outputs).toEqual({ wheels: [], installed: [] });
  });
});

describe('secrets', () => {
  const TOKEN = 'pä$s"w\\0rd-Zk3vQ9xLm2';
  const withSecrets = (token = TOKEN) => ({
    task: { secrets: { TOKEN: 'token' }, awsCredentials: true },
    hostEnv: {
      TOKEN: token,
      AWS_SECRET_ACCESS_KEY: 'dummy/Key7Rw5nHc8JdP4s',
      PIP_INDEX_URL: 'http://a:Ae6UfG1x@127.0.0.1:9',
    },
  });
  const write = (value: string) => `python3 -c 'import json, os; print(json.dumps(${value}))' > "$RESULT_FILE"`;

  test.each([
    ['a file', 'head -c 65530 /dev/zero > build/env; echo "$TOKEN" >> build/env'],
    ["a file's name", 'touch "build/$TOKEN"'],
  ])('a folder of cacheDirs with a secret in %s is not saved, and the others are', async (_, leak) => {
    const command = `echo object | tee build/a other/b; ${leak}`;
    const result = await mustPass({ cacheDirs: ['build', 'other'], command, ...withSecrets('Zk3vQ9xLm2Rw5nHc') });
    const kept = readdirSync((await unpack(result.cacheDirs)).folder, { recursive: true });
    expect(kept).toEqual([expect.any(String), expect.stringMatching(/\/b$/)]);
    expect(result.text).toContain('Not saving build of cacheDirs');
  });

  test.each([
    ['os.environ["TOKEN"]', /holds the secret TOKEN/],
    ['os.environ["AWS_SECRET_ACCESS_KEY"]', /machine's credentials/],
    ['os.environ["PIP_INDEX_URL"]', /machine's credentials/],
  ])('a result that holds %s is refused', async (value, message) => {
    const { failure, outputs } = await runJob({ command: write(value), ...withSecrets() });
    expect(failure).toEqual({ code: 'bad-output', message: expect.stringMatching(message) });
    expect(outputs.result).toBeUndefined();
  });

  test('a result that shares only a few characters with one is kept', async () => {
    const { outputs } = await mustPass({ command: write('"resnet50"'), ...withSecrets('resnet50-Zk3vQ9xLm2') });
    expect(String(await readBlob(work, outputs.result!))).toBe('"resnet50"\n');
  });

  test('a job may have one of 64 KB', async () => {
    const token = Array.from({ length: 1024 }, (_, line) => sha256(String(line))).join('');
    const { text } = await mustPass({ command: 'echo hello; echo "<$TOKEN>"', ...withSecrets(token) });
    expect(text).toContain('hello\n<***>\n');
  });

  test('the names of artifacts are masked, and no file is lost by that', async () => {
    const command = 'mkdir out; cd out; echo 1 > "$TOKEN.log"; echo 2 > "${TOKEN:2}.log"; ln -s "$TOKEN.log" link';
    const { artifacts } = await mustPass({ command, artifacts: ['out'], ...withSecrets() });
    const files = contentsOf((await unpack(artifacts)).folder);
    expect(files).toEqual({ 'out/***.log': '2\n', 'out/***-2.log': '1\n', 'out/link': '-> ***.log' });
  });
});

test('a failed test keeps its artifacts, its output and its JUnit files', async () => {
  const junitFolder = tempFolder();
  const result = await runJob({
    command: `mkdir -p "reports é/empty" logs; touch "reports é/a.html" logs/{a.log,b.log,c.tmp} "$OUTPUT_DIR/plot.png"
      ln -s /etc/passwd logs/link.log; echo '<testsuite tests="1"/>' > "$JUNIT_DIR/a.xml"; false | true; echo not reached`,
    artifacts: ['./reports é/', 'logs/*.log', '!logs/b.log', 'absent'],
    task: { kind: 'test' },
    options: { junitFolder },
  });
  expect(result.failure).toEqual({ code: 'command', message: 'The command exited with status 1.' });
  const kept = readdirSync((await unpack(result.artifacts)).folder, { recursive: true });
  const files = [
    'junit/a.xml',
    'logs/a.log',
    'logs/link.log',
    'output/plot.png',
    'reports é/a.html',
    'reports é/empty',
  ];
  expect(kept.filter((path) => path.includes('/')).sort()).toEqual(files);
  expect(result.text).toContain('No artifact matches absent');
  expect(readdirSync(junitFolder)).toEqual(['a.xml']);
});

test('cacheDirs outlast a failure, and come back without overwriting the source', async () => {
  const cacheDirs = ['~/.cache/ccache', 'build'];
  const command = 'echo object > ~/.cache/ccache/a; echo old | tee build/b build/tracked; exit 1';
  const first = await runJob({ cacheDirs, command });
  const second = await mustPass({
    cacheDirs,
    files: { 'build/tracked': 'new\n' },
    command: 'echo found $(cat ~/.cache/ccache/a build/b build/tracked)',
    task: { cacheDirs: first.cacheDirs },
  });
  expect(second.text).toContain('found object old new');
});

test("cacheDirs of the machine's own stay where they are", async () => {
  const folder = tempFolder({ object: '' });
  const result = await mustPass({ cacheDirs: [`${'../'.repeat(20)}${folder}`], command: 'true' });
  expect(readdirSync(folder)).toEqual(['object']);
  expect(readdirSync((await unpack(result.cacheDirs)).folder, { recursive: true })).toHaveLength(2);
});

test('cacheDirs that have expired start empty', async () => {
  const task = { cacheDirs: { sha256: 'f'.repeat(64), size: 1 } };
  expect((await mustPass({ cacheDirs: ['build'], command: 'rmdir build', task })).text).toContain(
    'Starting with empty cacheDirs',
  );
});
