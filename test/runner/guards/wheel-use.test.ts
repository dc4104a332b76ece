// What a whole test job records of each wheel. The run's verdict is drawn from that.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { shortfallOf } from '../../../lib/wheels/wheel-info';
import { tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { NVIDIA_SMI, programs } from '../jobs';
import { compileExtension, expectClean, failure, script, testJob } from './support';

test('a test must import what has code to import, and load an extension module where there is one', async () => {
  const [fast, CODE] = [await compileExtension('_fast'), 'A = 1'];
  const wheels = {
    unused: { 'unused/__init__.py': '' },
    raises: { 'raises/__init__.py': 'from . import part\nraise ImportError', 'raises/part.py': CODE },
    forgotten: { 'forgotten/__init__.py': CODE },
    slow: { 'slow/__init__.py': CODE, 'slow/_fast.so': fast },
    quick: { 'quick/__init__.py': 'from . import _fast', 'quick/_fast.so': fast, 'quick/_spare.abi3.so': fast },
    binding: { 'binding/__init__.py': CODE, 'binding/libops.so': fast, 'binding/tests/_fast.so': fast },
    shared: { 'acme/shared/__init__.py': CODE },
    library: { 'library/__init__.py': '# A licence', 'library/lib/libops.so': fast },
    data: { 'data/table.json': '{}' },
    program: { 'program/__main__.py': CODE, 'program-1.0.data/scripts/program': readFileSync('/bin/true') },
    command: {
      'command.py': 'def main(): pass',
      'command-1.0.dist-info/entry_points.txt': '[console_scripts]\nrun-it = command:main',
    },
  };
  const test = `import sys, forgotten, slow, quick, binding, acme.shared
del sys.modules["forgotten"]
try: import raises
except ImportError: pass`;
  const result = await testJob(
    Object.entries(wheels).map(([name, files]) => ({ name, files })),
    script('python run.py; run-it', { 'run.py': test }),
  );
  expectClean(result);
  const shortfalls = result.wheelUse?.map((use) => [use.filename.split('-')[0], shortfallOf(use)]);
  expect(shortfalls?.filter(([, shortfall]) => shortfall)).toEqual([
    ['unused', 'never-imported'],
    ['raises', 'never-imported'],
    ['slow', 'extension-untested'],
  ]);
});

describe('an extension that needs a library which is not there', () => {
  async function wheelNeeding(library: string, init = 'try: from . import _gpu\nexcept ImportError: pass') {
    const cwd = tempFolder({ 'empty.c': '' });
    await mustRun('cc', ['-shared', `-Wl,-soname,${library}`, 'empty.c', '-o', 'stub.so'], { cwd });
    await mustRun('cc', ['-shared', '-Wl,--no-as-needed', 'empty.c', 'stub.so', '-o', 'module.so'], { cwd });
    return { files: { 'demo/__init__.py': init, 'demo/_gpu.abi3.so': readFileSync(join(cwd, 'module.so')) } };
  }
  const imports = script('python -c "import demo"');
  // No machine has this version, so the tests mean the same where there is a driver.
  const DRIVER = 'libcuda.so.99';

  test("is forgiven if that is the driver's, and the job has no GPU", async () => {
    const wheel = { ...(await wheelNeeding(DRIVER, 'from . import _gpu')), module: 'demo' };
    const result = await testJob([wheel], script('python -c "import demo" || echo skipped'));
    expectClean(result);
    expect(result.wheelUse).toMatchObject([{ imported: false, lackedDriver: true }]);
  });

  test("fails the job if that is the driver's, and the job has a GPU", async () => {
    const onGpu = { task: { gpu: true }, hostEnv: { PATH: programs({ 'nvidia-smi': NVIDIA_SMI }) } };
    const result = await testJob([await wheelNeeding(DRIVER)], { ...imports, ...onGpu });
    expect(result.failure).toEqual(failure('extension-not-loaded', /libcuda.so.99: cannot open/));
  });

  test('fails the job, unless an extra of the wheel brings the library', async () => {
    const wheel = await wheelNeeding('libcudnn.so.99');
    expect((await testJob([wheel], imports)).failure).toEqual(failure('extension-not-loaded', /libcudnn.so.99/));
    expectClean(await testJob([{ ...wheel, requires: ['nvidia-cudnn-cu12; extra == "dnn"'] }], imports));
  });
});
