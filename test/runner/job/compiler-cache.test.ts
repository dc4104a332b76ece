// The compiler cache of one attempt, with the real sccache, nvcc, gcc and CMake.
import { mkdirSync, readdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Digest } from '../../../lib/base/digest';
import { choosePack } from '../../../lib/runner/compiler-cache/entries';
import { processLimit } from '../../../lib/runner/job/compilers';
import { SCCACHE } from '../../../lib/runner/programs';
import { withWheel } from '../../../lib/wheels/wheel-file';
import { joined } from '../../../lib/wheels/zip-reader';
import { cudaToolkit } from '../../support/cuda';
import { downloads, toolEnvironment } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { describeWithPodman, podmanEnv, testImage } from '../../support/podman';
import { type JobOptions, mustPass, programs, runJob, unpack } from '../jobs';
import { download } from '../wheel-job/support';

let wheels: string;
const [userCache, workFolder] = [tempFolder(), tempFolder()];

beforeAll(async () => {
  wheels = await downloads(`sccache==${SCCACHE.version}`);
});

type Before = { compilerUse?: { pack?: Digest } } | undefined;

/** A job that starts from the pack of the one `before`. */
const cached = (job: JobOptions, before?: Before): JobOptions => ({
  ...job,
  hostEnv: { XDG_CACHE_HOME: userCache, PIP_FIND_LINKS: wheels, ...job.hostEnv },
  options: { workFolder, ...job.options },
  task: {
    timeoutSeconds: 90,
    compilerCache: { packs: before?.compilerUse?.pack ? [before.compilerUse.pack] : [], folder: 'f' },
    ...job.task,
  },
});

const C = { files: { 'a.c': 'int a(void) { return 1; }', 'b.c': 'int b;' }, command: 'gcc -c a.c' };
const tally = (compiled: number, reused: number) => ({ compiled, reused });

describe('with nvcc', () => {
  const PACK = `import os, zipfile, hashlib, base64
files = {"demo/__init__.py": b"", "demo/k.bin": open("k.o", "rb").read(),
  "demo-1.dist-info/METADATA": b"Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n",
  "demo-1.dist-info/WHEEL": b"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"}
digest = lambda data: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
rows = "".join("%s,sha256=%s,%d\\n" % (name, digest(data), len(data)) for name, data in files.items())
files["demo-1.dist-info/RECORD"] = rows + "demo-1.dist-info/RECORD,,\\n"
with zipfile.ZipFile(os.environ["OUTPUT_DIR"] + "/demo-1-py3-none-any.whl", "w") as wheel:
    for name, data in files.items(): wheel.writestr(name, data)
`;

  /** Links to the toolkit, but for one header, in a folder such as pip makes for an isolated build. */
  async function toolkit(python: string, inHeader: number) {
    const { home } = await cudaToolkit();
    const copy = join(tempFolder(), `pip-build-env-${python}`, 'lib', `python${python}`, 'site-packages', 'cuda');
    mkdirSync(join(copy, 'include'), { recursive: true });
    mkdirSync(join(copy, 'bin'));
    symlinkSync(join(home, 'nvvm'), join(copy, 'nvvm'));
    for (const path of ['bin', 'include'].flatMap((top) =>
      readdirSync(join(home, top)).map((name) => join(top, name)),
    )) {
      if (path !== 'include/cuda_runtime.h') symlinkSync(join(home, path), join(copy, path));
      else writeFileSync(join(copy, path), `${readFileSync(join(home, path))}\n#define OF_TOOLKIT ${inHeader}\n`);
    }
    return copy;
  }

  test('another Python reuses each kernel, and an edit for one architecture, to a header, to flags or to the toolkit changes the wheel', async () => {
    const values = { arch: 42001, header: 43001, flag: 44001, toolkit: 45001 };
    const build = async (python: string, before?: Before) => {
      const kernel = `#include "k.h"
        __global__ void k(int *p) {
          p[0] = OF_HEADER; p[1] = OF_FLAG; p[2] = OF_TOOLKIT;
        #if __CUDA_ARCH__ >= 900
          p[3] = ${values.arch};
        #endif
        }`;
      const job = {
        files: { 'k.cu': kernel, 'k.h': `#define OF_HEADER ${values.header}`, 'pack.py': PACK },
        command: `"$CUDA_HOME/bin/nvcc" --no-compress -gencode arch=compute_80,code=sm_80 \\
          -gencode 'arch=compute_90,code=[sm_90,compute_90]' -c k.cu -o k.o; python pack.py`,
        env: { CUDA_HOME: await toolkit(python, values.toolkit), NVCC_APPEND_FLAGS: `-DOF_FLAG=${values.flag}` },
        checkInstall: false,
        task: { kind: 'wheel' as const },
      };
      const result = await mustPass(cached(job, before));
      const object = await withWheel(await download(result.outputs.wheels[0]!), ({ zip }) =>
        joined(zip.content(zip.entries.get('demo/k.bin')!)),
      );
      for (const value of Object.values(values)) expect(object.includes(String(value))).toBe(true);
      return { ...result, object };
    };

    const first = await build('3.11');
    expect(first.compilerUse).toMatchObject({ kernels: tally(2, 0), savedSeconds: 0 });
    let last = await build('3.12', first);
    expect(last.compilerUse).toMatchObject({ kernels: tally(0, 2), savedSeconds: first.compilerUse?.compiledSeconds });
    expect(last.object.equals(first.object)).toBe(true);
    for (const name of ['arch', 'header', 'flag', 'toolkit'] as const) {
      values[name]++;
      last = await build('3.12', last);
      expect([name, last.compilerUse?.kernels]).toEqual([name, name === 'arch' ? tally(1, 1) : tally(2, 0)]);
    }
  });

  test("as torch's nvcc it takes the toolkit whose headers torch names, and does without an sccache that fails the probe", async () => {
    const { home } = await cudaToolkit();
    const real = join(await toolEnvironment(`sccache==${SCCACHE.version}`), 'sccache');
    const own = programs({
      sccache: `case "$1" in *nvcc) echo "$*" >>"$OUTPUT_DIR/asked"; exit 2 ;; esac; exec ${real} "$@"`,
    });
    const { text, outputs } = await mustPass(
      cached({
        files: { 'k.cu': '__global__ void k() {}' },
        command: `$PYTORCH_NVCC -I${home}/include -c k.cu -o "$OUTPUT_DIR/k.o"`,
        hostEnv: { PATH: own, XDG_CACHE_HOME: tempFolder(), PIP_FIND_LINKS: '' },
      }),
    );
    const { read } = await unpack(outputs.fixture?.archive);
    expect(read('k.o')).toContain('.nv_fatbin');
    expect(read('asked')).toMatch(/^[^\n]*gpu_wheels_probe\.cu[^\n]*\n$/);
    expect(text).toContain('sccache failed with their toolkit and flags');
  });
});

