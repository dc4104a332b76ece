import { contentsOf } from '../../support/task-context';
import { makeWheel } from '../../support/wheels';
import { unpack } from '../jobs';
import { building, filenames } from './support';

const checkInstall = false;

test('what a wheel job leaves in $OUTPUT_DIR beside its wheels is kept among its artifacts', async () => {
  const wheel = await makeWheel({ name: 'demo', version: '1' });
  const files = { 'demo-1.tar.gz': 'sdist', 'symbols/demo.debug': 'symbols' };
  const result = await building(['-r', wheel, 'demo-1.tar.gz', 'symbols'], { files, checkInstall });
  expect([result.failure, filenames(result)]).toEqual([undefined, ['demo-1-py3-none-any.whl']]);
  expect(result.warnings).toEqual([{ code: 'not-a-wheel', message: expect.stringContaining('demo-1.tar.gz') }]);
  expect(contentsOf((await unpack(result.artifacts)).folder)).toEqual({
    'output/demo-1.tar.gz': 'sdist',
    'output/symbols/demo.debug': 'symbols',
  });
});

test.each([
  ['demo-1.tar.gz', ['not-a-wheel']],
  ['.gitignore', []],
])('%s gives no warning where "allow" is %j', async (name, allow) => {
  const wheel = await makeWheel({ name: 'demo', version: '1' });
  const { failure, warnings = [] } = await building([wheel, name], { files: { [name]: '' }, allow, checkInstall });
  expect([failure, warnings]).toEqual([undefined, []]);
});

test('a wheel job that leaves only wheels has no artifacts', async () => {
  const { failure, artifacts } = await building([await makeWheel({ name: 'demo', version: '1' })], { checkInstall });
  expect([failure, artifacts]).toEqual([undefined, undefined]);
});
