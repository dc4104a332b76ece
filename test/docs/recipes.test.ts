// Each server here is one on loopback that this file starts.
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { sha256 } from '../../lib/base/hash';
import { newChannel, release } from '../channel/support';
import { simulate } from '../engine/pipelines';
import { programs } from '../runner/jobs';
import { pythonTool, tempFolder } from '../support/paths';
import { CLI, mustRun } from '../support/programs';
import { serve } from '../support/servers';
import { makeWheel } from '../support/wheels';
import { FENCE, pages, read } from './pages';

/** The first block under a heading of the manual. */
function recipe(heading: string) {
  const [, section] = pages
    .map(read)
    .join('\n')
    .split(new RegExp(`^#+ ${heading}.*$`, 'm'));
  return [...section!.matchAll(FENCE)][0]![3]!;
}

function follow(heading: string, cwd: string, env: NodeJS.ProcessEnv) {
  const bin = programs({ 'gpu-wheels': `exec "${process.execPath}" "${CLI}" "$@"` });
  const PATH = `${bin}:${dirname(pythonTool('uv'))}:${process.env.PATH}`;
  return mustRun('bash', ['-e', '-c', recipe(heading)], { cwd, env: { ...env, PATH, NO_PROXY: '*', no_proxy: '*' } });
}

test('every variant is imported on a CPU, and one is tested on a GPU', async () => {
  const simulation = simulate(recipe('Import every variant'));
  for (const torch of ['2.9', '2.10']) {
    simulation.behaviours[`demo[torch=${torch},python=3.11]`] = { version: '1.0+311' };
  }
  const { published, jobs } = await simulation.run();
  expect(jobs.filter(({ gpu }) => gpu).map(({ id }) => id)).toEqual(['kernels[torch=2.10,python=3.12]']);
  expect(published.map(({ index, evidence }) => [index, evidence?.length])).toEqual([
    ['torch2.9', 1],
    ['torch2.9', 1],
    ['torch2.10', 1],
    ['torch2.10', 2],
  ]);
});

test('one wheel is tested with several torches, and is held back by any of them', async () => {
  const simulation = simulate(recipe('Test one stable-ABI wheel'));
  simulation.behaviours['kernels[torch=2.10]'] = { fail: 'tests-failed' };
  expect((await simulation.run()).published).toEqual([]);
  expect(simulation.task('kernels[torch=2.10]').settings.install).toContain('torch==2.10.*');
  simulation.behaviours['kernels[torch=2.10]'] = {};
  expect((await simulation.run()).published).toMatchObject([{ evidence: [{}, {}] }]);
});

test('one wheel is given the library of each CUDA, under names that differ', async () => {
  const simulation = simulate(recipe('Pack libraries'));
  await simulation.run();
  const { fixtures, settings } = simulation.task('demo');
  const [bin, folder, cwd] = [
    programs({ nvcc: 'eval touch \\"\\${$#}\\"' }),
    tempFolder(),
    tempFolder({ 'demo/a.py': '' }),
  ];
  for (const { matrix, settings } of fixtures.map(({ job }) => simulation.task(job))) {
    const env = { PATH: `${bin}:${process.env.PATH}`, OUTPUT_DIR: folder, MATRIX_CUDA: matrix.cuda };
    await mustRun('bash', ['-c', settings.command!], { env });
  }
  const packed = await mustRun('bash', ['-c', `${settings.setup}; ls demo`], { cwd, env: { FIXTURES_DIR: folder } });
  expect(packed).toBe('a.py\nlibdemo_cuda12.so\nlibdemo_cuda13.so\n');
});

test('a release goes to GitHub under the names that setup.py asks for', async () => {
  const channel = newChannel();
  const { wheels } = await release(channel, 'r', [
    { name: 'demo', version: '1.0', index: 'cu12torch2.8cxx11abiTRUE', tag: 'cp312-cp312-manylinux_2_35_x86_64' },
    { name: 'demo', version: '1.0', index: 'cu13', tag: 'cp311-cp311-manylinux2014_aarch64.manylinux_2_17_aarch64' },
  ]);
  const assets = {};
  const { url, requests } = await serve(async (request, response) => {
    const [body, { pathname, searchParams }] = [await buffer(request), new URL(request.url!, url)];
    const isRelease = pathname === '/repos/acme/demo/releases' && JSON.parse(String(body)).tag_name === 'v1.0';
    if (pathname === '/assets') assets[searchParams.get('name')!] = sha256(body);
    response.writeHead(isRelease || pathname === '/assets' ? 201 : 404);
    response.end(JSON.stringify({ upload_url: `${url}/assets{?name,label}` }));
  });
  const github = {
    GITHUB_API_URL: url,
    GITHUB_REPOSITORY: 'acme/demo',
    GITHUB_REF_NAME: 'v1.0',
    GITHUB_TOKEN: 'token',
  };
  await follow('Put a release on GitHub', tempFolder(), { CHANNEL: channel.store.location, ...github });
  expect(assets).toEqual({
    'demo-1.0+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl': wheels[0]!.sha256,
    'demo-1.0+cu13-cp311-cp311-linux_aarch64.whl': wheels[1]!.sha256,
  });
  expect(new Set(requests.map(({ method, authorization }) => `${method} ${authorization}`))).toEqual(
    new Set(['POST Bearer token']),
  );
});

test('wheels from elsewhere go in the same upload, and are recorded as untested', async () => {
  const [channel, cwd] = [newChannel(), tempFolder()];
  await release(channel, 'run', [{ name: 'demo', version: '1.0', tag: 'cp312-cp312-manylinux_2_28_x86_64' }]);
  for (const platform of ['macosx_14_0_arm64', 'win_amd64']) {
    await makeWheel({ name: 'demo', version: '1.0', tag: `cp312-cp312-${platform}`, folder: `${cwd}/wheelhouse` });
  }
  let links = '';
  const { url } = await serve(async (request, response) => {
    const form = String(await buffer(request));
    const [name, hash] = [/filename="(.*?)"/.exec(form), /"sha256_digest"\s+(\w+)/.exec(form)];
    if (name) links += `<a href="/${name[1]}#sha256=${hash?.[1]}">${name[1]}</a>`;
    response.writeHead(200, { 'content-type': 'text/html' }).end(links);
  });
  const env = { CHANNEL: channel.store.location, LINUX: 'run', REPOSITORY_URL: url };
  expect(await follow('Upload Windows and macOS wheels', cwd, env)).toMatch(
    /lists 3 wheels of release run and manual-/,
  );
  expect((await channel.list()).map(({ testing }) => testing)).toEqual(['untested', 'tested', 'untested']);
});
