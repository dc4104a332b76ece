import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { Secrets } from '../../lib/system/masking';
import { pythonTool, tempFolder } from '../support/paths';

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

const TOKEN = 'ghp_Zk3vQ9xLm2Tb7RwY5nHc8JdP4sAe6UfG1';
const randomText = (length: number) =>
  createHash('shake256', { outputLength: length }).update('seed').digest('base64').slice(0, length);
const piecesShown = (secret: string, shown: string) =>
  [...secret.slice(7)].map((_, at) => secret.slice(at, at + 8)).filter((piece) => shown.includes(piece));

describe('a piece of a secret', () => {
  test.each([randomText(65_536), 'x'.repeat(65_536)])('is masked in a secret of 64 KB (%#)', (secret) => {
    const secrets = secretsOf(secret);
    expect(secrets.redact(`hello ${secret} and ${secret.slice(40_000, 40_012)}`)).toBe('hello *** and ***');
  });

  test('is masked where pytest cuts out the middle', () => {
    const folder = tempFolder({ 'test_a.py': 'import os\ndef test_a():\n  t = os.environ["T"]\n  assert t == "x"\n' });
    const script = '"$0" -m pytest -q -p no:cacheprovider || true';
    const env = { T: TOKEN, PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1' };
    const output = String(execFileSync('/bin/sh', ['-c', script, pythonTool('python3')], { cwd: folder, env }));
    expect(piecesShown(TOKEN, output)).not.toEqual([]);
    const shown = secretsOf(TOKEN).redact(output);
    expect(shown).toContain("assert '***...***' == 'x'");
    expect(piecesShown(TOKEN, shown)).toEqual([]);
  });

  test.each(['p$a"s\\s1', `a$b"c\\d'e f!é`, 'wörd wörd $1'])('is masked however %s is quoted', (password) => {
    const python = `import json, os, re, shlex
p = os.environ["P"]
print(repr(p), repr(p.encode()), json.dumps(repr(p)), repr(json.dumps(p)), shlex.quote(p), re.escape(p), sep="\\n")`;
    const script = 'export -p | grep " P=" | cut -d= -f2-; printf "%q\\n" "$P"; echo "${P@Q}"; "$0" -c "$1"';
    const env = { P: password, PATH: process.env.PATH };
    const output = String(execFileSync('bash', ['--norc', '-c', script, pythonTool('python3'), python], { env }));
    const lines = secretsOf(password).redact(output).trim().split('\n');
    expect(lines.map((line) => line.replace(/^[b$]?[\\'"]*|[\\'"]*$/g, ''))).toEqual(Array(9).fill('***'));
  });

  test('is masked wherever the chunks break', () => {
    const document = JSON.stringify({ pin: '12', token: TOKEN.slice(0, 14) });
    const secrets = secretsOf(TOKEN, document);
    const piece = fc.tuple(fc.nat(37), fc.nat(37)).map(([from, to]) => TOKEN.slice(from, to));
    const output = fc.array(fc.oneof(piece, fc.constantFrom('\\', '"', ' ', document))).map((all) => all.join(''));
    fc.assert(
      fc.property(output, fc.integer({ min: 1, max: 20 }), (text, size) => {
        const [filter, bytes, pieces] = [secrets.filter(), Buffer.from(text), [] as Buffer[]];
        for (let at = 0; at < bytes.length; at += size) pieces.push(filter.push(bytes.subarray(at, at + size)));
        const shown = String(Buffer.concat([...pieces, filter.end()]));
        expect(shown).toBe(secrets.redact(text));
        expect(piecesShown(TOKEN, shown)).toEqual([]);
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test('is not held back for ever by the backslashes that follow it', () => {
    const filter = secretsOf(TOKEN).filter();
    expect(filter.push(Buffer.from(`ghp${'\\'.repeat(100_000)}`)).length).toBeGreaterThan(90_000);
  });
});

describe('a secret that has parts', () => {
  const KEY = `-----BEGIN PRIVATE KEY-----\n${randomText(64)}\nQk9keQ9x7Lm2==\n-----END PRIVATE KEY-----\n`;
  const HOST = 'orders.c9akciq32.us-east-1.rds.amazonaws.com';

  test.each([
    [
      'a login in JSON',
      JSON.stringify({ username: 'postgres', password: 'h4x"or', host: HOST, port: 5432, extra: { tokens: [TOKEN] } }),
      ['h4x"or', TOKEN],
      `{"username": "postgres", "password": null} ${HOST}:5432`,
    ],
    [
      "a service account's key",
      JSON.stringify({ type: 'service_account', private_key: KEY, token_uri: 'https://oauth2.example.com/token' }),
      [randomText(64), 'Qk9keQ9x7Lm2=='],
      'service_account private_key https://oauth2.example.com/token -----BEGIN PRIVATE KEY-----',
    ],
    [
      'a PEM key',
      KEY.replaceAll('\n', '\r\n'),
      [randomText(64)],
      '-----BEGIN PRIVATE KEY----- -----END PUBLIC KEY-----',
    ],
    ['a URL', `postgresql://app:s3%40cret@${HOST}/products`, ['s3@cret', 's3%40cret'], `postgresql://${HOST}/products`],
    ['a webhook', `https://hooks.example.com/services/${TOKEN}`, [TOKEN], 'https://hooks.example.com/services/'],
    [
      'a file of settings',
      `[production]\naws_secret_access_key = ${TOKEN}\nexport PIN="9731"\nregion = eu-central-1`,
      [TOKEN, '9731'],
      '[production] aws_secret_access_key = none in eu-central-1',
    ],
    ['a .netrc', `machine ${HOST}\n login deploy password sunshine`, ['sunshine'], `machine ${HOST} login deploy`],
    ['a connection string', `Server=${HOST};User Id=app;Password=sunshine;`, ['sunshine'], `Server=${HOST}; Password=`],
    ['passwords by service', '{"database": "hunter2!x", "region": "eu-west-2"}', ['hunter2!x'], 'database eu-west-2'],
    ['one setting', 'DB=sunshine', ['sunshine'], 'DB='],
    ['a user and a password', 'deploy:sunshine', ['sunshine'], 'deploy'],
    ['words', 'my-password-20241225', ['my-password-'], '--password 20241225'],
  ])('%s is masked whole and in each part, and ordinary output is left alone', (_, secret, parts, ordinary) => {
    const secrets = secretsOf(secret);
    for (const part of [secret.trim(), ...parts]) expect(secrets.redact(`<${part}>`)).toBe('<***>');
    expect(secrets.redact(ordinary)).toBe(ordinary);
  });

  test('may be nested without limit', () => {
    const secret = `${'['.repeat(30_000)}"${TOKEN}"${']'.repeat(30_000)}`;
    expect(secretsOf(secret).redact(secret)).toBe('***');
  });
});
