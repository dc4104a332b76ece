import fc from 'fast-check';
import { Parser } from 'htmlparser2';
import type { RunSummary } from '../../lib/records/summary';
import { renderMarkdown } from '../../lib/report/markdown';
import { renderNotice } from '../../lib/report/notice';
import { renderHtml } from '../../lib/report/page';
import { jobWarnings, linksInto, warningsOf } from '../../lib/report/words';
import { matrixRun, runSaying, sampleJob, sampleRun, twoFailures, WHEEL } from './samples';

function tagsOf(page: string) {
  const tags: string[] = [];
  new Parser({ onopentag: (name, attributes) => tags.push(`${name} ${Object.keys(attributes)}`) }).end(page);
  return tags;
}

test('no text of a user changes the structure of the page', () => {
  const plain = tagsOf(renderHtml(runSaying('plain')));
  const unit = fc.constantFrom('<', '>', '"', "'", '&', ' ', '/', 'b', '<!--', '</pre>', 'é', '\n');
  const texts = fc.oneof(
    fc.string({ unit, minLength: 1 }),
    fc.constantFrom('constructor', '__proto__', 'javascript:x'),
  );
  fc.assert(fc.property(texts, (text) => void expect(tagsOf(renderHtml(runSaying(text)))).toEqual(plain)));
});

