import { randomBytes } from 'node:crypto';
import { request as httpRequest, type IncomingMessage, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { HeadObjectCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3';
import { digestStream, sha256 } from '../../lib/base/hash';
import { openStore } from '../../lib/store/open';
import type { Store } from '../../lib/store/store';
import { faultyStore } from '../support/faults';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { serve } from '../support/servers';

const moto = useMoto();

/** Stands in front of moto, to give the answers of S3 that moto never gives. True means that it answered. */
let intercept: (request: IncomingMessage, response: ServerResponse) => unknown;
let requests: IncomingMessage[];
let bucket: string;
let store: Store;

function forward(request: IncomingMessage, onAnswer: (answer: IncomingMessage) => void, query = '') {
  const { method, headers, url } = request;
  request.pipe(httpRequest(`${moto.endpoint}${url}${query}`, { method, headers }, onAnswer));
}
const relay = (response: ServerResponse) => (answer: IncomingMessage) =>
  answer.pipe(response.writeHead(answer.statusCode!, answer.headers));
const fail = (response: ServerResponse, status: number, code: string, headers = {}) =>
  response.writeHead(status, headers).end(`<Error><Code>${code}</Code><Message>${code}</Message></Error>`);

function onFirst(matches: (request: IncomingMessage) => unknown, act: typeof intercept) {
  intercept = (request, response) => {
    if (!matches(request)) return false;
    intercept = () => false;
    act(request, response);
    return true;
  };
}
const isPut = ({ method }: IncomingMessage) => method === 'PUT';
const isPartCopy = ({ url, headers }: IncomingMessage) => url!.includes('partNumber') && headers['x-amz-copy-source'];
const downloads = () => requests.filter(({ method }) => method === 'GET').map(({ url }) => url);

const LARGE = randomBytes(9 * 2 ** 20);
const large = { path: join(tempFolder({ file: LARGE }), 'file'), sha256: sha256(LARGE), size: LARGE.length };
const small = { path: join(tempFolder({ file: 'small' }), 'file'), sha256: sha256('small'), size: 5 };
const storedAs = (key: string, { sha256, size }: typeof small) => ({ store, key, sha256, size });
const headOf = (Key: string) => moto.s3().send(new HeadObjectCommand({ Bucket: bucket, Key }));
const openUploads = async () => (await moto.s3().send(new ListMultipartUploadsCommand({ Bucket: bucket }))).Uploads;

beforeAll(async () => {
  const front = await serve((request, response) => {
    requests.push(request);
    if (!intercept(request, response)) forward(request, relay(response));
  });
  process.env.AWS_ENDPOINT_URL = front.url;
});

beforeEach(async () => {
  [intercept, requests] = [() => false, []];
  bucket = await moto.newBucket();
  store = openStore(`s3://${bucket}`);
});

test('signs the SHA-256 of each body, and sends no more of an object than was asked for', async () => {
  await store.create('record', 'some text');
  await store.upload('large', large);
  const signed = requests.filter(isPut).map(({ headers }) => headers['x-amz-content-sha256']);
  const bodies = ['some text', LARGE.subarray(0, 8 * 2 ** 20), LARGE.subarray(8 * 2 ** 20)];
  expect(signed.slice(-3).sort()).toEqual(bodies.map((body) => sha256(body)).sort());
  expect((await store.get('record', 4))!.body.toString()).toBe('some');
});

test('stores a key that ends in a slash, and the headers of every kind of write', async () => {
  const headers = { contentType: 'text/html', cacheControl: 'no-cache' };
  await store.create('simple/', 'old');
  await store.swap('simple/', (await store.get('simple/'))!.version, 'new', headers);
  await store.create('created', 'x', headers);
  for (const [key, file] of Object.entries({ small, large })) {
    await store.upload(key, file);
    await store.copy(`${key}-copy`, storedAs(key, file), headers);
    await store.upload(key, file, headers);
    await store.copy(key, storedAs(key, file));
  }
  for (const key of ['simple/', 'created', 'small', 'small-copy', 'large', 'large-copy']) {
    expect({ key, ...(await headOf(key)) }).toMatchObject({ key, ContentType: 'text/html', CacheControl: 'no-cache' });
  }
});

test('a denial is never taken for an absent object or a lost race', async () => {
  intercept = (_, response) => fail(response, 403, 'AccessDenied');
  for (const call of [
    () => store.get('a'),
    () => store.head('a'),
    () => store.read('a'),
    () => store.create('a', 'x'),
    () => store.swap('a', '"v"', 'x'),
    () => store.copy('a', storedAs('b', small)),
    () => store.list('a')[Symbol.asyncIterator]().next(),
  ]) {
    await expect(call()).rejects.toMatchObject({
      code: 'access-denied',
      message: expect.stringContaining(`s3://${bucket}/a: access denied`),
    });
  }
});

test('a missing bucket is not an empty store', async () => {
  const missing = openStore('s3://no-such-bucket');
  await expect(missing.get('a')).rejects.toThrow('there is no bucket "no-such-bucket"');
  await expect(missing.swap('a', '"v"', 'x')).rejects.toThrow('there is no bucket');
});

test('after a 409 a create tries again, since its rival may have failed, and a swap has lost', async () => {
  onFirst(isPut, (_, response) => fail(response, 409, 'ConditionalRequestConflict'));
  expect(await store.create('a', 'one')).toBe(true);
  onFirst(isPut, (_, response) => fail(response, 409, 'ConditionalRequestConflict'));
  expect(await store.swap('a', (await store.get('a'))!.version, 'two')).toBe(false);
});

test('a create whose reply is lost meets its own object', async () => {
  onFirst(isPut, (request, response) => forward(request, () => response.destroy()));
  expect(await store.create('a', 'one')).toBe(false);
  expect((await store.get('a'))!.body.toString()).toBe('one');
});

test('a body that breaks off is fetched again', async () => {
  await store.create('a', 'whole');
  onFirst(Boolean, (_, response) =>
    response.writeHead(200, { 'content-length': 5 }).write('wh', () => response.destroy()),
  );
  expect((await store.get('a'))!.body.toString()).toBe('whole');
});

test('a stream that breaks off goes on from there, unless the object has changed', async () => {
  await store.upload('a', large);
  const { version: etag } = (await store.get('a'))!;
  const breakOff = (headers: object) =>
    onFirst(Boolean, (_, response) =>
      response
        .writeHead(200, { ...headers, 'content-length': large.size })
        .write(LARGE.subarray(0, 1e6), () => response.destroy()),
    );
  breakOff({ etag });
  expect((await digestStream((await store.read('a'))!)).sha256).toBe(large.sha256);
  expect(requests.at(-1)!.headers.range).toMatch(/^bytes=[1-9]\d*-$/);
  breakOff({ etag: '"older"' });
  await expect(digestStream((await store.read('a'))!)).rejects.toThrow(`Cannot read s3://${bucket}/a`);
});

test("finds the bucket's region once", async () => {
  const isLost = ({ headers }: IncomingMessage) => !headers.authorization!.includes('/eu-west-2/');
  intercept = (request, response) =>
    isLost(request) && fail(response, 301, 'PermanentRedirect', { 'x-amz-bucket-region': 'eu-west-2' });
  requests = [];
  expect(await store.head('a')).toBeUndefined();
  await store.upload('a', large);
  expect(await store.head('a')).toMatchObject({ size: large.size });
  expect(requests.filter(isLost)).toHaveLength(1);
});

test('works with no region set', async () => {
  const { AWS_REGION } = process.env;
  delete process.env.AWS_REGION;
  try {
    expect(await openStore(store.location).create('a', 'x')).toBe(true);
  } finally {
    process.env.AWS_REGION = AWS_REGION;
  }
});

test('lists page after page, inside its prefix only', async () => {
  for (const key of ['p/', 'p/a', 'p/b', 'p/c', 'p/d', 'p2/e']) await store.create(key, '');
  intercept = (request, response) => forward(request, relay(response), '&max-keys=2') ?? true;
  const keys = [];
  for await (const { key } of openStore(`${store.location}/p`).list('')) keys.push(key);
  expect(keys).toEqual(['a', 'b', 'c', 'd']);
  expect(downloads()).toHaveLength(3);
});

test('a part that is throttled is sent again; one that is refused ends the upload and leaves nothing', async () => {
  onFirst(isPut, (request, response) => request.resume().on('end', () => fail(response, 503, 'SlowDown')));
  await store.upload('a', large);
  expect((await digestStream((await store.read('a'))!)).sha256).toBe(large.sha256);

  onFirst(isPut, (request, response) => request.resume().on('end', () => fail(response, 400, 'BadDigest')));
  await expect(store.upload('b', large)).rejects.toThrow(`Cannot write s3://${bucket}/b: BadDigest`);
  expect([await store.head('b'), await openUploads()]).toEqual([undefined, undefined]);
});

test('a file with another hash is refused as that, even if its parts cannot be removed', async () => {
  intercept = ({ method }, response) => method === 'DELETE' && fail(response, 403, 'AccessDenied');
  await expect(store.upload('a', { ...large, sha256: small.sha256 })).rejects.toMatchObject({ code: 'hash-mismatch' });
  expect(await store.head('a')).toBeUndefined();
});

describe('a copy inside S3', () => {
  test('downloads nothing when S3 knows the hash, and is pinned to the bytes that were checked', async () => {
    await store.upload('a', small);
    await store.copy('b', { ...storedAs('a', small), store: faultyStore(store, () => {}) });
    await store.copy('c', storedAs('b', small));
    expect(downloads()).toEqual([]);
    expect(requests.findLast(isPut)!.headers['x-amz-copy-source-if-match']).toBe((await store.get('b'))!.version);
  });

  test('leaves tags and annotations behind, for which no role of ours has the rights', async () => {
    await store.upload('source', small);
    await store.copy('copy', storedAs('source', small));
    expect(requests.at(-1)?.headers).toMatchObject({
      'x-amz-tagging-directive': 'REPLACE',
      'x-amz-object-annotation-directive': 'EXCLUDE',
    });
  });

  test('checks again when the source is rewritten meanwhile', async () => {
    await store.upload('a', small);
    const { version } = (await store.get('a'))!;
    onFirst(isPut, async (_, response) => {
      await store.swap('a', version, 'other');
      fail(response, 412, 'PreconditionFailed');
    });
    await expect(store.copy('b', storedAs('a', small))).rejects.toMatchObject({ code: 'hash-mismatch' });
    expect(await store.head('b')).toBeUndefined();
  });

  test('of an object that came in parts goes by the hash of the copied part, never by the composite one', async () => {
    await store.upload('a', large);
    expect((await headOf('a')).ETag).toMatch(/-2"$/);
    const checksum = `<ChecksumSHA256>${Buffer.from(large.sha256, 'hex').toString('base64')}</ChecksumSHA256>`;
    intercept = (request, response) =>
      isPartCopy(request) &&
      (forward(request, async (answer) => {
        const xml = Buffer.concat(await answer.toArray()).toString();
        response.end(xml.replace('</CopyPartResult>', `${checksum}$&`));
      }) ??
        true);

    const lie = { ...storedAs('a', large), sha256: sha256('other') };
    await expect(store.copy('b', lie)).rejects.toMatchObject({ code: 'hash-mismatch' });
    expect(await store.head('b')).toBeUndefined();
    await store.copy('b', storedAs('a', large));
    expect(downloads()).toEqual([]);
    expect(await openUploads()).toBeUndefined();
    expect((await digestStream((await store.read('b'))!)).sha256).toBe(large.sha256);
  });

  test('of more than 5 GB is made in ranges that meet, and is read to be checked', async () => {
    const size = 11 * 2 ** 30;
    await store.upload('a', small);
    intercept = (request, response) => {
      if (request.method === 'HEAD') return response.writeHead(200, { 'content-length': size }).end();
      return isPartCopy(request) && response.end('<CopyPartResult><ETag>"x"</ETag></CopyPartResult>');
    };
    await expect(store.copy('b', { ...storedAs('a', large), size })).rejects.toThrow(`has the SHA-256 ${small.sha256}`);
    expect(requests.flatMap(({ headers }) => headers['x-amz-copy-source-range'] ?? []).sort()).toEqual([
      'bytes=0-5368709119',
      'bytes=10737418240-11811160063',
      'bytes=5368709120-10737418239',
    ]);
  });
});
