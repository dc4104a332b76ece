import fc from 'fast-check';
import { floatText } from '../../../lib/base/values';
import { pythonTool } from '../../support/paths';
import { mustRun } from '../../support/programs';

test('floats are written as Python writes them', async () => {
  const edges = [0, -0, 4, -4, 0.1, 1e-4, 9.9e-5, 1e-5, 1e-7, 1e15, 9999999999999998, 1e16, 1e21, 1e100, 5e-324];
  const finite = fc.double({ noNaN: true, noDefaultInfinity: true });
  const everyday = fc.tuple(fc.integer(), fc.integer({ min: -16, max: 12 })).map(([digits, e]) => digits * 10 ** e);
  const texts = [...edges, ...fc.sample(fc.oneof(finite, everyday), 2000)].map((float) => {
    expect(Number(floatText(float))).toBe(float);
    return floatText(float);
  });
  const script = 'import sys\nfor line in sys.stdin: print(float(line))';
  const python = await mustRun(pythonTool('python'), ['-c', script], { input: texts.join('\n') });
  expect(texts).toEqual(python.trim().split('\n'));
});
