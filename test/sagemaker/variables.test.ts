import { setTimeout as sleep } from 'node:timers/promises';
import type { ReadObject } from '../../lib/sagemaker';
import { type Objects, opcodes, outcome, pick, readerOf, resolve, result, stored, withReferences } from './support';

const parameter = (name: string, type: string) => ({ $parameter: name, type });

describe('parameters', () => {
  test.each([
    ['integer', ' -0_07\u0085', '-7'],
    ['integer', '\u{1d7d9}\u{1d7f6}٣', '103'],
    ['integer', '9007199254740993', '9007199254740993'],
    ['integer', '0'.repeat(4301), 'bad-value'],
    ['integer', '3.0', 'bad-value'],
    ['integer', '\ufeff1', 'bad-value'],
    ['integer', '1_', 'bad-value'],
    ['float', '4', '4.0'],
    ['float', '1_0.e-1_0', '1e-09'],
    ['float', '-1e-999', '-0.0'],
    ['float', '1._5', 'bad-value'],
    ['float', '-InFiNiTy', 'unsupported-value'],
    ['boolean', 'fALSE', 'false'],
    ['boolean', 'true\n', 'bad-value'],
    ['string', ' 4.0 ', '" 4.0 "'],
  ])('%s %j gives %s', async (type, text, expected) => {
    expect(await outcome(resolve(withReferences({ 'Parameters.P': text }, { args: [parameter('P', type)] })))).toBe(
      expected,
    );
  });
});

describe('events', () => {
  test('every kind of variable resolves at any depth, and literals pass unchanged', async () => {
    const event = `{"context":{"propertyReferences":{"Execution.Id":"r1","Steps.a['x'].y":"{\\"$s3BaseUri\\":true}"}},
      "s3BaseUri":"s3://b/","args":[4.0,{"2":{"Get":"x"},"1":[{"$execution":"Id"}]}],
      "kwargs":{"$property":{"$property":"Steps.a['x'].y"},"base":{"$s3BaseUri":true}},"other":1}`;
    expect(await resolve(event)).toBe(
      '{"args":[4.0,{"2":{"Get":"x"},"1":["r1"]}],"kwargs":{"$property":"{\\"$s3BaseUri\\":true}","base":"s3://b/"}}',
    );
  });

  test.each([
    '[]',
    '{"args":',
    '{"context":null}',
    '{"context":{"propertyReferences":{"unused":1}}}',
    '{"s3BaseUri":null}',
    '{"args":{}}',
    '{"args":[{"$parameter":"P"}]}',
    '{"args":[{"$execution":"a","$property":"b"}]}',
    '{"args":[{"$s3BaseUri":1}]}',
    '{"args":[{"$result":{"uri":"s3://b"}}]}',
    '{"args":[{"$result":{"uri":["s3://b"],"path":null}}]}',
    JSON.stringify({ args: [result(result('s3://b'))] }),
    JSON.stringify({ args: [result('s3://b', ...Array(101).fill(0))] }),
    JSON.stringify({ args: [result(['s3:/', 'b'])] }),
    JSON.stringify({ args: [result(['s3://b', '/'.repeat(4096)])] }),
    JSON.stringify({ args: [result(['s3://', '/'])] }),
    `{"args":${'['.repeat(1000)}${']'.repeat(1000)}}`,
  ])('%# is bad-value', async (event) => {
    expect(await outcome(resolve(event))).toBe('bad-value');
  });

  test('an error names the place and the reference, and sees only own keys', async () => {
    await expect(resolve({ kwargs: { cfg: { lr: { $property: 'constructor' } } } })).rejects.toMatchObject({
      name: 'missing-reference',
      message: 'kwargs.cfg.lr: context.propertyReferences has no "constructor"',
    });
  });

  test('the earliest phase decides, whatever the order of the arguments', async () => {
    const faults = [
      ['unsupported-value', result('s3://b/nan')],
      ['bad-path', result('s3://b/nan', 0)],
      ['missing-object', result('s3://b/absent')],
      ['missing-reference', result({ $s3BaseUri: true })],
      ['bad-value', { $execution: 1 }],
    ];
    for (const [index, [code]] of faults.entries()) {
      const args = faults.slice(0, index + 1).map(([, variable]) => variable);
      expect(await outcome(resolve({ args }, stored('s3://b/nan', 'NaN')))).toBe(code);
    }
  });

  test('the output may be exactly 262,144 bytes, and 100 deep', async () => {
    const event = (padding: number) => ({
      args: [[], {}, [1, null], result('s3://b/r')],
      kwargs: { é: '\n', p: 'x'.repeat(padding) },
    });
    const objects = stored('s3://b/r', opcodes('7d 4b01 4e 73'));
    const room = 262_144 - Buffer.byteLength(await resolve(event(0), objects));
    expect(Buffer.byteLength(await resolve(event(room), objects))).toBe(262_144);
    expect(await outcome(resolve(event(room + 1), objects))).toBe('unsupported-value');

    const deep = '['.repeat(100) + ']'.repeat(100);
    expect(await pick(deep)).toBe(deep);
    expect(await outcome(resolve({ args: [[result('s3://b/r')]] }, stored('s3://b/r', deep)))).toBe(
      'unsupported-value',
    );
  });
});

