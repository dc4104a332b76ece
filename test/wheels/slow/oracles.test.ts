// Real binaries from nvcc and gcc, read by us and by cuobjdump, readelf and auditwheel.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspectWheel } from '../../../lib/wheels/audit';
import { GPUS } from '../../../lib/wheels/gpus';
import { lowestDriver } from '../../../lib/wheels/native/driver';
import type { Library } from '../../../lib/wheels/native/library';
import { glibcFor } from '../../../lib/wheels/native/manylinux';
import { runsOn } from '../../../lib/wheels/runs-on';
import { makeElf } from '../../support/binaries';
import { cudaToolkit } from '../../support/cuda';
import { toolEnvironment } from '../../support/installers';
import { sitePackages, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { auditOf, demoWheel, matching, readBuffer, told } from '../support';

const kernel = (name: string) => `
__global__ void ${name}(float *values) { values[threadIdx.x] += 1; }
extern "C" void run_${name}(float *values) { ${name}<<<1, 8>>>(values); }`;
const folder = tempFolder({ 'a.cu': kernel('first'), 'b.cu': kernel('second'), 'host.cu': 'int host() { return 1; }' });
const CAPABILITIES = [...new Set(GPUS.map(({ capability }) => capability))];
const auditwheel = () => toolEnvironment('auditwheel==6.8.2');

/** A word such as `sm_80` stands for the flag that makes that target. */
async function nvcc(line: string) {
  const { nvcc, lib } = await cudaToolkit();
  const args = line
    .split(' ')
    .map((word) => word.replace(/^(?:sm|compute)_(\w+)$/, '-gencode=arch=compute_$1,code=$&'));
  await mustRun(nvcc, ['-Xcompiler', '-fPIC', `-L${lib}`, ...args], { cwd: folder });
}

async function compile(...steps: string[]) {
  for (const step of steps.slice(0, -1)) await nvcc(step);
  await nvcc(`-shared -o out.so ${steps.at(-1)}`);
  return readFileSync(join(folder, 'out.so'));
}

async function expectAsReadelf(file: Buffer) {
  const text = await mustRun('readelf', ['-dVW', '--dyn-syms', join(tempFolder({ 'a.so': file }), 'a.so')]);
  const all = (pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found);
  const { needed, soname, searchPath, versions, symbols } = readBuffer(file).library as Library;
  expect({
    needed,
    soname,
    searchPath,
    versions: versions.map(({ version }) => version),
    imports: symbols?.imports,
  }).toEqual({
    needed: all(/\(NEEDED\).*\[(.*)\]/g),
    soname: all(/\(SONAME\).*\[(.*)\]/g)[0],
    searchPath: all(/\(R(?:UN)?PATH\).*\[(.*)\]/g).flatMap((path) => path.split(':')),
    versions: all(/Name: (\S+) +Flags/g),
    imports: all(/GLOBAL +DEFAULT +UND ([^\s@]+)$/gm),
  });
}

// The words are for 7.0, 7.5, 8.0, 8.6, 8.9, 9.0, 10.0, 10.3 and 12.0. `stub` is a target that only linking added.
test.each([
  { steps: ['a.cu'], runs: 'no yes jit jit jit jit jit jit jit' },
  { steps: ['sm_75 sm_80 compute_80 --compress-mode=speed a.cu'], runs: 'no yes yes yes yes jit jit jit jit' },
  { steps: ['sm_90a compute_90a a.cu'], runs: 'no no no no no yes no no no' },
  { steps: ['sm_100f compute_120f --compress-mode=size a.cu'], runs: 'no no no no no no yes yes jit' },
  { steps: ['compute_86 --no-compress a.cu'], runs: 'no no no jit jit jit jit jit jit' },
  { steps: ['-rdc=true sm_75 sm_80 compute_80 a.cu b.cu'], runs: 'no yes yes yes yes jit jit jit jit' },
  { steps: ['-rdc=true compute_80 a.cu'], runs: 'no no jit jit jit jit jit jit jit' },
  {
    steps: ['sm_90 -c a.cu', '-Xfatbin -compress-all --compress-mode=speed a.o'],
    runs: 'no no no no no yes no no no',
    stub: 'sm_75',
  },
  { steps: ['sm_90 -c a.cu', '--compress-mode=size a.o'], runs: 'no no no no no yes no no no', stub: 'sm_75' },
  { steps: ['sm_90 -c a.cu', '-c host.cu', '--no-device-link a.o host.o'], runs: 'no no no no no yes no no no' },
  {
    steps: ['sm_80 -c a.cu', 'sm_90a -c b.cu', '--no-device-link a.o b.o'],
    runs: 'no no partly partly partly partly no no no',
    findings: [/^warning uneven-kernels: .* 8.0, 8.6, 8.9 and 9.0/],
  },
  { steps: ['-G sm_86 a.cu'], runs: 'no no no yes yes no no no no', findings: [/^warning debug-kernels/] },
])('reads what nvcc makes of $steps', async ({ steps, runs, stub, findings = [] }) => {
  const file = await compile(...steps);
  const audit = await auditOf({ 'demo/lib.so': file }, { tag: 'py3-none-linux_x86_64', allow: ['unportable-tag'] });
  const dumped = async (kind: string, ...flags: string[]) => {
    const dump = await mustRun((await cudaToolkit()).cuobjdump, [...flags, join(folder, 'out.so')]);
    return new Set(dump.match(new RegExp(`(?<=Fatbin ${kind} code:\n=+\narch = )\\w+`, 'g')));
  };
  const { cubins = [], ptx } = audit.libraries[0].cuda ?? {};
  expect(cubins).not.toContain(stub);
  expect(new Set([...cubins, ...(stub ? [stub] : [])])).toEqual(await dumped('elf'));
  // Without -all it hides the PTX of relocatable code.
  expect(new Set(ptx)).toEqual(await dumped('ptx', '-all'));
  expect(CAPABILITIES.map((capability) => runsOn(audit, capability)).join(' ')).toBe(runs);
  // The runtime is linked statically, so only the kernels tell which toolkit it was.
  expect(lowestDriver(audit.libraries)).toBe('13.0');
  expect(told(audit)).toEqual(matching(findings));
  await expectAsReadelf(file);
});

test('a library that finds the CUDA runtime only on the machine that built it gets both findings', async () => {
  const { lib } = await cudaToolkit();
  const files = { 'demo/lib.so': await compile(`-cudart none -l:libcudart.so.13 -Xlinker -rpath=${lib} a.cu`) };
  const allow = ['newer-than-tag'];
  expect(told(await auditOf(files, { allow }))).toEqual(
    matching([/^error missing-library: .*libcudart.so.13.* Add nvidia-cuda-runtime to/, /^warning build-path: .*cu13/]),
  );
  const declared = await auditOf(files, { allow: [...allow, 'build-path'], requires: ['nvidia-cuda-runtime>=13'] });
  expect([told(declared), declared.external]).toEqual([
    [],
    [{ name: 'libcudart.so.13', provider: 'nvidia-cuda-runtime' }],
  ]);
  await expectAsReadelf(files['demo/lib.so']);
});

async function gcc(source: string) {
  const cwd = tempFolder({ 'a.c': source });
  await mustRun('gcc', ['-shared', '-fPIC', '-w', '-o', 'a.so', 'a.c'], { cwd });
  return readFileSync(join(cwd, 'a.so'));
}

test('names the symbol that an extension lacks, and not those that the interpreter has', async () => {
  const file = await gcc(`
    #include <math.h>
    #include <stdio.h>
    void *PyModule_Create2(), *never_compiled(), *optional() __attribute__((weak));
    void *PyInit__c(double x) { printf("%f", erf(x) + powf(x, x)); optional(); never_compiled(); return PyModule_Create2(); }`);
  const files = { 'demo/_c.cpython-311-x86_64-linux-gnu.so': file };
  expect(told(await auditOf(files))).toEqual(
    matching([/^error undefined-symbol: demo\/_c.cpython-311-x86_64-linux-gnu.so uses never_compiled, which/]),
  );
  expect(told(await auditOf({ ...files, 'demo/libhelp.so': await gcc('void never_compiled() {}') }))).toEqual([]);
  await expectAsReadelf(file);
});

test.each(['x86_64', 'aarch64', 'i686', 's390x'] as const)(
  'reads a library for %s as readelf does',
  async (machine) => {
    const versions = { 'libc.so.6': ['GLIBC_2.17', 'GLIBC_2.28'], 'libstdc++.so.6': ['GLIBCXX_3.4.21'] };
    const file = makeElf({
      machine,
      soname: 'a.so.1',
      needed: Object.keys(versions),
      runpath: '/a:$ORIGIN',
      versions,
      imports: ['f'],
    });
    expect(readBuffer(file).library).toMatchObject({
      architecture: machine,
      soname: 'a.so.1',
      symbols: { imports: ['f'] },
    });
    await expectAsReadelf(file);
  },
);

test('gives the tag that auditwheel gives', async () => {
  const file = await gcc('#include <pthread.h>\nint f(pthread_t thread) { return pthread_join(thread, 0); }');
  const wheel = await demoWheel({ 'demo/lib.so': file });
  const shown = JSON.parse(await mustRun(join(await auditwheel(), 'auditwheel'), ['show', '--json', wheel]));
  expect((await inspectWheel(wheel)).audit.platformTag).toBe(shown.sym_tag);
});

test.each(['x86_64', 'aarch64'])(
  "knows the first of auditwheel's policies that allows each version on %s",
  async (machine) => {
    const file = join(sitePackages(join(await auditwheel(), '..')), 'auditwheel/policy/manylinux-policy.json');
    const policies: { name: string; symbol_versions: Record<string, Record<string, string[]>> }[] = JSON.parse(
      readFileSync(file, 'utf8'),
    );
    const tags = policies.flatMap(({ name, symbol_versions }) => {
      const families = Object.entries(symbol_versions[machine] ?? {});
      const versions = families.flatMap(([family, numbers]) => numbers.map((number) => `${family}_${number}`));
      return versions.length > 0 ? { glibc: Number(name.split('_')[2]), versions } : [];
    });
    tags.sort((a, b) => a.glibc - b.glibc);
    const all = [...new Set(tags.flatMap(({ versions }) => versions))];
    expect(all.length).toBeGreaterThan(90);
    const ours = (version: string) =>
      tags.find(({ glibc }) => glibc >= glibcFor(machine, { library: 'a.so', version }));
    const theirs = (version: string) => tags.find(({ versions }) => versions.includes(version));
    expect(all.filter((version) => ours(version) !== theirs(version))).toEqual([]);
  },
);
