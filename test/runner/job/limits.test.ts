import { errors, settingsOf, withTest } from '../../config/support';
import { mustPass, runJob } from '../jobs';

const kilobytes = (count: number) => 'é'.repeat(count * 512);

describe('a variable that is too large for Linux', () => {
  test('is refused in the pipeline file', () => {
    const withValue = (size: number) => errors(withTest(`env: { DATA: ${kilobytes(size)} }`));
    expect(withValue(127)).toEqual([]);
    expect(withValue(200)).toEqual([expect.stringMatching(/^\$.tests.t.env.DATA: The value has 200 KB.{1,100}$/)]);
  });

  test('is refused before its job starts if an expression gives it', async () => {
    const pipeline = withTest(
      'env: { DATA: "${{ Parameters.Data }}" }',
      'parameters: { Data: { type: string, default: a } }',
    );
    await expect(settingsOf(pipeline, { parameters: { Data: kilobytes(200) } })).rejects.toThrow('has 200 KB');
  });

  test('is named by the runner wherever else it comes from, and the largest that is allowed arrives', async () => {
    await mustPass({ env: { DATA: kilobytes(127) }, command: '[ "$(printenv DATA | wc -c)" -gt 130000 ]' });
    const { failure } = await runJob({
      hostEnv: { DATA: kilobytes(200) },
      task: { secrets: { DATA: 'ci/data' } },
      command: 'true',
    });
    expect(failure).toEqual({ code: 'setup', message: expect.stringContaining('$DATA cannot be set') });
  });
});
