import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { hostFacts } from '../../lib/runner/host-facts';
import { tempFolder } from '../support/paths';
import { PATH, taskContext } from '../support/task-context';

const factsWith = (env: NodeJS.ProcessEnv, files?: string[]) =>
  hostFacts(taskContext({ env: { PATH, ...env } }), files);

function folderOfPrograms(scripts: Record<string, string>): string {
  const folder = tempFolder(scripts);
  for (const name of Object.keys(scripts)) chmodSync(join(folder, name), 0o755);
  return folder;
}

test('the driver is recorded', async () => {
  const tools = folderOfPrograms({ 'nvidia-smi': '#!/bin/sh\necho "NVIDIA A10G, 550.90.07"' });
  expect(await factsWith({ PATH: `${tools}:${PATH}` })).toMatchObject({ driver: '550.90.07', gpuCount: 1 });
});

test.each([
  ['CUDA_HOME', 'toolchain'],
  ['LD_LIBRARY_PATH', 'toolchain'],
  ['UV_DEFAULT_INDEX', 'packageVariables'],
])('%s counts among the %s', async (name, part) => {
  const [one, other] = await Promise.all([factsWith({ [name]: '/one' }), factsWith({ [name]: '/other' })]);
  expect(one[part][name]).not.toBe(other[part][name]);
});

test('a new password for an index, and a longer PATH that leads to the same programs, change nothing', async () => {
  const index = (password: string) => `a=https://me:${password}@a.example/simple https://${password}@b.example/simple`;
  const later = await factsWith({ UV_INDEX: index('second'), PATH: `${tempFolder()}:${PATH}` });
  expect(later).toEqual(await factsWith({ UV_INDEX: index('first') }));
});

test("a compiler counts when it is replaced in place, and CUDA_HOME's nvcc need not be on the PATH", async () => {
  const CUDA_HOME = folderOfPrograms({ 'bin/nvcc': '12.4' });
  const before = await factsWith({ CUDA_HOME });
  writeFileSync(join(CUDA_HOME, 'bin', 'nvcc'), '12.8.1');
  expect((await factsWith({ CUDA_HOME })).toolchain?.nvcc).not.toBe(before.toolchain?.nvcc);
});

test('a file counts by its content, and what is no file is left out', async () => {
  const path = join(tempFolder({ 'my pins.txt': 'numpy==1' }), 'my pins.txt');
  const places = [path, pathToFileURL(path).href];
  const before = await factsWith({}, [...places, '/dev/zero', `${path}.missing`, 'file://elsewhere/x']);
  expect(Object.keys(before.files ?? {})).toEqual(places);
  writeFileSync(path, 'numpy==2');
  const after = await factsWith({}, places);
  for (const place of places) expect(after.files?.[place]).not.toBe(before.files?.[place]);
});
