// Runs the shell blocks of the tutorial in their order. An emulator stands in for AWS, and no GPU is at hand.
// Its project is examples/saxpy, whose own pipeline is run here too, so that the two share one compilation.

import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { programs } from '../runner/jobs';
import { cdkIn, GPU_QUOTA, useEmulator } from '../support/emulator';
import { pythonTool, ROOT, tempFolder } from '../support/paths';
import { CLI, gpuWheels, mustRun, start } from '../support/programs';
import { FENCE, read } from './pages';

const tools = programs({
  'gpu-wheels': `exec "${process.execPath}" "${CLI}" "$@"`,
  'nvidia-smi': 'exit 9',
  // test/package installs the real tarball. Here the app has links to this checkout.
  npm: '[ "$1" = install ]',
  // Nobody is there to approve of the stack's roles.
  npx: `[ "$2" = deploy ] && set -- "$@" --require-approval never
    exec "${ROOT}"/node_modules/.bin/"$@" --no-notices`,
});
const env = { CLONE: ROOT, PATH: `${tools}:${process.env.PATH}` };
const emulator = useEmulator({ ...process.env, ...env });

const blocks = [...read('docs/tutorial.md').matchAll(FENCE)]
  .filter((match) => match[2] === 'sh')
  .map((match) => match[3]);

/** Each call starts the next block, in the folder where the last one ended. */
function reader() {
  const place = join(tempFolder(), 'place');
  writeFileSync(place, tempFolder());
  const unread = [...blocks];
  const folder = () => readFileSync(place, 'utf8').trim();
  const begin = () =>
    start('bash', ['-ec', `trap 'pwd > "${place}"; kill $(jobs -p) 2>/dev/null || :' EXIT\n${unread.shift()}`], {
      cwd: folder(),
      env,
    });
  async function next() {
    const { code, stdout, stderr } = await begin().ended;
    if (code !== 0) throw new Error(`Block ${blocks.length - unread.length} failed.\n${stdout}\n${stderr}`);
    return stdout;
  }
  return { begin, next, folder, unread };
}

const { begin, next, folder, unread } = reader();
let firstRun: string;
/** The wheel as that run compiled it, before any stamp. */
let compiled: string;

beforeAll(async () => {
  await next();
  firstRun = await next();
  const store = join(folder(), '.gpu-wheels');
  const [id] = readdirSync(join(store, 'runs'));
  const { jobs } = JSON.parse(readFileSync(join(store, 'runs', id, 'summary.json'), 'utf8'));
  const [{ filename, sha256 }] = jobs.find(({ kind }) => kind === 'wheel').result.outputs.compiled.wheels;
  compiled = join(tempFolder(), filename);
  cpSync(join(store, 'blobs', sha256), compiled);
}, 600_000);

test('the tutorial takes a CUDA project to an installed wheel, here and through a stack', async () => {
  emulator.quotas = { [GPU_QUOTA]: 2 };
  expect(firstRun).toMatch(/wheel +passed.*saxpy_demo-.*manylinux[\s\S]*gpu +test +passed.*2 passed, 3 skipped/);
  expect(await next()).toMatch(/wheel +cached[\s\S]*test +cached/);
  expect(await next()).toMatch(/saxpy\/_native[\s\S]*V100 +7\.0 +no[\s\S]*A10G +8\.6 +yes/);
  expect(await next()).toMatch(/^\d+ GPUs$/m);

  cdkIn(join(folder(), 'cdk-app'));
  await next();
  expect((await begin().ended).stdout).toMatch(/wheel +passed[\s\S]*gpu +test +failed/);

  // The test found no GPU, so the run rightly withheld its wheel. Put it where a pass would have.
  const onStack = ['--stack', 'SaxpyDemoWheels', '--json'];
  const json = async (...args: string[]) =>
    JSON.parse((await gpuWheels([...args, ...onStack], { cwd: folder() })).stdout);
  expect((await json('status')).jobs.at(-1)).toMatchObject({ failure: 'no-gpu' });
  const { wheels } = await json('download', '--wheels');
  const [nightly] = /s3:\/\/[\w-]*nightly[\w-]*/.exec(readFileSync(join(folder(), 'outputs.json'), 'utf8'))!;
  const [wheel] = readdirSync(join(folder(), wheels));
  await gpuWheels(['publish', join(folder(), wheels, wheel), '--to', nightly]);

  expect(await next()).toContain(`Successfully installed saxpy-demo-${wheel.split('-')[1]}`);
  expect(unread).toEqual([]);
  expect(emulator.calls().filter(({ allowed }) => !allowed)).toEqual([]);
}, 1_200_000);

