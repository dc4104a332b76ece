import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { setImmediate as tick } from 'node:timers/promises';
import { echoTo, JobLog } from '../../lib/runner/log';
import { tempFolder } from '../support/paths';

describe('a log', () => {
  const newLog = () => new JobLog(join(tempFolder(), 'log'));

  test('masks a secret that another stream interrupts', () => {
    const log = newLog();
    log.mask('top-secret');
    const [out, err] = [log.stream(), log.stream()];
    out.write(Buffer.from('top-'));
    err.write(Buffer.from('warning\n'));
    out.write(Buffer.from('secret, top'));
    out.end();
    log.line('done');
    log.close();
    expect(readFileSync(log.path, 'utf8')).toBe('warning\n***, top\ndone\n');
  });

  test('its tail is the last lines as a terminal shows them', () => {
    const log = newLog();
    log.write(`${'early\n'.repeat(5000)}10%\r100%\r\n\x1b[31mFAILED\x1b[0m\n`);
    expect(log.tail()).toBe(`${'early\n'.repeat(38)}100%\nFAILED`);
  });

  test('keeps its tail when the disk is full', () => {
    const log = new JobLog('/dev/full');
    log.line('last words');
    expect(log.writeError).toMatchObject({ code: 'ENOSPC' });
    expect(log.tail()).toBe('last words');
  });
});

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
