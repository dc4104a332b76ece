import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readGpu } from '../../lib/runner/nvidia-driver';
import { NOT_FOUND, runProgram } from '../../lib/system/processes';
import { tempFolder } from '../support/paths';
import { until } from '../support/until';

const env = { PATH: process.env.PATH };

test('a program gets its input and only its own variables', async () => {
  const result = await runProgram('sh', ['-c', 'cat; echo "[$HOME]" >&2; exit 3'], { env, input: 'héllo' });
  expect(result).toEqual({ code: 3, stdout: 'héllo', stderr: '[]\n' });
});

test('a program that is not installed has the status that a shell would give', async () => {
  expect(await runProgram('no-such-program', [], { env })).toMatchObject({ code: NOT_FOUND });
});

test("an abort throws the signal's reason", async () => {
  const [cwd, stop] = [tempFolder(), new AbortController()];
  const running = runProgram('sh', ['-c', ': > started; sleep 600'], { env, cwd, signal: stop.signal });
  await until(() => existsSync(join(cwd, 'started')));
  stop.abort(new Error('enough'));
  await expect(running).rejects.toThrow('enough');
});

describe('reading nvidia-smi', () => {
  const read = (list: string, banner = '', code = 0) =>
    readGpu(async (args) => ({ code, stdout: args.length > 0 ? list : banner, stderr: '' }));

  test.each([
    ['NVIDIA A10G, 550.144.03\n', 'NVIDIA A10G', 1],
    ['Tesla T4, 550.144.03\r\n\r\nTesla T4, 550.144.03\r\n', 'Tesla T4', 2],
    [
      'WARNING: infoROM is corrupted at gpu 0000:00:1E.0\nTesla T4, 550.144.03\nNVIDIA L4, 550.144.03',
      'Tesla T4, NVIDIA L4',
      2,
    ],
  ])('%j', async (list, model, count) => {
    const banner = '| NVIDIA-SMI 550.144.03   Driver Version: 550.144.03   CUDA Version: 12.4   |';
    expect(await read(list, banner)).toEqual({ gpu: { model, count, driver: '550.144.03', cuda: '12.4' } });
  });

  test('a driver without CUDA has no CUDA version', async () => {
    expect((await read('Tesla T4, 470.57\n', 'CUDA Version: N/A')).gpu?.cuda).toBeUndefined();
  });

  test('no device, whatever the status', async () => {
    expect(await read('No devices were found\n', '', 6)).toEqual({ complaint: 'No devices were found' });
    expect(await read('')).toEqual({ complaint: 'nvidia-smi lists no device' });
  });
});