const V100 = `case "$1" in
  --query-gpu=*) echo "\${1#*=}" | sed 's/name/Tesla V100/; s/driver_version/580.65.06/; s/compute_cap/7.0/; s/uuid/GPU-0a/; s/,/, /g' ;;
  *) echo 'CUDA Version: 13.0' ;;
esac`;

/** A copy of the example whose wheel job takes the tutorial's wheel. */
function copy() {
  const cwd = tempFolder();
  cpSync(join(ROOT, 'examples', 'saxpy'), cwd, { recursive: true, filter: (path) => !path.endsWith('.gpu-wheels') });
  const file = join(cwd, 'pipeline.yaml');
  const edit = (from: string, to: string) => writeFileSync(file, readFileSync(file, 'utf8').replace(from, to));
  edit('    label:', `    command: cp ${compiled} "$OUTPUT_DIR"\n    label:`);
  const cli = async (args: string[], env?: NodeJS.ProcessEnv) => {
    const { stdout, stderr } = await gpuWheels([...args, '--json'], { cwd, env });
    return { stderr, ...JSON.parse(stdout) };
  };
  return { channel: join(cwd, '.gpu-wheels', 'channels', 'nightly'), cli, edit };
}

describe('examples/saxpy', () => {
  let example: ReturnType<typeof copy>;
  let run: Awaited<ReturnType<typeof example.cli>>;

  beforeAll(async () => {
    example = copy();
    run = await example.cli(['run', '--cpu']);
  }, 600_000);

  test('is labelled and published with the kernels that nvcc made, and draws no finding', async () => {
    const filename = expect.stringMatching(/^saxpy_demo-1\.0\.1\.dev\d{14}\+cu130-cp310-abi3-manylinux/);
    expect(run).toMatchObject({ status: 'passed', published: [{ filename }] });
    expect(run.jobs.flatMap(({ warnings = [] }) => warnings)).toEqual([]);
    const [wheel] = run.published;
    const { wheels } = await example.cli(['inspect', join(example.channel, 'files', wheel.sha256, wheel.filename)]);
    expect(wheels[0]).toMatchObject({
      findings: [],
      libraries: [{ path: 'saxpy/_native.abi3.so', cubins: ['sm_75', 'sm_80', 'sm_90'], ptx: ['sm_90'] }],
      runsOn: { '7.0': 'no', '8.6': 'yes', '12.0': 'jit' },
    });
  });

  test.each([
    ['pip', (python: string) => ['--python', python, 'install']],
    ['uv', (python: string) => ['pip', 'install', '--python', python]],
  ])('is installed by %s in a clean environment, and imported', async (tool, install) => {
    const venv = tempFolder();
    const python = join(venv, 'bin', 'python');
    await mustRun(pythonTool('python'), ['-m', 'venv', '--without-pip', venv]);
    const index = pathToFileURL(join(example.channel, 'simple')).href;
    await mustRun(pythonTool(tool), [
      ...install(python),
      '--extra-index-url',
      index,
      `saxpy-demo==${run.published[0].filename.split('-')[1]}`,
    ]);
    const script = 'import saxpy; print(saxpy.saxpy(2, [], []), open("/proc/self/maps").read())';
    const said = await mustRun(python, ['-I', '-c', script], { env: { LD_LIBRARY_PATH: undefined } });
    expect(said).toMatch(/^\[\] /);
    expect(said).toMatch(new RegExp(`${venv}/.*/nvidia/cu13/lib/libcudart.so.13`));
  });

  test('is refused on a V100, for which it has no kernels, before its test starts', async () => {
    const started = join(tempFolder(), 'started');
    example.edit('install: [pytest]', `setup: touch ${started}`);
    const PATH = `${programs({ 'nvidia-smi': V100 })}:${process.env.PATH}`;
    const { jobs, published } = await example.cli(['run'], { PATH });
    expect(jobs.slice(1)).toMatchObject([
      { id: 'wheel', status: 'cached' },
      { id: 'gpu', status: 'failed', failure: 'unsupported-gpu', reason: expect.stringMatching(/V100.*7\.0.*7\.5/) },
    ]);
    expect([existsSync(started), published]).toEqual([false, []]);
  });
});
