import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { JobLog } from '../../lib/runner/log';
import { Secrets } from '../../lib/runner/masking';
import { tempFolder } from '../support/paths';

const SECRET = 'hunter2/p@ss "wörd"&+<1>';

function secretsOf(...values: string[]) {
  const secrets = new Secrets();
  for (const value of values) secrets.add(value);
  return secrets;
}

describe('masking', () => {
  test.each([
    ['plain', SECRET],
    ['in a URL', 'hunter2%2Fp%40ss%20%22w%C3%B6rd%22%26%2B%3C1%3E'],
    ['in a form', 'hunter2%2Fp%40ss+%22w%C3%B6rd%22%26%2B%3C1%3E'],
    ["in Python's JSON", 'hunter2/p@ss \\"w\\u00f6rd\\"&+<1>'],
    ['in XML', 'hunter2/p@ss &quot;wörd&quot;&amp;+&lt;1&gt;'],
    ['in base64', Buffer.from(SECRET).toString('base64')],
    ['in hex', Buffer.from(SECRET).toString('hex')],
  ])('hides a secret %s', (_, form) => {
    expect(secretsOf(SECRET).redact(`é ${form} é`)).toBe('é *** é');
  });

  test.each(['a:', 'ab:', 'abc:'])('hides a secret in a Basic header after %s', (user) => {
    const shown = secretsOf(SECRET).redact(Buffer.from(`${user}${SECRET}\n`).toString('base64'));
    expect(shown).toMatch(/^.{3,6}\*\*\*.{0,5}$/);
  });

  test('hides each line of a key, however its lines end, but not a line as short as a brace', () => {
    const secrets = secretsOf('{\nfirst-line-of-key\nsecond-line-of-key\n}\n');
    expect(secrets.redact('{\r\nfirst-line-of-key\r\nsecond-line-of-key\r\n}')).toBe('{\r\n***\r\n***\r\n}');
  });

  test('an empty secret hides nothing', () => {
    expect(secretsOf('', ' ').redact('a b')).toBe('a b');
  });

  test('where the chunks break makes no difference', () => {
    const text = (maxLength: number) => fc.string({ unit: fc.constantFrom('a', 'b', 'é'), minLength: 1, maxLength });
    fc.assert(
      fc.property(
        fc.array(text(5), { minLength: 1, maxLength: 3 }),
        text(40),
        fc.integer({ min: 1, max: 7 }),
        (values, output, size) => {
          const secrets = secretsOf(...values);
          const [filter, bytes, pieces] = [secrets.filter(), Buffer.from(output), [] as Buffer[]];
          for (let at = 0; at < bytes.length; at += size) pieces.push(filter.push(bytes.subarray(at, at + size)));
          const shown = Buffer.concat([...pieces, filter.end()]).toString();
          expect(shown).toBe(secrets.redact(output));
          for (const value of values) expect(shown).not.toContain(value);
        },
      ),
      { numRuns: 500 },
    );
  });

  test('passes on at once what cannot be a secret, bytes that are not UTF-8 included', () => {
    const bytes = Buffer.from([0xff, 0xfe, 0x2e]);
    expect(secretsOf(SECRET).filter().push(bytes)).toEqual(bytes);
  });
});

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
