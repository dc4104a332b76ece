import { indexUrlOf } from '../../lib/channel/install/published';

beforeEach(() => jest.replaceProperty(process, 'env', {}));
afterEach(() => jest.restoreAllMocks());

test.each([
  ['/srv/my wheels/', undefined, undefined, 'file:///srv/my%20wheels/simple/'],
  ['/srv/wheels', 'cu124', undefined, 'file:///srv/wheels/cu124/simple/'],
  ['s3://wheels', undefined, undefined, 'https://wheels.s3.amazonaws.com/simple/'],
  ['s3://wheels/a+b/é/', 'cu124', 'eu-west-1', 'https://wheels.s3.eu-west-1.amazonaws.com/a%2Bb/%C3%A9/cu124/simple/'],
  ['s3://my.wheels', undefined, 'cn-north-1', 'https://s3.cn-north-1.amazonaws.com.cn/my.wheels/simple/'],
])('%s, index %s, in %s is at %s', (location, index, region, url) => {
  expect(indexUrlOf(location, index, region)).toBe(url);
});

test('an endpoint of its own is addressed by path', () => {
  process.env.AWS_ENDPOINT_URL_S3 = 'http://localhost:9000/';
  expect(indexUrlOf('s3://wheels/nightly')).toBe('http://localhost:9000/wheels/nightly/simple/');
});
