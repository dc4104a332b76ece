import { testJob } from '../guards/support';
import { mustPass, unpack } from '../jobs';

test("a probe's repeats see a failed test that the exit status hides, and leave the first round's counts", async () => {
  const files = { 'test_a.py': 'import demo, os\ndef test_one(): assert os.path.getsize("rounds") != 2\n' };
  const command = 'echo >> rounds; python -m pytest || true';
  const { failure, repeats, tests } = await testJob([{}], {
    files,
    command,
    task: { pins: { packages: [], rounds: 3 } },
  });
  expect([failure, repeats]).toEqual([undefined, ['fails', 'passes']]);
  expect(tests).toMatchObject({ passed: 1, failed: 0 });
});

test('the output is that of the first round, and a job that is no probe runs once', async () => {
  const command = 'echo once >> "$OUTPUT_DIR/lines"';
  const { outputs, repeats } = await mustPass({ command, task: { pins: { packages: [], rounds: 2 } } });
  expect([repeats, (await unpack(outputs.fixture?.archive)).read('lines')]).toEqual([['passes'], 'once\n']);
  expect((await mustPass({ command })).repeats).toBeUndefined();
});
