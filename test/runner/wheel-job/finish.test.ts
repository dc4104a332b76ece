import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { install } from '../../support/installers';
import { tempFolder, writeFiles } from '../../support/paths';
import { gpuWheels } from '../../support/programs';
import { makeWheel } from '../../support/wheels';
import { hostEnv, neededWheel } from '../jobs';
import { building, codesOf, DEV_STAMP, download, filenames, metadataOf, STAMPED } from './support';

const project = (name: string) =>
  `[project]\r\nversion = "1.0"\r\nname = "${name}"\r\n[[tool.uv.index]]\r\nname = "six"\r\n`;

test('a dependency that pip fetched is neither labelled nor stamped, also when the build is reused', async () => {
  const six = await makeWheel({ name: 'six', version: '1.17' });
  const demo = await makeWheel({ name: 'demo', version: '1.0', requires: ['six==1.17'] });
  const built = await building([], {
    files: { 'pyproject.toml': project('demo') },
    command: `pip wheel -q -w "$OUTPUT_DIR" ${demo}`,
    hostEnv: { PIP_FIND_LINKS: dirname(six) },
    label: 'gpu',
    task: { stamp: DEV_STAMP },
  });
  const reused = await building([], { label: 'gpu', task: { stamp: DEV_STAMP, compiled: built.outputs.compiled } });
  for (const result of [built, reused]) {
    expect(filenames(result)).toEqual([`demo-1.1.${STAMPED}+gpu-py3-none-any.whl`, 'six-1.17-py3-none-any.whl']);
    expect(result.outputs.wheels[1].sha256).toBe(sha256(readFileSync(six)));
    expect(await metadataOf(result.outputs.wheels[0])).toContain('Requires-Dist: six==1.17\n');
    expect(result.warnings).toEqual([{ code: 'foreign-wheel', message: expect.stringMatching(/six-1.17.*--no-deps/) }]);
  }
});

test('wheels of one source that pin each other are stamped together, and pip installs them', async () => {
  const core = await makeWheel({ name: 'core', version: '1.0.0' });
  const plugin = await makeWheel({ name: 'plugin', version: '2.0', requires: ['core==1.0.0'] });
  const files = { 'libs/a/pyproject.toml': project('Core'), 'plugin/setup.py': 'setup(name=NAME)' };
  const result = await building([core, plugin], { files, task: { stamp: DEV_STAMP } });
  expect(result.warnings).toBeUndefined();
  const folder = tempFolder();
  for (const wheel of result.outputs.wheels) await download(wheel, folder);
  const { installed } = await install('pip', ['--no-index', '--find-links', folder, '--pre', 'plugin']);
  expect(installed).toEqual([`core-1.0.1.${STAMPED}`, `plugin-2.1.${STAMPED}`]);
});

test('a pin follows the wheel of a needed job, into a nightly and then into a release that compiles nothing', async () => {
  const needing = async (version: string) => [await neededWheel({ name: 'core', version })];
  const plugin = await makeWheel({ name: 'plugin', version: '1.0', requires: ['core==1.0+cu124'] });
  const nightly = await building([], {
    command: `cp ${plugin} "$OUTPUT_DIR"; echo '{"a": 1}' > "$RESULT_FILE"`,
    task: { stamp: { ...DEV_STAMP, mode: 'local' }, wheels: await needing('1.0+20230101000000.cu124') },
  });
  expect(await metadataOf(nightly.outputs.wheels[0])).toContain('Requires-Dist: core==1.0+20230101000000.cu124\n');

  const { compiled, result } = nightly.outputs;
  const release = await building([], {
    setup: 'false',
    command: 'false',
    task: { compiled, wheels: await needing('1.0+cu124') },
  });
  expect(release.outputs).toMatchObject({ compiled, result, wheels: [{ sha256: sha256(readFileSync(plugin)) }] });
  expect(result).toBeDefined();
});

describe('a build that can compile CUDA, and did not', () => {
  const files = {
    'setup.py': 'setup(ext_modules=[CUDAExtension("demo._C", sources)] if shutil.which("nvcc") else [])',
  };
  const pure = (more = {}) => makeWheel({ name: 'demo', version: '1', files: { 'demo/__init__.py': '', ...more } });

  test('is given cudaArchs in the words of each build system, and fails', async () => {
    const command = `echo "$TORCH_CUDA_ARCH_LIST $CUDAARCHS $FORCE_CUDA"; cp ${await pure()} "$OUTPUT_DIR"`;
    const result = await building([], { files, command, cudaArchs: ['8.6', '9.0+PTX'] });
    expect(result.text).toContain('8.6;9.0+PTX 86-real;90 1\n');
    expect(result.failure).toEqual({ code: 'bad-wheel', message: expect.stringContaining('cudaArchs') });
    expect(result.outputs.wheels).toEqual([]);
  });

  test.each([
    ['its source', { files }],
    ['its index', { task: { index: 'cu124' } }],
    ['both', { files, task: { index: 'cu124' } }],
  ])('is refused once, by %s', async (_, job) => {
    expect(codesOf(await building([await pure()], job))).toEqual(['no-kernels']);
  });

  test.each([
    ['is allowed to', {}, { allow: ['no-kernels'] }],
    ['is the CPU variant', {}, { label: 'cpu' }],
    ['ships its kernels as source', { 'demo/k.cu': '' }, {}],
    [
      'compiles CUDA only when asked to',
      {},
      { files: { 'CMakeLists.txt': 'option(USE_CUDA "GPU" OFF)\nenable_language(CUDA)' } },
    ],
  ])('passes if it %s', async (_, more, job) => {
    const { failure, warnings } = await building([await pure(more)], { files, checkInstall: false, ...job });
    expect([failure, warnings]).toEqual([undefined, undefined]);
  });
});

test('a wheel that the audit refused is not compiled again once "allow" accepts the finding', async () => {
  const wheel = await makeWheel({ name: 'demo', version: '1.0', files: { 'demo.py': '', 'tests/__init__.py': '' } });
  const cwd = tempFolder();
  async function run(allow: string) {
    const job = `{ command: 'echo compiled >> ${cwd}/count; cp ${wheel} "$OUTPUT_DIR"', checkInstall: false, ${allow} }`;
    const unit = '{ compute: cpu-small, results: exit-code, command: python -c "import demo" }';
    writeFiles(cwd, { 'pipeline.yaml': `wheels:\n  demo: ${job}\ntests:\n  unit: ${unit}\n` });
    return JSON.parse((await gpuWheels(['run', '--json'], { cwd, env: hostEnv() })).stdout);
  }
  const { jobs } = await run('');
  expect(jobs[1].failure).toBe('bad-wheel');
  expect((await run('')).jobs[1].reason).toContain('To compile it again, run with --no-cache.');
  expect((await run(/allow: \[.*?]/.exec(jobs[1].reason)![0])).published).toHaveLength(1);
  expect(readFileSync(`${cwd}/count`, 'utf8')).toBe('compiled\n');
});
