import { PassThrough } from 'node:stream';
import { setImmediate as tick } from 'node:timers/promises';
import { echoTo } from '../../lib/runner/log';

test('a reader that falls behind is told once of the gap, and gets what follows it', async () => {
  const output = new PassThrough();
  const echo = echoTo(output);
  for (let mebibytes = 0; mebibytes < 100; mebibytes++) echo(Buffer.alloc(1 << 20, 'a'));
  expect(output.writableLength).toBeLessThan(20 << 20);

  const reading = output.toArray();
  while (output.writableLength > 0) await tick();
  echo(Buffer.from('the end'));
  output.end();
  const [before, gap, ...after] = (await reading).join('').split('\n');
  expect(before.length).toBeGreaterThan(16 << 20);
  expect([gap, ...after]).toEqual([expect.stringMatching(/^\[Output came faster/), 'the end']);
});