test('a run that ended before any job still has all three forms', () => {
  const run = sampleRun([], { jobs: [], published: [], status: 'timed-out' });
  expect(renderHtml(run)).toContain('<em>timed out</em>');
  expect(renderMarkdown(run)).toMatch(/^## kernels timed out\n\nRun .*: no jobs/);
  expect(renderNotice(run, {}).subject).toBe('kernels timed out');
});

test('each form warns that a --cpu run proves nothing about GPUs, and names what was withheld', () => {
  const filename = 'kernels-1.4.0-py3-none-any.whl';
  const run = sampleRun([], {
    cpuOnly: true,
    published: [],
    withheld: [{ filename, reason: 'No test installed it.' }],
  });
  for (const form of [renderHtml(run), renderMarkdown(run), renderNotice(run, {}).message]) {
    expect(form).toContain('GPU jobs ran without a GPU');
    expect(form).toContain('No test installed it.');
  }
});

test('each form says when nothing is new, and how old the passes are', () => {
  const run = sampleRun([], { nothingNew: true, oldestPassAt: '2026-03-18T01:00:00Z' });
  for (const form of [renderHtml(run), renderMarkdown(run), renderNotice(run, {}).message]) {
    expect(form).toContain('Nothing is new. The oldest cached pass is from 2026-03-18 01:00 UTC, 4 days before');
    expect(form).not.toContain('Published');
  }
});

test('each form gives every reason and log, and then each change once', () => {
  const [run, store] = [twoFailures(), linksInto('s3://work', 'eu-west-1')];
  const log = `https://eu-west-1.console.aws.amazon.com/s3/object/work?region=eu-west-1&prefix=runs%2F${run.id}%2Flogs%2F1-`;
  const page = renderHtml(run, store).replaceAll('&#38;', '&');
  for (const form of [page, renderMarkdown(run, store), renderNotice(run, { store }).message]) {
    expect(form).toMatch(/60 of 60 tests failed.*It crashed.*Since each last passed.*Since it last passed.*1h → 2h/s);
    expect(form.match(/Fuse the softmax|1h → 2h/g)).toEqual(['Fuse the softmax', '1h → 2h']);
    for (const ordinal of [4, 7]) expect(form).toContain(`${log}${ordinal}.log`);
  }
});

test('a benchmark that is compared with another release than its cell says which', () => {
  const run = twoFailures();
  expect(renderHtml(run)).not.toContain('This change is since');
  run.jobs[2]!.result!.speed!.benchmarks[0]!.since = { release: '2026-03-12', runId: 'run-1' };
  expect(renderHtml(run)).toContain('This change is since release 2026-03-12.');
});

test('a log is linked only if its key is inside the store', () => {
  const pageWith = (log: string) => renderHtml(sampleRun([sampleJob('unit', {}, [0, 1], {}, { log })]));
  expect(pageWith('runs/r/logs/1-2.log')).toContain('href="../../runs/r/logs/1-2.log"');
  expect(pageWith('../../secret')).not.toContain('Whole log');
});

describe('Markdown', () => {
  test.each([
    ['test_user[@octocat]', 'test\\_user\\[`@octocat`\\]'],
    ['@org/team, see #12 and a/b#3', '`@org/team`, see `#12` and a/b`#3`'],
    ['`@name`', '\\``@name`\\`'],
    ['image@sha256', 'image@sha256'],
  ])('lets %s notify nobody', (reason, expected) => {
    expect(renderMarkdown(sampleRun([], { reason }))).toContain(`\n${expected}\n`);
  });

  test('gives the verdict, the failures and a row for each job', () => {
    expect(renderMarkdown(matrixRun(1, 2, 2))).toBe(String.raw`## kernels failed

A required job failed.

Run 20260322-030000-ab12: 1 failed, 3 passed in 9m 40s. GPU minutes: 37 used, 12 saved by the cache. Estimated cost: \$1.89.

### Failures

- **torch\[tag=25.0,python=3.11\]**: 1 of 42 tests failed. ([build](<https://console.example/builds/gpu:1234>))
  - tests.test\_attention.test\_half: AssertionError: 0.031 is not below 0.001

### Jobs

| Job | Status | Time | Tests |
|---|---|--:|---|
| prepare | passed | 20.0s |  |
| kernels | passed | 2m 30s |  |
| torch\[tag=25.0,python=3.10\] | passed | 3m 20s |  |
| torch\[tag=25.0,python=3.11\] | failed | 3m 57s | 1 failed, 41 passed |
`);
  });

  test('keeps text from breaking a table or becoming markup', () => {
    const markdown = renderMarkdown(sampleRun([sampleJob('a|b\n<img> [x](y)', {}, [0, 1])], { reason: '1. # no' }));
    expect(markdown).toContain(String.raw`| a\|b \<img\> \[x\](y) | passed |`);
    expect(markdown).toContain(String.raw`1\. \# no`);
  });

  test('of 1,000 jobs fits a GitHub comment, and counts what it leaves out', () => {
    const markdown = renderMarkdown(matrixRun(100, 10, 2));
    expect(markdown.length).toBeLessThan(65_536);
    expect(markdown).toContain('- and 490 more');
    expect(markdown).toContain('Not listed: 460 failed, 502 passed.');
  });
});

describe('the notice', () => {
  test('names the failed cells, with links', () => {
    const { subject, message } = renderNotice(matrixRun(1, 2, 2), { report: 'https://example.com/report' });
    expect(subject).toBe('kernels failed: torch[tag=25.0,python=3.11]');
    expect(message).toContain('Report: https://example.com/report');
    expect(message).toContain(
      [
        'torch[tag=25.0,python=3.11] failed: 1 of 42 tests failed.',
        '- tests.test_attention.test_half: AssertionError: 0.031 is not below 0.001',
        'https://console.example/builds/gpu:1234',
      ].join('\n'),
    );
  });

  test('stays within what SNS takes', () => {
    const run = { ...matrixRun(100, 10, 1), pipeline: 'é\r\n\u0007😀' };
    for (const job of run.jobs) job.reason = '😀'.repeat(3000);
    const { subject, message } = renderNotice(run, {});
    expect(subject).toMatch(/^[ -~]{99}$/);
    expect(Buffer.byteLength(message)).toBeLessThanOrEqual(262_144);
    expect(message).toMatch(/😀…\n.*\n.*\n\nThe rest is in the report\.$/u);
  });
});

describe('warnings', () => {
  const forms = (run: RunSummary) => [renderHtml(run), renderMarkdown(run), renderNotice(run, {}).message];
  const idle = { warnings: [{ code: 'gpu-unused', message: 'The command never used the GPU.' }] };

  test('one that many cells share is given once, with the first few of them', () => {
    const run = sampleRun(['a', 'b', 'c', 'd', 'e'].map((name) => sampleJob(name, {}, [0, 1], {}, idle)));
    expect(warningsOf(run)).toEqual(['a, b, c and 2 more: The command never used the GPU. [gpu-unused]']);
    for (const form of forms(run)) expect(form).toContain('a, b, c and 2 more: The command never used the GPU.');
  });

  test("a wheel's findings are shown once, whether this run built it or took it from the channel", () => {
    const finding = { severity: 'warning' as const, code: 'missing-library', message: 'It needs libcudart.' };
    const outputs = { wheels: [{ ...WHEEL, audit: { findings: [finding] } }], installed: [] };
    const said = { code: finding.code, message: `${WHEEL.filename}: ${finding.message}` };
    for (const warnings of [undefined, [said]]) {
      expect(jobWarnings(sampleJob('w', {}, [0, 1], {}, { outputs, warnings }))).toEqual([said]);
    }
  });

  test('a cost says which machines it leaves out', () => {
    const run = sampleRun([]);
    run.usage.unpriced = ['gpu-large'];
    for (const form of forms(run)) expect(form).toContain('plus gpu-large, for which we know no price');
  });
});
