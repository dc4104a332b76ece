import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { programs } from '../runner/jobs';
import { pythonTool, ROOT, tempFolder } from '../support/paths';
import { gpuWheels, mustRun } from '../support/programs';

const A10G = `case "$1" in
  --query-gpu=*) echo "\${1#*=}" | sed 's/name/NVIDIA A10G/; s/driver_version/580.65.06/; s/compute_cap/8.6/; s/uuid/GPU-0a/; s/,/, /g' ;;
  *) echo 'CUDA Version: 13.0' ;;
esac`;

function copy(edit = (pipeline: string) => pipeline) {
  const cwd = tempFolder();
  cpSync(join(ROOT, 'examples', 'saxpy'), cwd, { recursive: true, filter: (path) => !path.endsWith('.gpu-wheels') });
  writeFileSync(join(cwd, 'pipeline.yaml'), edit(readFileSync(join(cwd, 'pipeline.yaml'), 'utf8')));
  const cli = async (args: string[], env?: NodeJS.ProcessEnv) => {
    const { stdout, stderr } = await gpuWheels([...args, '--json'], { cwd, env });
    return { stderr, ...JSON.parse(stdout) };
  };
  return { channel: join(cwd, '.gpu-wheels', 'channels', 'nightly'), cli };
}

describe('examples/saxpy', () => {
  let example: ReturnType<typeof copy>;
  let run: Awaited<ReturnType<typeof example.cli>>;

  beforeAll(async () => {
    example = copy();
    run = await example.cli(['run', '--cpu']);
  }, 600_000);

  test('is compiled by nvcc, mended, labelled and published, and draws no finding', async () => {
    const filename = expect.stringMatching(/^saxpy_demo-1\.0\.1\.dev\d{14}\+cu130-cp310-abi3-manylinux/);
    expect(run).toMatchObject({ status: 'passed', published: [{ filename }] });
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
});

test('built for the H100 alone, it is refused on an A10G before its test starts', async () => {
  const started = join(tempFolder(), 'started');
  const { cli, channel } = copy((pipeline) =>
    pipeline
      .replace(/cudaArchs: .*/, 'cudaArchs: ["9.0"]')
      .replace(/label: .*/, 'checkInstall: false')
      .replace('install: [pytest]', `setup: touch ${started}`),
  );
  const { jobs } = await cli(['run'], { PATH: `${programs({ 'nvidia-smi': A10G })}:${process.env.PATH}` });
  expect(jobs.slice(1)).toMatchObject([
    { id: 'wheel', status: 'passed' },
    { id: 'gpu', status: 'failed', failure: 'unsupported-gpu', reason: expect.stringMatching(/A10G.*8\.6/) },
  ]);
  expect(jobs[2].reason).toContain('9.0');
  expect([existsSync(started), existsSync(channel)]).toEqual([false, false]);
}, 600_000);
