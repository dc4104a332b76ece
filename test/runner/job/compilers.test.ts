// What a job's compilers are kept from, with the real gcc, CMake, ccache and nvcc.
import { cudaToolkit } from '../../support/cuda';
import { mustPass, unpack } from '../jobs';
import { building, codesOf, extension } from '../wheel-job/support';

describe('a build for the processor of its own machine', () => {
  const files = {
    'sum.c': 'int sum(int a) { return a + 1; }',
    'try.c': 'int main(void) {}',
    'CMakeLists.txt': `cmake_minimum_required(VERSION 3.20)
      project(demo C)
      include(CheckCCompilerFlag)
      check_c_compiler_flag(-march=native HAS_NATIVE)
      add_library(sum sum.c)
      target_compile_options(sum PRIVATE \${FLAGS})`,
  };
  const cmake = (flags: string) => `cmake -B build '-DFLAGS=${flags}' >/dev/null && cmake --build build >/dev/null`;
  const cargo =
    'mkdir -p target/release/.fingerprint/demo-1 && echo \'{"rustflags":["-Ctarget-cpu=native"]}\' >"$_/lib-demo.json"';

  test.each([
    ['by a quiet CMake, with link-time optimisation', cmake('-march=native;-flto'), ['native-cpu']],
    ['through a pipe', 'gcc -pipe -march=native -c sum.c', ['native-cpu']],
    ['by cargo', cargo, ['native-cpu']],
    ['only to see whether the flag works', `${cmake('-mtune=native')} && gcc -march=native try.c`, []],
  ])('%s', async (_, compile, codes) => {
    const command = `${compile}; cp ${await extension([])} "$OUTPUT_DIR"`;
    const result = await building([], { files, command, checkInstall: false, cacheDirs: ['build'] });
    expect(codesOf(result)).toEqual(codes);
    expect(result.cacheDirs === undefined).toBe(codes.length > 0);
  });
});

test('ccache gives no stale kernel after an edit for one architecture, and still caches C', async () => {
  const { nvcc } = await cudaToolkit();
  const command = `
    for n in 1 2; do
      printf '__global__ void k(int *p) {\\n#if __CUDA_ARCH__ >= 900\\n*p = 4200%s;\\n#endif\\n}\\n' $n >k.cu
      ccache ${nvcc} -gencode arch=compute_90,code=compute_90 -gencode arch=compute_80,code=compute_80 --no-compress -c k.cu -o k$n.o
      ccache ${nvcc} -gencode arch=compute_80,code=compute_80 -gencode arch=compute_90,code=compute_90 --no-compress -c k.cu -o r$n.o
      ccache gcc -c plain.c
    done
    grep -l 42002 k2.o r2.o >"$OUTPUT_DIR/fresh" || true
    ccache --print-stats >"$OUTPUT_DIR/stats"`;
  const env = { CCACHE_COMPILERCHECK: 'content' };
  const { outputs } = await mustPass({ files: { 'plain.c': 'int a;' }, command, env, cacheDirs: ['~/.cache/ccache'] });
  const { read } = await unpack(outputs.fixture?.archive);
  expect(read('fresh')).toBe('k2.o\nr2.o\n');
  expect(read('stats')).toMatch(/^(direct|preprocessed)_cache_hit\t1$/m);
});