describe('results', () => {
  test('a URI is joined from raw text, and nothing in it is decoded', async () => {
    const event = withReferences(
      { 'Parameters.N': '007' },
      { args: [result(['', 's3://b//a b/', parameter('N', 'integer'), '../#1?%20'])] },
    );
    expect(await outcome(resolve(event, stored('s3://b/a b/007/../#1?%20', '1')))).toBe('1');
    expect(await outcome(resolve({ args: [result('s3://b')] }, stored('s3://b', '2')))).toBe('2');
  });

  test.each<[string, Objects, string | undefined, string]>([
    ['the right key', stored('s3://b/r', '1', 'k'), 'k', '1'],
    ['an empty key', stored('s3://b/r', '1', ''), '', '1'],
    ['an empty key for a plain digest', stored('s3://b/r', '1'), '', 'integrity'],
    ['another key', stored('s3://b/r', '1', 'k'), 'other', 'integrity'],
    ['a short digest', stored('s3://b/r', '1', undefined, { sha256_hash: 'é' }), undefined, 'integrity'],
    ['another version', stored('s3://b/r', '1', undefined, { version: '1' }), undefined, 'integrity'],
    ['another module', stored('s3://b/r', '1', undefined, { serialization_module: 'dill' }), undefined, 'integrity'],
    ['huge metadata', stored('s3://b/r', '1', undefined, { pad: 'x'.repeat(65_536) }), undefined, 'integrity'],
    ['a damaged payload, unsigned', stored('s3://b/r', '[', 'k'), 'other', 'integrity'],
    ['a damaged payload, signed', stored('s3://b/r', '[', 'k'), 'k', 'unsupported-value'],
    ['JSON saved on Windows', stored('s3://b/r', '\ufeff[1,\r\n2]\r\n'), undefined, '[1,2]'],
  ])('%s', async (_, objects, hmacKey, expected) => {
    expect(await outcome(resolve({ hmacKey, args: [result('s3://b/r')] }, objects))).toBe(expected);
  });

  test.each([
    ['{"a":[1,{"b":null}]}', ['a', -1, 'b'], 'null'],
    ['"a🚀b"', [-2], '"🚀"'],
    [JSON.stringify(`${'🚀'.repeat(3000)}z`), [3000], '"z"'],
    [`[1${'0'.repeat(9000)},2]`, [1], '2'],
    [`[1${'0'.repeat(9000)},2]`, [0], 'unsupported-value'],
    ['[1]', [1], 'bad-path'],
    ['[1]', [-2], 'bad-path'],
    ['[1]', [true], 'bad-path'],
    ['[1]', ['length'], 'bad-path'],
    ['{"0":1}', [0], 'bad-path'],
  ])('path %#', async (payload, path, expected) => {
    expect(await pick(payload, ...path)).toBe(expected);
  });

  const many = (count: number, payload: (index: number) => string) => {
    const folders = Array.from({ length: count }, (_, index) => `s3://b/${index}`);
    const objects: Objects = Object.assign({}, ...folders.map((folder, index) => stored(folder, payload(index))));
    return { folders, objects };
  };

  test('each location is read once, and sixteen at a time', async () => {
    const { folders, objects } = many(40, String);
    const keys: string[] = [];
    let [open, most] = [0, 0];
    const reader: ReadObject = async (...request) => {
      keys.push(request[1]);
      most = Math.max(most, ++open);
      await sleep(1);
      open--;
      return readerOf(objects)(...request);
    };
    const args = [...folders.map((folder) => result(folder)), result('s3://b//7/')];
    expect(JSON.parse(await resolve({ args }, reader)).args).toEqual([...folders.keys(), 7]);
    expect([keys.length, new Set(keys).size, most]).toEqual([80, 80, 16]);
  });

  test('the first failure in the event is reported, not the first to arrive, and reading stops', async () => {
    const { folders, objects } = many(100, () => '[');
    let reads = 0;
    const reader: ReadObject = async (...request) => {
      reads++;
      await sleep(request[1].startsWith('0/') ? 30 : 0);
      return request[1].startsWith('1/') ? undefined : readerOf(objects)(...request);
    };
    await expect(resolve({ args: folders.map((folder) => result(folder)) }, reader)).rejects.toThrow(
      's3://b/0/payload.json',
    );
    expect(reads).toBeLessThanOrEqual(32);
  });

  test('the limit on bytes is shared, and checked before a body is read', async () => {
    const { folders, objects } = many(3, () => `0${' '.repeat(16 * 2 ** 20 - 1)}`);
    const bodies: string[] = [];
    const reader: ReadObject = async (bucket, key, admit) => {
      await admit(objects[`s3://${bucket}/${key}`]?.length ?? 0);
      bodies.push(key);
      return objects[`s3://${bucket}/${key}`];
    };
    await expect(resolve({ args: folders.map((folder) => result(folder)) }, reader)).rejects.toThrow(
      /2\/payload.json.*32 MiB/,
    );
    expect(bodies.filter((key) => key.includes('payload'))).toEqual(['0/payload.json', '1/payload.json']);
  });

  test('the limit on values is shared', async () => {
    const { folders, objects } = many(3, (index) => (index < 2 ? JSON.stringify(Array(124_999).fill(0)) : '[0]'));
    const args = folders.map((folder) => result(folder, 0));
    expect(await outcome(resolve({ args: args.slice(0, 2) }, objects))).toBe('0,0');
    expect(await outcome(resolve({ args }, objects))).toBe('unsupported-value');
  });

  test('another failure of S3 passes through as it is', async () => {
    const denial = new Error('Access Denied');
    await expect(resolve({ args: [result('s3://b/r')] }, () => Promise.reject(denial))).rejects.toBe(denial);
  });
});
