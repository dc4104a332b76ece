import { readdirSync } from 'node:fs';
import { readBlob } from '../../../lib/runner/blobs';
import { tempFolder } from '../../support/paths';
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
