import { tempFolder } from '../../support/paths';
import { makeWheel, type WheelOptions } from '../../support/wheels';
import { type JobOptions, neededWheel, runJob } from '../jobs';
import { failure } from './support';

const SITE = '"$(echo "$VIRTUAL_ENV"/lib/*/site-packages)"';

async function testWheel(wheel: Partial<WheelOptions> & { module?: string }, job: JobOptions = {}) {
  const wheels = [await neededWheel({ name: 'demo', version: '1.0', ...wheel })];
  return runJob({ command: 'echo "ran" the command', results: 'exit-code', ...job, task: { kind: 'test', wheels } });
}

describe('the module comes from the wheel', () => {
  test('not if the checkout has it and the wheel lacks it', async () => {
    const result = await testWheel({ module: 'extra' }, { files: { 'extra/__init__.py': '' } });
    const message = /extra is not in the wheel demo-1.0-py3-none-any.whl, which has demo; .*core\/extra/;
    expect(result.failure).toEqual(failure('module-not-from-wheel', message));
    expect(result.text).not.toContain('ran the command');
  });

  test('not if the wheel is empty and no "module" says what it should hold', async () => {
    const result = await testWheel({ files: {} }, { files: { 'demo/__init__.py': '' } });
    expect(result.failure).toEqual(
      failure('module-not-from-wheel', /demo is not in the wheel .*, which has no module/),
    );
  });

  test('not if it imports only with the help of the checkout', async () => {
    const wheel = { module: 'demo', files: { 'demo/__init__.py': 'import demo_utils' } };
    const result = await testWheel(wheel, { files: { 'demo_utils.py': '' } });
    expect(result.failure).toEqual(failure('module-not-from-wheel', /No module named 'demo_utils'/));
  });

  test('not if the command brings a copy back, even with no "module"', async () => {
    const result = await testWheel({}, { command: 'touch demo.py' });
    expect(result.failure).toEqual(failure('module-not-from-wheel', /demo from .*work\/demo.py after the command/));
  });
});

describe('the installed files are those of the wheel', () => {
  test('not if the command edits, removes or adds one', async () => {
    const files = { 'demo/__init__.py': '', 'demo/données.py': '' };
    const command = `cd ${SITE}/demo; echo "x = 1" > __init__.py; mv données.py fast.py`;
    const message =
      /after the command: demo\/fast.py was added; demo\/__init__.py has changed; demo\/données.py is missing/;
    expect((await testWheel({ files }, { command })).failure).toEqual(failure('wheel-changed', message));
  });

  test('not if "setup" swaps the wheel for another of the same name', async () => {
    const other = await makeWheel({ name: 'demo', version: '1.0', files: { 'demo/__init__.py': 'other = 1' } });
    const result = await testWheel({}, { setup: `cp ${other} "$WHEELS_DIR"` });
    expect(result.failure).toEqual(failure('wheel-changed', /before the command: demo\/__init__.py has changed/));
  });
});

describe('the framework', () => {
  const index = tempFolder();
  const hostEnv = { PIP_FIND_LINKS: index };
  beforeAll(async () => {
    for (const version of ['2.1.0+cu121', '2.2.0']) await makeWheel({ name: 'torch', version, folder: index });
  });

  test('may not be replaced by what the wheel requires', async () => {
    const job = { framework: 'torch', install: ['torch==2.1.0'], hostEnv };
    const result = await testWheel({ requires: ['torch>=2.2'] }, job);
    const message = /torch was 2.1.0\+cu121, and is 2.2.0 after installing the wheels/;
    expect(result.failure).toEqual(failure('framework-changed', message));
    expect(result.text).not.toContain('ran the command');
  });

  test('may not be replaced by the command, even if it has no metadata', async () => {
    const write = (version: string) => `echo '__version__ = "${version}"' > ${SITE}/torch.py`;
    const result = await runJob({ framework: 'torch', setup: write('1.0'), command: write('1.10') });
    expect(result.failure).toEqual(failure('framework-changed', /was 1.0, and is 1.10 after the command/));
  });

  test('must be there', async () => {
    const result = await runJob({ framework: 'pytorch', command: 'true' });
    expect(result.failure).toEqual(failure('install', /framework pytorch is not installed/));
  });
});
