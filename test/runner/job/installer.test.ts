// What a job installs by uv, beside what pip alone installs under the same settings.
import { readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { UV } from '../../../lib/runner/programs';
import { cacheWithUv, ownCache } from '../../support/installers';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { serve } from '../../support/servers';
import { makeWheel, type WheelOptions } from '../../support/wheels';
import { type JobOptions, mustPass, neededWheel, runJob } from '../jobs';

/** An index that lets its answers be kept, as PyPI does. Its pages say nothing of Python, as a plain server's do not. */
async function index(...wheels: WheelOptions[]) {
  const folder = tempFolder();
  const add = (wheel: WheelOptions) => makeWheel({ ...wheel, folder });
  for (const wheel of wheels) await add(wheel);
  const server = await serve(({ url = '' }, response) => {
    const read = (name: string) => readFileSync(join(folder, name));
    response.setHeader('cache-control', 'max-age=600');
    if (url.endsWith('.whl') || url.endsWith('.gz')) return void response.end(read(basename(url)));
    const names = readdirSync(folder).filter((name) => name.startsWith(`${basename(url)}-`));
    const links = names.map((name) => `<a href="/${name}#sha256=${sha256(read(name))}">${name}</a>`);
    response.setHeader('content-type', 'text/html').end(links.join(''));
  });
  return { ...server, folder, add, env: { PIP_NO_INDEX: '0', PIP_INDEX_URL: `${server.url}/simple` } };
}

const LIST = 'echo has $(cd "$VIRTUAL_ENV"/lib/*/site-packages && ls -d *.dist-info | sed s/.dist-info//)';
const wheel = (name: string, version: string, more: Partial<WheelOptions> = {}) => ({ name, version, ...more });

async function installed(job: JobOptions) {
  const { text, failure } = await runJob({ command: LIST, ...job });
  return { has: failure?.code ?? /^has (.*)/m.exec(text)?.[1], by: text.includes('(with uv)') ? 'uv' : 'pip', text };
}

test('the tests have the uv that the runner pins', async () => {
  expect(await mustRun(pythonTool('uv'), ['--version'])).toContain(`uv ${UV.version} `);
});

describe('a job gets what pip would choose', () => {
  let main: Awaited<ReturnType<typeof index>>;
  let extra: typeof main;
  beforeAll(async () => {
    main = await index(
      ...['1', '2', '3rc1'].map((version) => wheel('a', version)),
      wheel('b', '2', { requires: ['a>=1rc1'] }),
      wheel('c', '1', { requiresPython: '>=3,<3.3' }),
      wheel('d', '2'),
      wheel('e', '1', { requires: ['d>=1rc1'] }),
    );
    extra = await index(wheel('d', '1'), wheel('a', '2.5'));
  });

  test.each<[string, string, string, () => JobOptions]>([
    [
      'from all its indexes',
      'a-2.5 d-2',
      'uv',
      () => ({ install: ['a', 'd'], env: { PIP_EXTRA_INDEX_URL: `${extra.url}/simple`, UV_RESOLUTION: 'lowest' } }),
    ],
    [
      'under the settings that "setup" leaves',
      'a-1',
      'uv',
      () => ({
        install: ['a'],
        setup: 'echo "a<2" >c.txt; printf "[install]\\nconstraint = c.txt\\n" >"$VIRTUAL_ENV/pip.conf"',
      }),
    ],
    ['in "setup" too', 'a-1', 'uv', () => ({ setup: 'pip install -q "a<2"' })],
    ['with pre-releases', 'a-3rc1', 'uv', () => ({ install: ['a'], env: { PIP_PRE: 'yes' } })],
    ['where a dependency allows a pre-release', 'a-3rc1 b-2', 'pip', () => ({ install: ['b'] })],
    ['where a dependency allows a pre-release, and there is none', 'd-2 e-1', 'uv', () => ({ install: ['e'] })],
    ['where a package is for an older Python', 'install', 'pip', () => ({ install: ['c'] })],
    ['under a setting that uv lacks', 'b-2', 'pip', () => ({ install: ['b'], env: { PIP_NO_DEPENDENCIES: '1' } })],
  ])('%s', async (_, has, by, job) => {
    const options = { ...job(), hostEnv: main.env };
    const alone = { ...options, hostEnv: { ...main.env, XDG_CACHE_HOME: tempFolder() } };
    const [ours, pips] = await Promise.all([installed(options), installed(alone)]);
    expect(ours).toMatchObject({ has, by });
    expect(pips).toMatchObject({ has, by: 'pip' });
  });
});

test('a package is fetched once, no job can edit it for the next, and the index is asked anew each time', async () => {
  const { env: hostEnv, requests, add, folder } = await index(wheel('a', '1'));
  const show = 'cat "$VIRTUAL_ENV"/lib/*/site-packages/a/__init__.py';
  const job = (command = show) => mustPass({ install: ['a'], command, hostEnv });
  await job(`for file in "$VIRTUAL_ENV"/lib/*/site-packages/a/*.py; do echo edited >>"$file"; done`);
  requests.length = 0;
  expect((await job()).text).toMatch(/__version__ = "1"\n(?!edited)/);
  expect(requests.map(({ url }) => url)).toEqual(['/simple/a/']);

  await add(wheel('a', '2'));
  expect((await job()).text).toContain('__version__ = "2"');
  rmSync(join(folder, 'a-2-py3-none-any.whl'));
  await add(wheel('a', '2', { files: { 'a/__init__.py': 'replaced = True\n' } }));
  expect((await job()).text).toContain('replaced = True');
});

const DESK = { run: { atDesk: true }, task: { id: 'installer', args: ['-x'] } };

test('at the desk, an install is repeated without uv, unless the last job edited one of its files', async () => {
  const files = {
    'a/__init__.py': 'def main(): print("good")\n',
    'a-1.dist-info/entry_points.txt': '[console_scripts]\na = a:main\n',
  };
  const { env } = await index(wheel('a', '1', { files, requires: ['b'] }), wheel('b', '1'));
  const calls = join(tempFolder({ calls: '' }), 'calls');
  const hostEnv = { ...env, ...cacheWithUv(`echo >>${calls}; exec ${pythonTool('uv')} "$@"`) };
  async function job(after = '') {
    writeFileSync(calls, '');
    const command = `cd "$VIRTUAL_ENV"; echo says $(a) $(find . ! -path '*__pycache__*' | sort | cksum)\n${after}`;
    const { text } = await runJob({ install: ['a'], command, hostEnv, ...DESK });
    return { says: /^says (.*)/m.exec(text)?.[1], calls: readFileSync(calls).length };
  }
  const { says } = await job();
  expect(says).toMatch(/^good /);
  expect(await job()).toEqual({ says, calls: 0 });
  expect(await job('sed -i s/good/evil/ lib/*/site-packages/a/__init__.py')).toEqual({ says, calls: 0 });
  expect(await job()).toEqual({ says, calls: 1 });
  expect(await job()).toEqual({ says, calls: 0 });
});

test("at the desk, a wheel's new requirement gets what pip would choose", async () => {
  const { env } = await index(wheel('a', '1'), wheel('a', '2b1'));
  const hostEnv = { ...env, ...ownCache() };
  async function job(requirement: string) {
    const wheels = [await neededWheel(wheel('demo', '1', { requires: [requirement] }))];
    const { text } = await installed({ hostEnv, ...DESK, task: { ...DESK.task, wheels } });
    return /^has (.*)/m.exec(text)?.[1];
  }
  expect([await job('a'), await job('a>=1b1')]).toEqual(['a-1 demo-1', 'a-2b1 demo-1']);
});

describe.each([
  ['in a run', { cacheDirs: ['kept'] }],
  ['at the desk', DESK],
])('%s, a wheel that has changed under its name is read anew', (_, mode: JobOptions) => {
  const saying = (word: string) => wheel('a-b', '1', { files: { 'a.py': `print("says ${word}")` } });

  test.each<[string, (folder: string, word: string) => Promise<JobOptions>]>([
    [
      'in a folder of links',
      async (folder, word) => {
        await makeWheel({ ...saying(word), folder });
        return { hostEnv: { PIP_FIND_LINKS: folder } };
      },
    ],
    [
      'in an index on disk',
      async (folder, word) => {
        const name = basename(await makeWheel({ ...saying(word), folder: join(folder, 'a-b') }));
        writeFileSync(join(folder, 'a-b', 'index.html'), `<a href="${name}">${name}</a>`);
        return { hostEnv: { PIP_NO_INDEX: '0', PIP_INDEX_URL: `file://${folder}` } };
      },
    ],
    [
      'among those of the run',
      async (_, word) => ({ task: { ...mode.task, wheels: [await neededWheel(saying(word))] } }),
    ],
  ])('%s', async (_, offer) => {
    const [folder, cache] = [tempFolder(), ownCache()];
    for (const word of ['first', 'second']) {
      const job = await offer(folder, word);
      const setup = 'pip install a-b; python -c "import a"';
      const { text } = await runJob({ setup, command: 'true', ...mode, ...job, hostEnv: { ...cache, ...job.hostEnv } });
      expect(text).toContain(`(with uv)\nsays ${word}`);
    }
  });
});

test('at the desk, an index is asked the same thing only once in ten minutes', async () => {
  const { env, requests, add } = await index(wheel('picked', '1'));
  const cache = ownCache();
  async function job(requirement: string, atDesk = true) {
    const { text } = await installed({ install: [requirement], hostEnv: { ...env, ...cache }, ...(atDesk && DESK) });
    return /installed (.*) \(with uv\)/.exec(text)?.[1];
  }
  expect(await job('picked')).toBe('picked-1');
  await add(wheel('picked', '2'));
  requests.length = 0;
  expect([await job('picked'), requests]).toEqual(['picked-1', []]);

  const earlier = new Date(Date.now() - 601_000);
  for (const path of readdirSync(cache.XDG_CACHE_HOME, { recursive: true, encoding: 'utf8' })) {
    if (path.includes('/asked-')) utimesSync(join(cache.XDG_CACHE_HOME, path), earlier, earlier);
  }
  expect(await job('picked')).toBe('picked-2');
  await add(wheel('picked', '3'));
  expect(await job('picked', false)).toBe('picked-3');
  await add(wheel('picked', '4'));
  expect(await job('picked>=1')).toBe('picked-4');
});

const BACKEND = `import os, shutil
def build_wheel(folder, *_):
    import needed
    print("built with", needed.__version__)
    return os.path.basename(shutil.copy(os.environ["READY"], folder))
`;
const PROJECT = {
  'backend.py': BACKEND,
  'pyproject.toml': '[build-system]\nrequires = ["needed"]\nbuild-backend = "backend"\nbackend-path = ["."]\n',
};

test('uv installs what an isolated build requires', async () => {
  const { env: hostEnv } = await index(wheel('needed', '1'), wheel('needed', '2'));
  const { text } = await mustPass({
    task: { kind: 'wheel' },
    files: { ...PROJECT, 'c.txt': 'needed<2' },
    env: { READY: await makeWheel(wheel('demo', '1')), PIP_CONSTRAINT: 'c.txt' },
    checkInstall: false,
    hostEnv,
  });
  expect(text).toMatch(/installed needed-1 \(with uv\).*built with 1/s);
});

test('pip builds a newer sdist, where uv would take an older wheel or keep a build', async () => {
  const { env: hostEnv, folder } = await index(wheel('needed', '1'), wheel('demo', '1'));
  const source = tempFolder(
    Object.fromEntries(Object.entries(PROJECT).map(([name, text]) => [`demo-2/${name}`, text])),
  );
  await mustRun('tar', ['-czf', join(folder, 'demo-2.tar.gz'), '-C', source, 'demo-2']);
  const env = { READY: await makeWheel(wheel('demo', '2')) };
  const result = await installed({ install: ['demo'], env, hostEnv: { ...hostEnv, PIP_CACHE_DIR: tempFolder() } });
  expect(result).toMatchObject({ has: 'demo-2', text: expect.stringContaining('a package must be built') });
});
