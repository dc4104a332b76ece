// A whole run in a network namespace of its own, where nothing answers but a mirror on loopback.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { SCCACHE, UV } from '../../lib/runner/programs';
import { downloads } from '../support/installers';
import { pythonTool, tempFolder } from '../support/paths';
import { CLI, mustRun, run } from '../support/programs';

const PIPELINE = `
env: { PIP_INDEX_URL: "http://127.0.0.1:3141/simple" }
sources: { code: { sdist: demo } }
wheels: { wheel: { source: code } }
tests: { unit: { compute: cpu-small, install: [setuptools], results: exit-code, command: python -c "import demo" } }
`;
const SDIST = {
  'demo-1.0/PKG-INFO': 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n',
  'demo-1.0/setup.py':
    'from setuptools import Extension, setup\nsetup(name="demo", version="1.0", ext_modules=[Extension("demo", ["demo.c"])])\n',
  'demo-1.0/demo.c': `#include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};
    PyMODINIT_FUNC PyInit_demo(void) { return PyModuleDef_Init(&module); }`,
};

/** Raises loopback, serves the working folder's mirror, and runs its arguments. */
const INSIDE = `
import fcntl, functools, http.server, socket, struct, subprocess, sys, threading
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="mirror")
threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", 3141), handler).serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
`;

test('sources, requirements and the runner’s own programs all come from the mirror of the top-level "env"', async () => {
  const cwd = tempFolder({ 'pipeline.yaml': PIPELINE });
  const place = (project: string) => {
    mkdirSync(join(cwd, 'mirror', 'simple', project), { recursive: true });
    return join(cwd, 'mirror', 'simple', project);
  };
  const folders = await Promise.all([
    downloads(`uv==${UV.version}`, '--platform=musllinux_1_1_x86_64'),
    downloads(`sccache==${SCCACHE.version}`),
    downloads('setuptools==80.9.0'),
    downloads('wheel==0.45.1'),
  ]);
  for (const folder of folders) {
    for (const name of readdirSync(folder)) symlinkSync(join(folder, name), join(place(name.split('-')[0]), name));
  }
  await mustRun('tar', ['-czf', join(place('demo'), 'demo-1.0.tar.gz'), '-C', tempFolder(SDIST), 'demo-1.0']);

  const env = { XDG_CACHE_HOME: tempFolder(), PIP_FIND_LINKS: undefined, PIP_INDEX_URL: undefined };
  const inside = [pythonTool('python'), '-c', INSIDE, process.execPath, CLI, 'run', '--json'];
  const { code, stdout, stderr } = await run('unshare', ['--net', '--map-root-user', ...inside], { cwd, env });
  expect(code === 0 || stdout + stderr).toBe(true);
  const { id, published } = JSON.parse(stdout);
  expect(published).toMatchObject([{ filename: expect.stringMatching(/^demo-1\.0-cp3/) }]);
  const fetched = [...stderr.matchAll(/"GET \/simple\/(\w+)\/[^ ]+ HTTP[^"]*" 200/g)].map(([, project]) => project);
  expect(fetched).toEqual(expect.arrayContaining(['demo', 'uv', 'sccache', 'setuptools']));
  const { jobs } = JSON.parse(readFileSync(join(cwd, '.gpu-wheels', 'runs', id, 'summary.json'), 'utf8'));
  expect(jobs[1].result.compilerUse.objects.compiled).toBe(1);
});
