// The bytecode that a test at the desk leaves for its next run.
import { ownCache } from '../../support/installers';
import { PYTEST, testJob } from '../guards/support';
import type { JobOptions } from '../jobs';

const COMMAND = `echo "had $(find . -name '*.pyc' | wc -l)"; python -m pytest -s`;
const sources = (word: string) => ({
  'helper.py': `word = "${word}"\n`,
  'test_it.py': `import demo, helper\ndef test_it(): print("says", helper.word, "${word}", test_it.__code__.co_filename == __file__)\n`,
});

function desk() {
  const hostEnv = ownCache();
  return async (word: string, job: JobOptions = {}) => {
    // Python would take an edit of the same size and time for none.
    const setup = 'touch -d 2020-01-01 *.py';
    const options = { files: sources(word), setup, command: COMMAND, env: { PYTHONPATH: PYTEST }, hostEnv };
    const { text } = await testJob([{}], { ...options, task: { id: 'desk', args: ['-q'] }, ...job });
    return [/^had (\d+)/m, /says (\w+ \w+ \w+)/].map((pattern) => pattern.exec(text)?.[1]).join(' ');
  };
}

test('serves the next run at the desk, until its source changes', async () => {
  const job = desk();
  expect([await job('one'), await job('one'), await job('two'), await job('two')]).toEqual([
    '0 one one True',
    '2 one one True',
    '0 two two True',
    '2 two two True',
  ]);
});

test('is not taken for that of a file whose name starts alike', async () => {
  const job = desk();
  const load = 'from importlib.machinery import SourceFileLoader as L\nexec(L("x", "helper.prod.py").get_code("x"))';
  const files = (word: string) => ({
    ...sources('one'),
    'helper.prod.py': `print("says ${word} of prod")`,
    'conftest.py': load,
  });
  await job('one', { files: files('one') });
  expect(await job('one', { files: files('two') })).toMatch(/ two of prod$/);
});

test('reaches no job whose result counts', async () => {
  const job = desk();
  await job('one');
  expect(await job('one', { task: { id: 'desk' } })).toBe('0 one one True');
});

test('is not kept of a source that the command changed', async () => {
  const job = desk();
  await job('one', { command: `${COMMAND}; sed -i s/one/two/ *.py; touch -d 2020-01-01 *.py` });
  expect(await job('two')).toBe('0 two two True');
});
