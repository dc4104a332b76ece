import { readdirSync } from 'node:fs';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { DomUtils, parseDocument } from 'htmlparser2';
import type { Channel } from '../../lib/channel/channel';
import { installLine, torchAdvices } from '../../lib/channel/install/lines';
import { pipLines } from '../../lib/channel/install/published';
import { currentLines } from '../../lib/channel/pages/overview/update';
import { serveIndex } from '../../lib/cli/commands/serve';
import { read } from '../docs/pages';
import { pythonTool, tempFolder } from '../support/paths';
import { mustRun, run } from '../support/programs';
import { day, newChannel, release, textAt } from './support';

/** `cu126/app 1.0: core>=1 | six` is version 1.0 of app, in the index cu126, with two requirements. */
function wheel(text: string, mark = 'ours') {
  const [, index, name = '', version = '', requires] = /^(?:(\w+)\/)?(\S+) ([^\s:]+)(?:: (.*))?$/.exec(text) ?? [];
  return { index, name, version, requires: requires?.split(' | '), files: { [`${name}_${mark}.py`]: '' } };
}

async function channelOf(...releases: string[][]) {
  const channel = newChannel();
  let last!: Awaited<ReturnType<typeof release>>;
  for (const [n, texts] of releases.entries()) {
    const wheels = texts.map((text) => wheel(text));
    last = await release(channel, `r${n}`, wheels, { at: day(n + 1) });
  }
  return { channel, wheels: last.wheels };
}

const urlsAt = (root: string) => (index?: string) => `${root}${index ? `${index}/` : ''}simple/`;

/** The lines of the first card of `app`, as the page's script completes them. */
async function linesOnPage({ store }: Channel, root: string) {
  const section = DomUtils.getElementById('project-app', parseDocument((await textAt(store, 'index.html'))!));
  const [card] = DomUtils.getElementsByTagName('article', section!);
  const lines = DomUtils.getElementsByTagName('code', card!).map(DomUtils.textContent);
  return lines.filter((line) => line.includes('pip install')).map((line) => line.replaceAll('CHANNEL/', root));
}

describe('the projects that a line takes from the channel', () => {
  /** The pages and the pins of a line's first command. */
  const taken = (line: string) =>
    line
      .replace(/ &&.*/s, '')
      .replace(/^.*--no-index |-f |simple\/|\/(?= )/g, '')
      .replaceAll("'", '');

  test.each<[string, string[][], string[]]>([
    ['a project of the main index', [['cu126/app 1: core', 'core 1']], ['cu126/app core app==1 core==1']],
    [
      'its own variant before the main index and other variants',
      [['core 1', 'cu118/core 1', 'cu126/core 1'], ['cu126/app 1: core']],
      ['cu126/app cu126/core app==1 core==1'],
    ],
    [
      'the build of the same release before an earlier one in its own variant',
      [['cu126/core 1'], ['cu126/app 1: core', 'core 2']],
      ['cu126/app core app==1 core==2'],
    ],
    [
      'what those need in turn, with the extras that are asked for',
      [['core 1: base; extra == "fast" | lint; extra == "dev"', 'base 1', 'lint 1'], ['app 1: Core[Fast]']],
      ['app core base app==1 core==1 base==1'],
    ],
    [
      'a final version before a newer pre-release',
      [['core 1'], ['core 2rc1'], ['app 1: core']],
      ['app core app==1 core==1'],
    ],
    [
      'a version that suits all who need it',
      [['core 1rc1'], ['core 1rc1.post1'], ['core 2', 'mid 1: core<=1rc1.post1'], ['app 1: core | mid']],
      ['app core mid app==1 core==1rc1.post1 mid==1'],
    ],
    [
      'one that is needed on some systems, on those alone',
      [['core 1'], ['app 1: core; os_name == "nt"']],
      ['app core app==1 core==1; os_name == "nt"'],
    ],
    ['projects that need each other', [['core 1: app'], ['app 1: core']], ['app core app==1 core==1']],
    [
      'each variant in turn, where the user has to choose',
      [['cu118/core 1', 'cu126/core 1'], ['app 1: core']],
      ['app cu118/core app==1 core==1', 'app cu126/core app==1 core==1'],
    ],
    [
      'the build with the same label',
      [['core 1+t1.cpu', 'core 1+t1.gpu'], ['app 1+t2.cpu: core']],
      ['app core app==1+t2.cpu core==1+t1.cpu'],
    ],
    ['a version that it lacks, so that pip fails', [['core 1'], ['app 1: core>=2']], ['app core app==1 core>=2']],
    ['nothing that it does not hold', [['other 1'], ['app 1: six']], ['app app==1']],
  ])('%s', async (_, releases, expected) => {
    const { channel, wheels } = await channelOf(...releases);
    const inTerminal = (await pipLines(channel.store, wheels, urlsAt(''))).filter((line) => line.includes('app=='));
    expect(inTerminal.map(taken).sort()).toEqual(expected);
    const onPage = (await linesOnPage(channel, '')).filter((line) => line.startsWith('pip'));
    expect(onPage).toHaveLength(expected.length);
  });

  test('a yanked version is passed over, and each version of a release has a line', async () => {
    const { channel, wheels } = await channelOf(['core 1'], ['core 2'], ['app 1+a: core', 'app 1+b: core']);
    await channel.yank(['core==2']);
    const expected = ['app core app==1+a core==1', 'app core app==1+b core==1'];
    expect((await pipLines(channel.store, wheels, urlsAt(''))).map(taken)).toEqual(expected);
    expect((await currentLines(channel.store, urlsAt(''))).map(taken)).toEqual(expect.arrayContaining(expected));
  });
});

