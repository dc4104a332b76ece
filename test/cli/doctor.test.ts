import { chmodSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

const PIPELINE = `name: demo
sources: { code: { url: "https://example.com/code.git" } }
fixtures:
  a: { source: code, image: example.com/cuda:12, secrets: { TOKEN: ci/token }, command: "true" }
`;

/** Runs doctor on a machine that has only these programs. */
async function doctor(programs: Record<string, string>, files = {}, env = {}) {
  const PATH = tempFolder(
    Object.fromEntries(Object.entries(programs).map(([name, body]) => [name, `#!/bin/sh\n${body}`])),
  );
  for (const name of readdirSync(PATH)) chmodSync(join(PATH, name), 0o755);
  const options = { cwd: tempFolder(files), env: { PATH, GPU_WHEELS_ENGINE: '', TOKEN: '', ...env } };
  const { code, stdout } = await gpuWheels(['doctor', '--json'], options);
  const checks = JSON.parse(stdout).checks.map(({ name, status, detail }: any) => [name, `${status}: ${detail}`]);
  return { code, ...Object.fromEntries(checks) };
}

test('says what a machine has, and never the value of a secret', async () => {
  const programs = {
    python3: 'echo Python 3.12.1',
    git: 'echo git version 2.50.0',
    podman: `echo '{"buildahVersion": "1", "rootless": true}'`,
    'nvidia-smi': 'if [ $# = 0 ]; then echo "CUDA Version: 13.0"; else echo "NVIDIA A10G, 580.65.06"; fi',
  };
  expect(await doctor(programs, { 'pipeline.yaml': PIPELINE }, { TOKEN: 'hunter2' })).toEqual({
    code: 0,
    Python: 'ok: Python 3.12.1',
    git: 'ok: git version 2.50.0',
    containers: 'ok: podman, rootless',
    GPU: 'ok: 1 × NVIDIA A10G, driver 580.65.06, CUDA 13.0',
    'secret ci/token': 'ok: from TOKEN',
  });
});

test('fails for what the pipeline needs, and only warns of the rest', async () => {
  expect(await doctor({ docker: 'echo "Cannot connect" >&2; exit 1' }, { 'pipeline.yaml': PIPELINE })).toEqual({
    code: 1,
    Python: expect.stringMatching(/^warning: python3 is not on the PATH/),
    git: expect.stringMatching(/^failed: git is not on the PATH/),
    containers: expect.stringMatching(/^failed: .*docker says: Cannot connect/s),
    GPU: expect.stringMatching(/^warning: .*--cpu/),
    'secret ci/token': 'failed: Set the environment variable TOKEN or CI_TOKEN.',
  });
});

test("with no pipeline, fails for a Python that lacks venv, as Debian's may", async () => {
  const found = await doctor({ python3: `echo "No module named 'ensurepip'" >&2; exit 1` });
  expect(found).toMatchObject({ code: 1, Python: expect.stringMatching(/^failed: No module.*python3-venv/) });
});
