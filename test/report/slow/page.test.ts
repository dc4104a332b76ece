import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import type { RunSummary } from '../../../lib/records/summary';
import { renderHtml } from '../../../lib/report/page';
import { chromiumPath, launchChromium } from '../../support/chromium';
import { tempFolder } from '../../support/paths';
import { FAILED, matrixRun, nightlyRun, runSaying, sampleJob, sampleRun, twoFailures, WHEEL } from '../samples';

if (!chromiumPath) console.warn('Chromium is not on the PATH, so the report is not tested in a browser.');

(chromiumPath ? describe : describe.skip)('the report in Chromium', () => {
  let browser: Browser;
  let page: Page;
  let requests: string[];
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterEach(() => page.close());
  afterAll(() => browser.close());

  async function show(summary: RunSummary, options?: BrowserContextOptions) {
    page = await browser.newPage(options);
    page.setDefaultTimeout(120_000);
    requests = [];
    await page.route('**', (route) => {
      requests.push(route.request().url());
      return route.fulfill({ contentType: 'text/html', body: renderHtml(summary) });
    });
    await page.goto('http://localhost/report.html');
  }
  const texts = (selector: string) => page.locator(selector).allInnerTexts();

  test('gives the verdict, then why, on the first screen, and loads nothing', async () => {
    await show(matrixRun(2, 3, 5));
    expect(await page.getByRole('heading', { level: 1, name: 'kernels failed', exact: true }).count()).toBe(1);
    expect(await texts('.figures dd')).toEqual(['9m 40s', '0', '37', '12 GPU min', '$1.89']);
    const message = await page.getByText('AssertionError: 0.031 is not below 0.001').boundingBox();
    expect(message!.y + message!.height).toBeLessThan(page.viewportSize()!.height);
    expect(await page.locator('.log pre').textContent()).toMatch(/^FAILED tests\/test_attention/);
    expect(await page.getByRole('link', { name: 'gpu:1234' }).getAttribute('href')).toBe(FAILED.build!.url);
    expect(requests).toEqual(['http://localhost/report.html']);
  });

  test('lays a matrix out by its keys, with a gap for an excluded cell and no axis for an added key', async () => {
    const run = matrixRun(2, 3, 5);
    run.jobs.splice(3, 1);
    run.jobs[2]!.matrix.added = 'x';
    await show(run);
    expect(await texts('thead th')).toEqual(['tag', 'python 3.10', 'python 3.11', 'python 3.12']);
    expect(await texts('tbody th')).toEqual(['25.0', '25.1']);
    const cells = await page.locator('td').evaluateAll((all) => all.map((td) => td.firstElementChild?.className));
    expect(cells).toEqual(['tile passed', undefined, 'tile passed', 'tile passed', 'tile failed', 'tile passed']);
  });

  test('draws each attempt in proportion, and shows why a flaky job first failed', async () => {
    const flaky = sampleJob('gpu', {}, [300, 100], { flaky: true });
    flaky.attempts.unshift(...sampleJob('gpu', {}, [200, 100], {}, FAILED).attempts);
    await show(sampleRun([flaky]));
    const bars = await page.locator('.bar').evaluateAll((all) => all.map(({ style }) => [style.left, style.width]));
    expect(bars.map(String)).toEqual(['0%,5%', '6.25%,37.5%', '50%,25%', '75%,25%']);
    expect(await page.locator('.job.flaky').textContent()).toContain('tests.test_attention.test_half');
  });

  test('lists commits, hashes and how to install', async () => {
    await show(sampleRun([sampleJob('gpu', {}, [200, 60], { image: 'cuda@sha256:abc' })]));
    const text = await page.locator('main').innerText();
    for (const fact of [WHEEL.sha256, 'c0ffee1111', 'cuda@sha256:abc', 'Epochs']) expect(text).toContain(fact);
    expect(text).toContain('pip install --index-url https://wheels.example/simple/ kernels==1.4.0');
  });

  test('says of a published wheel which tests imported it, and what none of them loaded', async () => {
    const use = { imported: true, loaded: ['kernels/_fast.so'], neverLoaded: ['kernels/_sparse.so'] };
    const evidence = [{ job: 'gpu', gpu: { model: 'NVIDIA A10G', capability: '8.6' }, use }];
    const audit = { kernels: [['sm_80 compute_90']], platformTag: 'manylinux_2_28_x86_64', driverCuda: '12.4' };
    await show(sampleRun([], { published: [{ ...WHEEL, audit, evidence }] }));
    const [names, values] = [await texts('.wheels dt'), await texts('.wheels dd')];
    expect(Object.fromEntries(names.map((name, at) => [name, values[at]]))).toMatchObject({
      'Tested on': 'NVIDIA A10G (8.6)',
      'Imported by': 'gpu',
      'Extensions loaded': 'kernels/_fast.so',
      'Never loaded': 'kernels/_sparse.so',
      Platform: 'manylinux_2_28_x86_64',
      'Lowest driver': expect.stringMatching(/^550 \(CUDA 12.4\) on A100, .*H200\n570 \(CUDA 12.8\) on B200/),
    });
  });

  test('sets the GPUs that a wheel was built for beside those on which it was tested', async () => {
    const run = nightlyRun(6);
    const ignoring = { ...WHEEL, imported: false, loaded: [], neverLoaded: [] };
    Object.assign(run.jobs[5]!.result!, { gpu: { ...FAILED.gpu, capability: '8.9' }, wheelUse: [ignoring] });
    await show(run);
    const [columns, cells] = [await texts('.gpus thead small'), await texts('.gpus tbody td')];
    expect(columns.map((capability, at) => `${capability} ${cells[at]!.replace(/^\W+/, '')}`).join(', ')).toBe(
      '7.0 no, 7.5 no, 8.0 built, 8.6 failed, 8.7 passed, 8.9 built, 9.0 passed, 10.0 by JIT, 10.3 by JIT, 12.0 by JIT',
    );
  });

  test("what has changed follows a failure, and each cell shows its last ten results and its benchmarks' past", async () => {
    await show(nightlyRun(3));
    const since = page.locator('.since');
    expect(await since.innerText()).toMatch(/Since it last passed.*Fuse the softmax.*lib4.*4 more.*550\.90 → 580\.65/s);
    await since.getByText('4 more').click();
    expect(await since.innerText()).toContain('lib8');
    expect((await since.boundingBox())!.y).toBeGreaterThan((await page.locator('.test').boundingBox())!.y);
    const bars = await page
      .locator('.matrix .tile')
      .nth(1)
      .locator('.strip i')
      .evaluateAll((all) => all.map((bar) => bar.className));
    expect(bars).toEqual(Array(10).fill('passed').with(1, 'flaky'));
    const slowest = page.locator('.speed').first();
    expect(await slowest.innerText()).toMatch(/python=3\.12.*\+30\.0% at worst/s);
    const heights = await slowest
      .locator('circle')
      .evaluateAll((all) => all.map((dot) => dot.getBoundingClientRect().y));
    expect([heights.length, heights.at(-1)]).toEqual([12, Math.min(...heights)]);
  });

  test.each([1280, 390])("every failure's reason and log is on the first screen %d wide", async (width) => {
    await show(twoFailures(), { viewport: { width, height: 800 } });
    const logs = await page.getByRole('link', { name: /^Whole log of torch/ }).all();
    const reasons = ['60 of 60 tests failed.', 'It crashed.'].map((text) =>
      page.locator('main').getByText(text).first(),
    );
    for (const element of [...reasons, ...logs]) {
      const { y, height } = (await element.boundingBox())!;
      expect(y + height).toBeLessThan(800);
    }
    expect(logs).toHaveLength(2);
    expect(await page.getByText('Fuse the softmax').count()).toBe(1);
    expect(await page.locator('.test:visible').count()).toBe(3);
  });

  test('a stored report leads to the whole log beside it', async () => {
    const run = twoFailures();
    const [report, log] = [`runs/${run.id}/report.html`, run.jobs.at(-1)!.result!.log!];
    const store = tempFolder({ [report]: renderHtml(run), [log]: 'all of it' });
    page = await browser.newPage();
    await page.goto(pathToFileURL(join(store, report)).href);
    const href = await page
      .locator('.reasons a')
      .last()
      .evaluate((link: HTMLAnchorElement) => link.href);
    expect(readFileSync(new URL(href), 'utf8')).toBe('all of it');
  });

  test('on a phone, plots have a scale and their figures for the keyboard, and no label or failure is cut off', async () => {
    await show(nightlyRun(12), { viewport: { width: 390, height: 800 } });
    const speed = page.locator('.speed').first();
    const { width, height } = (await speed.locator('svg').boundingBox())!;
    expect([width > 240, height > 60]).toEqual([true, true]);
    expect(await speed.locator('svg text').allTextContents()).toEqual(['13.1 ms', '9.88 ms']);
    await speed.getByLabel('Figures of test_attention').press('Enter');
    expect(await speed.locator('dl').innerText()).toMatch(
      /limit\s+11.0 ms\s+this run\s+13.0 ms\s+2026-03-21\s+10.4 ms/,
    );
    const cutOff = await page
      .locator('.timeline .label, .tables, .gpus')
      .evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).map(({ className }) => className));
    expect(cutOff).toEqual([]);
  });

  test.each([1280, 375])('300 cells with histories and benchmarks fit a window %d wide', async (width) => {
    await show(nightlyRun(300), { viewport: { width, height: 800 } });
    expect(await page.locator('.matrix .strip').count()).toBe(300);
    expect(await page.locator('.job.failed:visible').count()).toBe(8);
    await page.locator('.matrix .tile.failed').last().click();
    await page.locator('.job.failed .why').last().waitFor({ state: 'visible' });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
  });

  test('the keyboard goes from a tile to its job, and folds it again', async () => {
    await show(sampleRun([sampleJob('gpu', {}, [200, 60])]));
    for (const key of ['Tab', 'Tab', 'Tab']) await page.keyboard.press(key);
    expect(await page.locator(':focus').getAttribute('aria-label')).toBe('gpu: passed');
    await page.keyboard.press('Enter');
    await page.locator('#job-2').waitFor({ state: 'visible' });
    await page.keyboard.press('Shift+Tab');
    await page.keyboard.press('Space');
    await page.locator('#job-2').waitFor({ state: 'hidden' });
  });

  test.each(['light', 'dark'] as const)('all text has the contrast of WCAG AA in %s', async (colorScheme) => {
    const run = nightlyRun(3);
    run.jobs.push(
      sampleJob('a', {}, [0, 1], { flaky: true }),
      ...(['cached', 'skipped'] as const).map((status) => sampleJob(status, {}, [0, 0], { status })),
    );
    await show(run, { colorScheme });
    const { ground, worst } = await page.evaluate(measureContrast);
    expect(ground > 0.5).toBe(colorScheme === 'light');
    expect(worst).toBeGreaterThanOrEqual(4.5);
  });

  test('shows markup from users as text', async () => {
    const text = `"'></title></style></pre><script>alert(1)</script><img src=x>&amp; é`;
    await show(runSaying(text));
    expect(await page.locator('script, img, a:not([href^="#job-"])').count()).toBe(0);
    expect(await page.title()).toBe(`${text} failed · ${text}`);
    expect(await page.locator('.test pre').textContent()).toBe(text);
  });

  test.each([1280, 375])('500 jobs fit a window %d wide, in a small file', async (width) => {
    const run = matrixRun(100, 5, 40);
    expect(renderHtml(run).length).toBeLessThan(750_000);
    await show(run, { viewport: { width, height: 800 } });
    expect(await page.locator('.tile').count()).toBe(502);
    expect(await page.locator('.timeline .label').count()).toBe(3);
    expect(await page.locator('.job[open]').count()).toBe(1);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
  });
});

/** Runs in the page: the luminance of the background, and the lowest contrast of any text. */
function measureContrast() {
  const canvas = document.createElement('canvas').getContext('2d')!;
  const luminance = (colour: string) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r! + 0.7152 * g! + 0.0722 * b!;
  };
  const behind = (element: Element): number => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement!) : luminance(colour);
  };
  const contrasts = [...document.body.querySelectorAll(':not(:empty)')].map((element) => {
    const pair = [luminance(getComputedStyle(element).color) + 0.05, behind(element) + 0.05];
    return Math.max(...pair) / Math.min(...pair);
  });
  return { ground: behind(document.body), worst: Math.min(...contrasts) };
}
