import { join } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { nothingRemoved } from '../../../lib/runner/guards/shadows';
import { hearWitness, writeWitness } from '../../../lib/runner/guards/witness';
import type { NeededWheel } from '../../../lib/runner/job/needed-wheels';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun, run } from '../../support/programs';
import { hasOldPython, oldPython } from './old-python';

const DEMO = 'import warnings\nwarnings.warn("old", stacklevel=2)\n';
const wheels = [
  { roots: ['demo'], distInfo: 'demo-1.dist-info', libraries: ['demo/_broken.so'] },
] as unknown as NeededWheel[];
const project = tempFolder({
  'demo/__init__.py': DEMO,
  'demo/raises.py': 'raise ValueError("no")\n',
  'demo/_broken.so': 'not a library',
  'demo/late.py': '',
  'own/sitecustomize.py': 'print("customised")\n',
});

async function witnessed(python: string, code: string, path: string[] = []) {
  const folder = tempFolder();
  await writeWitness(folder, { wheels, sites: [], checkouts: [], removed: nothingRemoved() }, 'test', tempFolder());
  const output = await run(python, ['-c', code], { cwd: project, env: { PYTHONPATH: [folder, ...path].join(':') } });
  return { output, testimony: await hearWitness(folder) };
}

describe.each([
  ["the tests' Python", async () => pythonTool('python')],
  ...(hasOldPython ? [['Python 3.6', oldPython] as const] : []),
])('in %s the witness', (_, find) => {
  let python = '';
  beforeAll(async () => {
    python = await find();
  });

  test("changes no output, warning, traceback or finder, and leaves the user's sitecustomize in charge", async () => {
    const code = `import os, sys, sitecustomize, demo
print(sitecustomize.__file__, len(sys.meta_path), os.listdir("/proc/self/fd"), type(demo.__loader__))
print({"json", "hashlib", "re"} & set(sys.modules))
import traceback
try: import demo._broken
except ImportError: traceback.print_exc()
import demo.raises`;
    const own = join(project, 'own');
    const plain = await run(python, ['-c', code], { cwd: project, env: { PYTHONPATH: own } });
    expect(plain.stdout).toMatch(/^customised\n/);
    expect((await witnessed(python, code, [own])).output).toEqual(plain);
  });

  test('notes modules however they are loaded and however the process ends, and why a library was not', async () => {
    const { testimony, output } = await witnessed(
      python,
      `import ctypes, importlib.util, os, sys
from unittest import mock
with mock.patch("builtins.open"), mock.patch("os.open"), mock.patch("os.stat"): import demo
del sys.modules["demo"]
try: ctypes.CDLL("./demo/_broken.so")
except OSError: pass
if os.fork() == 0: importlib.util.module_from_spec(importlib.util.spec_from_file_location("demo.late", "demo/late.py"))
else: os.wait()
os._exit(0)`,
    );
    expect(output.code).toBe(0);
    expect(testimony.loads).toMatchObject([
      { name: 'demo', path: join(project, 'demo/__init__.py'), content: sha256(DEMO), byTool: false },
      { name: 'demo.late', path: join(project, 'demo/late.py'), content: sha256(''), byTool: false },
    ]);
    expect([...testimony.unloadable]).toEqual([
      [join(project, 'demo/_broken.so'), expect.stringContaining('too short')],
    ]);
  });

  test('and the other helpers compile', async () => {
    const folder = join(__dirname, '../../../lib/runner/python');
    const code = 'import glob; print(len([compile(open(f).read(), f, "exec") for f in glob.glob("*.py")]))';
    expect(Number(await mustRun(python, ['-c', code], { cwd: folder }))).toBeGreaterThan(5);
  });
});
