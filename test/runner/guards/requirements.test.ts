// Whole test jobs whose wheel imports a project that it does not require. `tool` stands for a test tool, and brings `helper`.
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { makeWheel } from '../../support/wheels';
import type { JobOptions } from '../jobs';
import { expectClean, failure, script, testJob, type Wheel } from './support';

const index = tempFolder();

beforeAll(() =>
  Promise.all(
    [
      { name: 'Some.Helper', files: { 'helper/__init__.py': '' } },
      { name: 'tool', requires: ['some-helper'], files: { 'tool.py': 'import helper' } },
      { name: 'engine', requires: ['some_helper; extra == "fast"'] },
    ].map((wheel) => makeWheel({ ...wheel, version: '1', folder: index })),
  ),
);

const metadata = (...lines: string[]) => ({
  'demo-1.0.dist-info/METADATA': ['Metadata-Version: 2.1', 'Name: demo', 'Version: 1.0', ...lines, ''].join('\n'),
});

/** A job that imports each of these modules of `demo`. */
function job(modules: Record<string, string>, { files, ...wheel }: Wheel = {}, settings: JobOptions = {}) {
  const code = Object.entries(modules).map(([name, text]) => [`demo/${name}.py`, text]);
  const names = Object.keys(modules).map((name) => `demo.${name}`.replace('.__init__', ''));
  return testJob([{ ...wheel, files: { 'demo/__init__.py': '', ...Object.fromEntries(code), ...files } }], {
    ...script(`python -c "import ${names.join(', ')}"`),
    install: ['tool'],
    hostEnv: { PIP_FIND_LINKS: index },
    ...settings,
  });
}

const serve = { serve: 'import helper' };

test.each<[string, Parameters<typeof job>, string]>([
  ['the package', [{ __init__: 'from helper import __name__' }], 'demo'],
  ['a submodule, beside a module that serves the tool', [{ plugin: 'import tool', ...serve }], 'demo.serve'],
  [
    'a module that turns the error into its own',
    [{ serve: 'try: import helper\nexcept ImportError: raise RuntimeError("no helper")' }],
    'demo.serve',
  ],
  ['a wheel whose requirement has it only in an extra', [serve, { requires: ['engine'] }], 'demo.serve'],
  [
    'a wheel that requires it only of an old Python',
    [serve, { requires: ['some-helper; python_version < "3"'] }],
    'demo.serve',
  ],
  [
    'a wheel whose extra for tests brings the tool',
    [
      serve,
      { files: metadata('Provides-Extra: test', 'Requires-Dist: tool; extra == "test"') },
      { install: [], extras: ['test'] },
    ],
    'demo.serve',
  ],
])("a tool's dependency that is imported by %s fails the job", async (_, args, module) => {
  const message = new RegExp(`: ${module} needs some-helper, which is here only because of tool`);
  expect(await job(...args)).toMatchObject({
    failure: failure('missing-requirement', message),
    text: expect.stringMatching(/tool-1 \(with uv\)/),
  });
});

test.each<[string, Parameters<typeof job>]>([
  [
    'modules can do without it, or need the tool too, or are not tested',
    [
      {
        guarded: 'try: import helper\nexcept ImportError: helper = None',
        lazy: 'def run():\n    import helper',
        typed: 'from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import helper',
        plugin: 'import helper\nimport tool',
      },
      { files: { 'demo/untested.py': 'import helper' } },
    ],
  ],
  ['a requirement of the wheel brings it', [serve, { requires: ['engine[fast]'] }]],
  [
    'an extra names it',
    [serve, { files: metadata('Provides-Extra: serve', 'Requires-Dist: some-helper; extra == "serve"') }],
  ],
  ['the job asks for it', [serve, {}, { install: [], setup: 'pip install tool; pip install Some.Helper' }]],
  [
    'the job asks for it by a name that only its shell knows',
    [serve, {}, { install: [], setup: 'pip install tool $(echo repleh-emos | rev)' }],
  ],
  ['it comes with the framework', [serve, {}, { framework: 'tool' }]],
  [
    'the wheel is a plugin of the tool',
    [serve, { files: { 'demo-1.0.dist-info/entry_points.txt': '[tool11]\ndemo = demo\n' } }],
  ],
])('the job passes if %s', async (_, args) => {
  const result = await job(...args);
  expectClean(result);
  expect(result.text).not.toContain('Could not tell');
});

test("the job passes if the project was there before it started, as an image's packages are", async () => {
  const site = tempFolder();
  await mustRun(pythonTool('pip'), ['install', '--no-index', '--find-links', index, '--target', site, 'tool']);
  expectClean(await job(serve, {}, { env: { PYTHONPATH: site } }));
});