test('CMake, a plain compiler and the sccache on PATH all use it, and a pack keeps only what its build used', async () => {
  const cmake = {
    files: { ...C.files, 'CMakeLists.txt': 'cmake_minimum_required(VERSION 3.20)\nproject(d C)\nadd_library(a a.c)' },
    command: 'cmake -B build && cmake --build build && sccache --version && sccache gcc -c b.c',
  };
  const first = await mustPass(cached(cmake));
  const second = await mustPass(cached(cmake, first));
  expect([first.compilerUse?.objects, second.compilerUse?.objects]).toEqual([tally(2, 0), tally(0, 2)]);
  expect(second.compilerUse?.pack).toEqual(first.compilerUse?.pack);
  const third = await mustPass(cached({ ...C, command: 'gcc -c b.c' }, second));
  expect(third.compilerUse?.objects).toEqual(tally(0, 1));
  const costs = JSON.parse((await unpack(third.compilerUse?.pack)).read('costs.json'));
  expect(Object.keys(costs)).toHaveLength(1);
});

test('a build that is stopped keeps what it compiled, and what it had not yet come to', async () => {
  const first = await mustPass(cached(C));
  const stop = new AbortController();
  const onOutput = (chunk: Buffer) => /^halt/m.test(String(chunk)) && stop.abort();
  const command = 'gcc -c b.c; sleep 0.5; echo halt; sleep 600';
  const stopped = await runJob(cached({ ...C, command, options: { signal: stop.signal, onOutput } }, first));
  expect(stopped.failure?.code).toBe('stopped');
  const next = await mustPass(cached({ ...C, command: 'gcc -c a.c; gcc -c b.c' }, stopped));
  expect(next.compilerUse?.objects).toEqual(tally(0, 2));
});

