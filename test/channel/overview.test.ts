import { readFileSync, symlinkSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import type { Channel } from '../../lib/channel/channel';
import { indexUrlOf } from '../../lib/channel/install/published';
import { platformsOf, pythonsOf } from '../../lib/channel/pages/overview/fit';
import { serveIndex } from '../../lib/cli/commands/serve';
import { chromiumPath, launchChromium } from '../support/chromium';
import { pythonTool, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { fillShowcase } from './showcase';
import { day, keysOf, newChannel, release, request, TESTED, textAt } from './support';

test.each([
  [['cp39-cp39-win_amd64', 'cp310-cp310-win_amd64', 'cp313-cp313t-win_amd64'], '3.9, 3.10, 3.13t', 'win_amd64'],
  [['cp310-abi3-manylinux_2_17_aarch64.manylinux2014_aarch64'], '3.10 and later', 'Linux aarch64, glibc 2.17+'],
  [['py3-none-manylinux2010_x86_64', 'py3-none-linux_x86_64'], '>=3.8', 'Linux x86_64, glibc 2.27+'],
  [['pp310-pypy310_pp73-manylinux_2_28_x86_64'], 'PyPy 3.10', 'Linux x86_64, glibc 2.28+'],
  [['py2.py3-none-any'], '>=3.8', 'Any'],
])('the tags %j are Python %s on %s', (tags, pythons, platforms) => {
  expect([pythonsOf(tags, '>=3.8'), platformsOf(tags, ['manylinux_2_27_x86_64'])]).toEqual([pythons, platforms]);
});

test('the page follows a yank, an unyank and a prune, and a damaged one is made again', async () => {
  const channel = newChannel();
  const page = async () => (await textAt(channel.store, 'index.html'))!;
  for (const n of [1, 2]) await release(channel, `r${n}`, [`demo ${n}`], { at: day(n) });
  await channel.yank(['demo==2']);
  expect(await page()).toMatch(/demo==1.*Yanked/s);
  await channel.unyank(['demo==2']);
  expect(await page()).toMatch(/2 wheels.*demo==2/s);
  await channel.prune({ keep: 1 });
  expect(await page()).not.toMatch(/2 wheels|Yanked/);

  const { body, version } = (await channel.store.get('index.html'))!;
  await channel.store.swap('index.html', version, body.subarray(0, 1000));
  await release(channel, 'r3', ['other 1'], { at: day(3) });
  expect(await page()).toMatch(/demo==2.*other==1/s);
});

test('the page shows every yank', async () => {
  const channel = newChannel();
  const versions = Array.from({ length: 12 }, (_, n) => `1.${n}`);
  await release(channel, 'r', [...versions.map((version) => `demo ${version}`), 'demo 2']);
  await channel.yank(versions.map((version) => `demo==${version}`));
  const page = (await textAt(channel.store, 'index.html'))!;
  expect(Array.from(page.matchAll(/Yanked<\/span> <b>(.*?)</g), ([, version]) => version)).toEqual(versions.reverse());
});

test("a page that does not know its wheels' requirements is made again at the next write", async () => {
  const channel = newChannel();
  await release(channel, 'r1', [{ name: 'app', version: '1', requires: ['core'] }, 'core 1']);
  const { body, version } = (await channel.store.get('index.html'))!;
  await channel.store.swap('index.html', version, `${body}`.replace(/"requires":\[.*?\],/g, ''));
  await release(channel, 'r2', ['other 1'], { at: day(2) });
  expect(await textAt(channel.store, 'index.html')).toContain('app==1 core==1');
});

if (!chromiumPath) console.warn("Chromium is not on the PATH, so the channel's page is not tested in a browser.");

(chromiumPath ? describe : describe.skip)('in Chromium', () => {
  const [showcase, single, thousand] = [newChannel(), newChannel(), newChannel()];
  let browser: Browser;
  let page: Page;
  let requests: string[];
  let complaints: string[];

  beforeAll(async () => {
    browser = await launchChromium();
    await fillShowcase(showcase);
    await release(single, 'r', ['demo 1.0']);
    await publishThousand(thousand);
  });
  afterEach(async () => {
    await page.close();
    expect(complaints).toEqual([]);
  });
  afterAll(() => browser.close());

  /** 10 projects in 4 variants, each with 5 versions for 5 Pythons. The page reads no wheel, so one file stands for all. */
  async function publishThousand(channel: Channel) {
    const base = await request('r', ['demo 1']);
    const wheels = Array.from({ length: 1000 }, (_, nth) => {
      const [project, index] = [`a-project-with-a-long-name-${nth % 10}`, `cu12${Math.floor(nth / 10) % 4}`];
      const [version, python] = [
        `1.${Math.floor(nth / 40) % 5}.dev20260101120000+${index}`,
        `cp31${Math.floor(nth / 200)}`,
      ];
      const filename = `${project.replaceAll('-', '_')}-${version}-${python}-${python}-manylinux_2_28_x86_64.whl`;
      const audit = { kernels: [['sm_80 sm_90']], driverCuda: '12.0' };
      return { ...base.wheels[0]!, filename, project, version, index, audit };
    });
    await channel.publish({ ...base, wheels });
  }

  async function open(place: Channel | string, options?: BrowserContextOptions) {
    page = await browser.newPage(options);
    page.setDefaultTimeout(120_000);
    [requests, complaints] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => complaints.push(message.text()));
    await page.goto(typeof place === 'string' ? place : pathToFileURL(join(place.store.location, 'index.html')).href);
  }
  const texts = (selector: string) => page.locator(selector).allInnerTexts();

  async function choose(capability: string, driver: string) {
    await page.getByLabel('Your GPU').selectOption(capability);
    await page.getByLabel('Your driver').fill(driver);
    return (await texts('#project-fastattn .verdict')).join(' | ');
  }

  test('a user with an H100 and driver 550 sees their line on the first screen, and copies it', async () => {
    const server = await serveIndex(showcase.store, 0, () => {});
    const root = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    await open(root.replace('//', '//wheels:s3cret@'), { permissions: ['clipboard-read', 'clipboard-write'] });
    server.close().closeAllConnections();
    expect(await texts('#project-fastattn [data-gpu="9.0"] b')).toEqual(['driver 580+', 'driver 525+', 'no']);

    expect(await choose('9.0', '550.54.15')).toBe('Needs driver 580 or newer | Your line | Not built for your GPU');
    const copy = page.locator('[data-tone="best"]').getByRole('button', { name: 'Copy the pip line' });
    expect((await copy.boundingBox())!.y).toBeLessThan(page.viewportSize()!.height / 2);
    await copy.click();
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe(
      `pip install --force-reinstall --no-index -f ${root}cu126/simple/fastattn/ fastattn==2.4.1+cu126`,
    );
    expect(requests).toHaveLength(1);
  });

  test('compiled code is preferred to JIT, which needs a newer driver, and no fit is said to be none', async () => {
    await open(showcase);
    expect(await choose('10.0', '580')).toBe('Your line | Also fits | Not built for your GPU');
    expect(await choose('10.0', '')).toMatch(/^Your line, with driver 580 or newer/);
    expect(await choose('10.0', '550')).toBe(
      'Needs driver 580 or newer | Needs driver 570 or newer | Not built for your GPU',
    );
    expect(await texts('.advice:visible')).toEqual([expect.stringContaining('No build')]);
  });

  test('each build says what it was built for and, apart from that, tested on; yanks and releases follow', async () => {
    await open(showcase, { javaScriptEnabled: false });
    expect(await page.locator('.build').nth(1).locator('dd').allInnerTexts()).toEqual([
      expect.stringMatching(/^NVIDIA A10G \(8.6, driver 580.65.06\)\s+NVIDIA H100 \(9.0, driver 570.86.15\)$/),
      '7.0, 7.5, 8.0, 9.0+PTX',
      '3.11, 3.12, 3.13',
      'Linux x86_64, glibc 2.28+',
      expect.stringMatching(/^2026-01-03, .*core 2c41d7e90b$/s),
    ]);
    expect(await texts('.yanks li')).toEqual([expect.stringMatching(/2\.4\.0.*Wrong gradients in bfloat16$/)]);
    expect(await texts('.releases time')).toEqual(['2026-01-03', '2026-01-02', '2026-01-01']);
    const links = await page.locator('.files a').evaluateAll((all) => all.map((link) => link.getAttribute('href')));
    expect(await keysOf(showcase.store)).toEqual(expect.arrayContaining(links));
  });

  test("its lines install the channel's build where PyPI has the same version, from a folder with any name", async () => {
    const [ours, pypi] = [newChannel(), newChannel()];
    const demo = { name: 'demo', version: '1.0', requires: ['six'] };
    await release(ours, 'r', [{ ...demo, files: { 'ours.py': '' } }, 'demo 1.0+other']);
    await release(pypi, 'r', [{ ...demo, files: { 'theirs.py': '' } }, 'six 1']);
    const folder = join(tempFolder(), "it's (here) $now & é");
    symlinkSync(ours.store.location, folder);
    await open(pathToFileURL(join(folder, 'index.html')).href);

    const usual = indexUrlOf(pypi.store.location);
    const lines = await page.locator('.build').last().locator('.line code').allInnerTexts();
    expect(lines).toHaveLength(2);
    for (const line of lines) {
      const venv = tempFolder();
      await mustRun(pythonTool('python'), ['-m', 'venv', '--without-pip', venv]);
      const cleared = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
      const settings = {
        PIP_CONFIG_FILE: '/dev/null',
        PIP_INDEX_URL: usual,
        PIP_PYTHON: venv,
        PIP_DISABLE_PIP_VERSION_CHECK: '1',
        UV_NO_CONFIG: '1',
        UV_DEFAULT_INDEX: usual,
      };
      const env = { ...cleared, ...settings, HOME: venv, VIRTUAL_ENV: venv, PATH: dirname(pythonTool('pip')) };
      await mustRun('/bin/sh', ['-c', line], { env });
      await mustRun(join(venv, 'bin', 'python'), ['-c', 'import ours, six']);
    }
  });

  const BUILT = { kernels: [['sm_80 sm_90']], driverCuda: '12.0' };
  const native = (version: string, python: string, more = {}) => ({
    ...{ name: 'fastattn', version, tag: `${python}-${python}-manylinux_2_28_x86_64`, audit: BUILT },
    ...more,
  });
  const verdicts = async () => (await texts('#project-fastattn .verdict')).join(' | ');

  test('it asks for Python, and for torch and the platform where builds differ in them', async () => {
    const channel = newChannel();
    await release(channel, 'r', [
      native('1.0+t9', 'cp312', { index: 'cu126', requires: ['torch==2.9.*'] }),
      native('1.0+t8', 'cp312', { index: 'cu126', requires: ['torch==2.8.*'] }),
      native('1.0', 'cp311', { index: 'cu118', requires: ['torch==2.8.*'] }),
      native('1.0', 'cp311', { index: 'arm', tag: 'cp311-cp311-manylinux_2_28_aarch64' }),
    ]);
    await open(channel);
    expect(await choose('9.0', '580')).toMatch(/^Your line, with Python 3.12 and torch 2.9 and platform x86_64 \|/);
    await page.getByLabel('Your Python').selectOption('3.11');
    await page.getByLabel('Your platform').selectOption('x86_64');
    expect(await verdicts()).toBe(
      'Not built for Python 3.11 | Not built for Python 3.11 | Your line | Not built for platform x86_64',
    );
    await page.getByLabel('Your Python').selectOption('3.12');
    await page.getByLabel('Your torch').selectOption('2.8');
    expect(await verdicts()).toMatch(/^Not built for torch 2.8 \| Your line \| Not built for Python 3.12/);
    expect((await texts('[data-tone="best"] .line code'))[0]).toMatch(/fastattn==1.0\+t8 'torch==2.8.\*'$/);
  });

  test('a driver is read however it is written, or asked for again', async () => {
    await open(showcase);
    expect(await page.getByLabel('Your torch').count()).toBe(0);
    const expected = await choose('9.0', '550');
    expect(expected).toBe('Needs driver 580 or newer | Your line | Not built for your GPU');
    for (const text of [
      'R550',
      'v550',
      ' 550.54.15',
      '12.4',
      'CUDA 12,4',
      'Driver Version: 550.54 CUDA Version: 12.4',
    ]) {
      expect([text, await choose('9.0', text), await texts('[role="alert"]')]).toEqual([text, expected, ['']]);
    }
    for (const text of ['latest', '55', 'cu124', '12']) {
      expect([text, await choose('9.0', text)]).toEqual([text, ' |  | ']);
      expect(await texts('[role="alert"]')).toEqual([expect.stringContaining('Type a driver')]);
    }
  });

  test('its driver floors are those of inspect, which include the first driver for the GPU', async () => {
    const channel = newChannel();
    await release(channel, 'r', [native('1', 'cp312', { audit: { ...BUILT, kernels: [['sm_90 sm_100']] } })]);
    await open(channel);
    expect([await choose('10.0', '550'), await choose('9.0', '550')]).toEqual([
      'Needs driver 570 or newer',
      'Your line',
    ]);
  });

  test('a final version has a line beside a newer pre-release, and an older version where only it suits', async () => {
    const channel = newChannel();
    const recent = { audit: { ...BUILT, driverCuda: '13.0' } };
    const history = Array.from({ length: 12 }, (_, n) => native(`1.${n}`, 'cp312', n > 2 && recent));
    for (const [n, wheel] of [...history, native('2.0rc1', 'cp312', recent)].entries()) {
      await release(channel, `r${n}`, [wheel], { at: day(n + 1) });
    }
    await open(channel);
    expect(await texts('.build h3')).toEqual(['1.11', '2.0rc1', '1.2']);
    expect(await choose('9.0', '580')).toBe('Your line | Also fits | Also fits');
    expect(await choose('9.0', '550')).toBe('Needs driver 580 or newer | Needs driver 580 or newer | Your line');
  });

  test("a pure wheel's lines take the variant that suits the user of a project that it needs", async () => {
    const channel = newChannel();
    await release(channel, 'r', [
      { name: 'tools', version: '1', requires: ['fastattn'] },
      native('1+cu126', 'cp312', { index: 'cu126' }),
      native('1+cu130', 'cp312', { index: 'cu130', audit: { ...BUILT, driverCuda: '13.0' } }),
    ]);
    await open(channel);
    const offered = () => texts('#project-tools .lines:visible small');
    expect(await offered()).toHaveLength(2);
    await choose('9.0', '550');
    expect(await offered()).toEqual(['With fastattn 1+cu126 from cu126:']);
  });

  test("users' text stays text", async () => {
    const channel = newChannel();
    const text = `</script><img src=x onerror="alert('é')"><!-- $& "`;
    const provenance = { ...TESTED, commits: { [text]: text } };
    const evidence = [{ job: text, gpu: { model: text, driver: text } }];
    await release(channel, text, [{ name: 'demo', version: '1', evidence }, 'demo 2'], { provenance });
    await channel.yank(['demo==2'], { reason: text });
    await open(channel);
    expect(await page.locator('img').count()).toBe(0);
    for (const place of ['dl', '.yanks', '.releases']) expect((await texts(place))[0]).toContain(text);
    expect(await channel.verify()).toEqual({ checked: expect.anything(), problems: [], repaired: [] });
  });

  describe.each([
    ['1 wheel', single, 1],
    ['1,000 wheels', thousand, 40],
    ['every kind of box', showcase, 4],
  ])('with %s', (_, channel, builds) => {
    test.each(['light', 'dark'] as const)("it fits a phone's width, and reads well in %s", async (colorScheme) => {
      await open(channel, { colorScheme, viewport: { width: 320, height: 640 } });
      expect(await page.locator('.build').count()).toBe(builds);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(320);
      const { lowestContrast, pageBrightness } = await page.evaluate<Record<string, number>>(MEASURE_COLOURS);
      expect(lowestContrast).toBeGreaterThan(4.5);
      expect(pageBrightness! > 0.5).toBe(colorScheme === 'light');
      expect(readFileSync(join(channel.store.location, 'index.html')).length).toBeLessThan(150_000);
    });
  });
});

/** WCAG's contrast of every text against the nearest background behind it. */
const MEASURE_COLOURS = `(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement) : luminance(colour);
  };
  const contrasts = [...document.querySelectorAll('header *, main *')].map((element) => {
    const pair = [luminance(getComputedStyle(element).color), behind(element)];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  });
  return { lowestContrast: Math.min(...contrasts), pageBrightness: behind(document.body) };
})()`;