describe('beside an index that has the same and a higher version of each name', () => {
  const servers: Server[] = [];
  const serve = async ({ store }: Channel) => {
    servers.push(await serveIndex(store, 0, () => {}));
    return `http://127.0.0.1:${(servers.at(-1)!.address() as AddressInfo).port}/`;
  };
  const lines = new Map<string, string>();
  let usual: string;

  beforeAll(async () => {
    const pypi = newChannel();
    const strangers = ['app 1', 'app 9', 'core 1', 'core 9', 'base 1', 'base 9', 'six 1', 'torch 2.8.1', 'torch 2.9'];
    // A tag for one platform is preferred to `any`, so these win every tie.
    const tag = `py3-none-linux_${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}`;
    const wheels = strangers.map((text) => ({ ...wheel(text, 'theirs'), tag }));
    await release(pypi, 'r', wheels);
    usual = `${await serve(pypi)}simple/`;
    const ours = await channelOf(['base 1: six'], ['cu126/app 1: core | torch==2.8.*', 'core 1: base']);
    const root = await serve(ours.channel);
    const [pip, uv] = await linesOnPage(ours.channel, root);
    lines.set('the terminal', (await pipLines(ours.channel.store, ours.wheels, urlsAt(root)))[0]!);
    lines.set('the page, for pip', pip!).set('the page, for uv', uv!);
    lines.set('an extra index', `pip install --extra-index-url ${root}cu126/simple/ app==1`);
  });
  afterAll(() => {
    for (const server of servers) server.close().closeAllConnections();
  });

  /** The modules in a new environment that had the other index's `app` and `core`, after `line` has run. */
  async function modulesAfter(line: string) {
    const venv = tempFolder();
    await mustRun(pythonTool('python'), ['-m', 'venv', '--without-pip', venv]);
    const env = {
      ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
      ...{ HOME: venv, VIRTUAL_ENV: venv, PATH: dirname(pythonTool('pip')) },
      ...{ PIP_CONFIG_FILE: '/dev/null', PIP_PYTHON: venv, PIP_DISABLE_PIP_VERSION_CHECK: '1', UV_NO_CONFIG: '1' },
      ...{ PIP_INDEX_URL: usual, PIP_EXTRA_INDEX_URL: usual, UV_DEFAULT_INDEX: usual, UV_INDEX: usual },
    };
    const { code, stderr } = await run('/bin/sh', ['-c', `uv pip install app==1 core==1 && ${line}`], { env });
    if (code !== 0) throw new Error(stderr);
    const packages = join(venv, 'lib', readdirSync(join(venv, 'lib'))[0]!, 'site-packages');
    return readdirSync(packages).filter((name) => /_(ours|theirs)\.py$|^torch-/.test(name));
  }

  test.each(['the terminal', 'the page, for pip', 'the page, for uv'])(
    "the line of %s installs the channel's builds over the others, and the torch that they need",
    async (place) => {
      expect(lines.get(place)).toMatch(/ 'torch==2\.8\.\*'$/);
      expect(await modulesAfter(lines.get(place)!)).toEqual([
        ...['app_ours.py', 'base_ours.py', 'core_ours.py'],
        ...['six_theirs.py', 'torch-2.8.1.dist-info', 'torch_theirs.py'],
      ]);
    },
  );

  test('an extra index alone leaves the others in place', async () => {
    expect(await modulesAfter(lines.get('an extra index')!)).toEqual(['app_theirs.py', 'core_theirs.py']);
  });
});

test.each([
  ['docs/serving.md', 'demo'],
  ['docs/tutorial.md', 'saxpy-demo'],
])('%s gives the line that we would print for any version of %s', (page, project) => {
  const selection = { choices: [{ project, versions: '', extras: [], markers: [] }], needsOthers: true };
  const text = read(page).replaceAll('../../venv/bin/', '').replaceAll('&&\n', '&& ');
  expect(text).toContain(installLine(selection, urlsAt('http://127.0.0.1:8080/')));
});

test("a torch for one GPU toolkit is named with its index, and PyPI's or an image's own is not", () => {
  const torches = ['2.16.0+cu128', '2.16.0+cu128', '2.16.0', '2.16.0+cpu', '2.9.0a0+145a3a7.nv25.10', undefined];
  expect(torchAdvices(torches.map((torch) => ({ audit: { torch } })))).toEqual([
    expect.stringMatching(/--index-url \S+\/cu128 torch==2\.16\.0\+cu128$/),
  ]);
});