test('what no hash holds is never cached, and an error is shown once', async () => {
  const { compilerUse, text } = await runJob(
    cached({
      files: { ...C.files, 'data.c': 'asm(".incbin \\"a.c\\"");', 'bad.c': '#error mistake' },
      command: 'gcc -march=native -c a.c; gcc -c data.c; gcc -c b.c; gcc -fno-diagnostics-show-caret -c bad.c',
    }),
  );
  expect(compilerUse?.objects).toEqual(tally(1, 0));
  expect(text.match(/#error mistake/g)).toHaveLength(1);
});

test('nor is a file that a macro of a header embeds', async () => {
  const files = {
    ...C.files,
    'embed.h': '#define EMBED(f) asm(".incbin \\"" f "\\"")',
    'c.c': '#include "embed.h"\nEMBED("k.bin");',
  };
  const job = (kernel: string, before?: Before) =>
    mustPass(
      cached(
        {
          files: { ...files, 'k.bin': kernel },
          command: `gcc -MD -c c.c -o c.o; gcc -c b.c -o b.o; grep -q ${kernel} c.o`,
        },
        before,
      ),
    );
  expect((await job('KERNEL-TWO', await job('KERNEL-ONE'))).compilerUse?.objects).toEqual(tally(0, 1));
});

test('a pack with a secret is not saved, and a job that only has one keeps its pack', async () => {
  const job = (flag: string) =>
    mustPass(
      cached({
        files: { 'a.c': `const char *a = TEXT "${'padding '.repeat(40_000)}";` },
        command: `gcc -c a.c -DTEXT=\\"${flag}\\"`,
        task: { secrets: { TOKEN: 'token' } },
        hostEnv: { TOKEN: 'hunter2-hunter2-9f8e7d' },
      }),
    );
  expect((await job('plain')).compilerUse?.pack).toBeDefined();
  const leaky = await job('$TOKEN');
  expect(leaky.compilerUse?.pack).toBeUndefined();
  expect(leaky.text).toContain('it holds the secret TOKEN');
});

describe('a build passes', () => {
  const bare = (links = '') => ({ XDG_CACHE_HOME: tempFolder(), PIP_FIND_LINKS: links });

  test('and fetches nothing if it compiles nothing', async () => {
    const hostEnv = bare(wheels);
    const { compilerUse } = await mustPass(cached({ command: 'gcc --version', hostEnv }));
    expect([compilerUse, readdirSync(hostEnv.XDG_CACHE_HOME)]).toEqual([undefined, []]);
  });

  test("with no index, and never uses the job's own sccache if that is too old", async () => {
    const PATH = programs({ sccache: '[ "$1" = --version ] && echo sccache 0.4.0 || touch "$OUTPUT_DIR/used"' });
    const command = 'gcc -c a.c; test -f a.o; test ! -e "$OUTPUT_DIR/used"';
    const { text } = await mustPass(cached({ ...C, command, hostEnv: { ...bare(), PATH } }));
    expect(text).toContain('no package index offered sccache-');
  });

  test('if the index gives other bytes than the pinned ones', async () => {
    const links = tempFolder(Object.fromEntries(readdirSync(wheels).map((name) => [name, 'other'])));
    expect((await mustPass(cached({ ...C, hostEnv: bare(links) }))).text).toContain('does not have the pinned hash');
  });

  test('if its pack has expired, or the server dies', async () => {
    const expired = { compilerUse: { pack: { sha256: '1'.repeat(64), size: 9 } } };
    const command = 'gcc -c a.c; SCCACHE_SERVER_UDS=../../cc/s ../../cc/sccache --stop-server; gcc -c b.c; test -f b.o';
    expect((await mustPass(cached({ ...C, command }, expired))).compilerUse?.objects).toEqual(tally(1, 0));
  });
});

describeWithPodman('in an image', () => {
  test('a launcher is answered, and its compiler runs', async () => {
    const command = `printf '#!/bin/sh\\necho int a; touch a.o\\n' >cc; chmod +x cc; "$CMAKE_C_COMPILER_LAUNCHER" ./cc -c a.c; test -f a.o; test -x /job/cc/sccache`;
    await mustPass(cached({ ...C, command, image: await testImage('python'), hostEnv: podmanEnv() }));
  });
});

test('a pack that is too large keeps the entries that saved most for their size', () => {
  const [cheap, dear, stale] = ['a', 'b', 'c'].map((digit) => `${digit}/${digit}/${digit.repeat(64)}`) as string[];
  const folder = tempFolder({ [cheap!]: '1234', [dear!]: '1234', [stale!]: '1234', 'a/a/.half-written': '' });
  utimesSync(join(folder, stale!), 0, 0);
  const costs = new Map(['a', 'b', 'c'].map((digit, at) => [digit.repeat(64), at]));
  expect([choosePack(folder, costs, false, 7), choosePack(folder, costs, false, 99)]).toEqual([
    [dear],
    [dear, cheap, stale],
  ]);
});

test("the number of compilers follows the machine's memory, or the job's own choice", async () => {
  const GIB = 2 ** 30;
  expect([processLimit(36, 70 * GIB), processLimit(4, 64 * GIB), processLimit(2, GIB)]).toEqual([18, 4, 1]);
  const command = 'echo "limits $MAX_JOBS $CMAKE_BUILD_PARALLEL_LEVEL $CARGO_BUILD_JOBS"';
  expect((await mustPass({ command })).text).toMatch(/^limits (\d+) \1 \1$/m);
  expect((await mustPass({ command, env: { MAX_JOBS: '77', CARGO_BUILD_JOBS: '5' } })).text).toMatch(
    /^limits 77 77 5$/m,
  );
});
