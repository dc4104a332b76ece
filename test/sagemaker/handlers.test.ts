// The bundles as Lambda gets them, against an S3 server.
import { readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { CreateBucketCommand, DeleteObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { parseJson } from '../../lib/base/json';
import type { ValueMap } from '../../lib/base/values';
import { splitByCriteria, toCmdArgs, toEnvVars } from '../../lib/sagemaker';
import { runMeasured } from '../support/measured';
import { useMoto } from '../support/moto';
import { ROOT, sharedFile } from '../support/paths';
import { type Objects, opcodes, outcome, result, stored, withReferences } from './support';

const bundle = (name: string) => join(ROOT, 'dist', 'lambda', name, 'index.js');
const resolver = require(bundle('resolve-variables')).handler;
const validator = require(bundle('validate-config')).handler;
const moto = useMoto();

async function withObjects<T>(objects: Objects, work: () => Promise<T>) {
  const s3 = moto.s3();
  const addresses = Object.entries(objects).map(([uri, Body]) => {
    const [, Bucket, Key] = /^s3:\/\/([^/]+)\/(.*)$/s.exec(uri) ?? [];
    return { Bucket, Key, Body };
  });
  for (const Bucket of new Set(addresses.map(({ Bucket }) => Bucket)))
    await s3.send(new CreateBucketCommand({ Bucket }));
  for (const address of addresses) await s3.send(new PutObjectCommand(address));
  try {
    return await work();
  } finally {
    for (const { Bucket, Key } of addresses) await s3.send(new DeleteObjectCommand({ Bucket, Key }));
  }
}

/** Resolves an event in a new process. The shell keeps that process from inheriting this one's peak memory. */
async function coldCall(event: object, env?: NodeJS.ProcessEnv) {
  const script = `require(process.argv[1]).handler(require('fs').readFileSync(0, 'utf8'))
    .then((output) => ({ output }), ({ name, code, message }) => ({ name, code, message }))
    .then((answer) => console.log(JSON.stringify({
      ...answer, files: Object.keys(require.cache).filter((file) => file.includes('resolve-variables')).length })))`;
  const options = { input: JSON.stringify(event), env };
  const { stdout, mebibytes } = await runMeasured(['-e', script, bundle('resolve-variables')], options);
  return { ...JSON.parse(stdout), mebibytes };
}

/** Starts a stand-in for S3, and gives the variables that point a process at it. */
async function listen(server: Server) {
  await new Promise<void>((listening) => server.listen(0, '127.0.0.1', listening));
  return { AWS_ENDPOINT_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

describe('resolve-variables', () => {
  const event = withReferences({ 'Parameters.Scale': '4' }, { args: [{ $parameter: 'Scale', type: 'float' }] });

  test('answers text with text, and an object with an object', async () => {
    expect(await resolver(JSON.stringify(event))).toBe('{"args":[4.0],"kwargs":{}}');
    expect(await resolver(event)).toEqual({ args: [4], kwargs: {} });
    await expect(resolver(null)).rejects.toMatchObject({ name: 'bad-value', code: 'bad-value' });
  });

  test('loads the S3 client only for an event that needs it', async () => {
    expect(await coldCall(event)).toMatchObject({ output: '{"args":[4.0],"kwargs":{}}', files: 1 });
    expect(await coldCall({ args: [result('s3://no-such-bucket/r')] })).toMatchObject({
      code: 'missing-object',
      files: 2,
    });
  });

  test('reads keys literally', async () => {
    const folder = 's3://results/pr#12/a b+%20?/é/..';
    expect(
      await withObjects(stored(folder, '1'), () => outcome(resolver(JSON.stringify({ args: [result(folder)] })))),
    ).toBe('1');
  });

  test("a warm handler keeps no result, and notices one run's payload beside another's metadata", async () => {
    const variable = result([{ $s3BaseUri: true }, { $execution: 'PipelineExecutionId' }, 'build', 'results']);
    const read = (run: string) =>
      resolver(
        withReferences({ 'Execution.PipelineExecutionId': run }, { s3BaseUri: 's3://results', args: [variable] }),
      );
    const [one, two] = ['s3://results/r1/build/results', 's3://results/r2/build/results'];
    const objects = { ...stored(one, opcodes('4b01')), ...stored(two, opcodes('4b02')) };
    expect(await withObjects(objects, async () => [(await read('r1')).args, (await read('r2')).args])).toEqual([
      [1],
      [2],
    ]);
    await expect(
      withObjects({ ...objects, [`${one}/payload.pkl`]: opcodes('4b02') }, () => read('r1')),
    ).rejects.toMatchObject({
      code: 'integrity',
      message: expect.stringContaining(one),
    });
  });

  test('a denial keeps its name, and says which object it was for', async () => {
    const server = createServer((_, response) =>
      response.writeHead(403).end('<Error><Code>AccessDenied</Code><Message>No</Message></Error>'),
    );
    const env = await listen(server);
    const answer = await coldCall({ args: [result('s3://results/r')] }, env).finally(() => server.close());
    expect(answer).toMatchObject({
      name: 'AccessDenied',
      message: expect.stringMatching(/s3:\/\/results\/r\/metadata.json.*ListBucket/),
    });
    expect(answer.code).toBeUndefined();
  });

  test('reads from a server that gives no length, and still stops at a limit', async () => {
    const objects = {
      ...stored('/results/small', '[1]'),
      ...stored('/results/huge', '1', undefined, { pad: 'x'.repeat(65_536) }),
    };
    const server = createServer(({ url = '' }, response) =>
      response.write(objects[url.split('?')[0]], () => response.end()),
    );
    const env = await listen(server);
    const calls = ['small', 'huge'].map((name) => coldCall({ args: [result(`s3://results/${name}`)] }, env));
    expect(await Promise.all(calls).finally(() => server.close())).toMatchObject([
      { output: '{"args":[[1]],"kwargs":{}}' },
      { code: 'integrity' },
    ]);
  });

  const LIMIT = 32 * 2 ** 20;
  const longString = (fill: string) => {
    const length = Buffer.alloc(4);
    length.writeUInt32LE(LIMIT - 8);
    return Buffer.concat([
      Buffer.from('800458', 'hex'),
      length,
      Buffer.alloc(LIMIT - 8, fill, 'hex'),
      Buffer.from('.'),
    ]);
  };

  test.each<[string, () => Buffer | string, string]>([
    ['a cycle', () => opcodes('5d 7100 6800 61'), 'holds itself'],
    ['2^99 shared references', () => opcodes(`4e ${'7100 6800 86'.repeat(99)}`), '262,144 bytes'],
    ['200,000 nested tuples', () => opcodes(`4e ${'85'.repeat(200_000)}`), '100 deep'],
    ['a million dicts', () => opcodes('7d'.repeat(1_000_000)), '250,000'],
    ['a million nested JSON lists', () => '['.repeat(1_000_000), '1000 deep'],
    ['an integer of 32 MiB', () => '9'.repeat(LIMIT), '4,300 digits'],
    ['32 MiB of surrogates and letters', () => longString('edb280616161616161616161'), '262,144 bytes'],
    [
      '18,000 integers of 4,301 digits',
      () => opcodes(`28 ${`8bfa060000${'7e'.repeat(1786)}`.repeat(18_000)} 74`),
      '4,300 digits',
    ],
    [
      'keys that V8 hashes alike',
      () => `{${Array.from({ length: 51 }, (_, n) => `"${'k'.repeat(16_384)}${n}":0`)}}`,
      '50 keys',
    ],
    ['one byte too many', () => ' '.repeat(LIMIT + 1), '32 MiB'],
  ])('refuses %s within 256 MiB', async (_, payload, message) => {
    const answer = await withObjects(stored('s3://results/bomb', payload()), () =>
      coldCall({ args: [result('s3://results/bomb')] }),
    );
    expect(answer).toMatchObject({ code: 'unsupported-value', message: expect.stringContaining(message) });
    expect(answer.mebibytes).toBeLessThan(256);
  });
});

/** Recorded answers of the real tools. Where one has a `quirk`, we differ on purpose. */
function eachVector(name: string, check: (vector: ReturnType<typeof JSON.parse>, line: string) => unknown) {
  const file = sharedFile(`vectors/${name}.jsonl`);
  for (const line of file ? readFileSync(file, 'utf8').trimEnd().split('\n') : []) {
    const vector = JSON.parse(line);
    test(`${name}: ${vector.name}`, async () => {
      await check(vector, line);
    });
  }
}

for (const name of ['pipeline-variables', 'pickle-values']) {
  eachVector(name, async ({ input, objects = {}, expected, wanted }) => {
    const decoded = Object.entries<string>(objects).map(([uri, base64]) => [uri, Buffer.from(base64, 'base64')]);
    const answer = await withObjects(Object.fromEntries(decoded), () =>
      resolver(input).then(
        (output: string) => ({ output }),
        ({ code }: { code: string }) => ({ error: code }),
      ),
    );
    expect(answer).toEqual(wanted ?? expected);
  });
}

for (const [name, kind, refused] of [
  ['profiler-config', 'profiler', { enabled: false, status: 'INVALID_CONFIG' }],
  ['training-env', 'training', null],
] as const) {
  eachVector(name, async ({ input, context, quirk }, line) => {
    const answer = await validator(JSON.stringify({ kind, text: input, context }));
    if (quirk) {
      const diagnostics = expect.arrayContaining([expect.objectContaining({ severity: 'error', code: quirk })]);
      expect(JSON.parse(answer)).toEqual({ valid: false, diagnostics, effective: refused });
    } else {
      expect((parseJson(answer) as ValueMap).get('effective')).toEqual((parseJson(line) as ValueMap).get('expected'));
    }
  });
}

for (const [name, convert] of [
  ['cmd-args', toCmdArgs],
  ['env-vars', toEnvVars],
] as const) {
  eachVector(name, ({ input, expected, quirk }) => {
    if (quirk) expect(() => convert(input)).toThrow(expect.objectContaining({ code: quirk }));
    else expect(convert(input)).toEqual(expected);
  });
}

eachVector('split', ({ input, context, expected }) => {
  const { included, excluded } = splitByCriteria(input, context);
  expect(new Set(Object.keys(included))).toEqual(new Set(expected.included));
  expect(new Set(Object.keys(excluded))).toEqual(new Set(expected.excluded));
});
