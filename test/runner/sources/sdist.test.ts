import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { sha256 } from '../../../lib/base/hash';
import { tempFolder } from '../../support/paths';
import { basic, makeCertificate, serve } from '../../support/servers';
import { logOf, takeSnapshot, taskContext } from '../../support/task-context';
import { writeZip } from '../../support/wheels';

function tarball(version: string, files: Record<string, string> = { version }, time = 1_600_000_000) {
  const folder = tempFolder(
    Object.fromEntries(Object.entries(files).map(([path, text]) => [`my_pkg-${version}/${path}`, text])),
  );
  return execFileSync('tar', ['-cz', `--mtime=@${time}`, `my_pkg-${version}`], { cwd: folder });
}

const FILES: Record<string, Buffer> = {
  'My-Pkg-0.9.tar.gz': tarball('0.9'),
  'my_pkg-1.0.tar.gz': tarball('1.0'),
  'my_pkg-1.9.tar.gz': tarball('1.9'),
  'my_pkg-1.10+cu12.tar.gz': tarball('1.10+cu12'),
  'my_pkg-1.11.tar.gz': tarball('1.11'),
  'my_pkg-2.0rc1.tar.gz': tarball('2.0rc1'),
  'my_pkg-3.0-py3-none-any.whl': Buffer.from('wheel'),
  'my-pkg-extra-4.0.tar.gz': Buffer.from('another project'),
};
const isYanked = (filename: string) => filename.includes('1.11');

function index(form: 'json' | 'html', files = FILES): RequestListener {
  return (request, response) => {
    const { pathname } = new URL(request.url!, 'http://127.0.0.1');
    const listed = Object.entries(files).map(([filename, bytes]) => ({
      filename,
      url: `../../files/${encodeURIComponent(filename)}`,
      hashes: { sha256: sha256(bytes) },
      yanked: isYanked(filename) && 'It eats data.',
    }));
    const anchors = listed.map(
      ({ url, hashes, yanked }) =>
        `<A HREF="${url}#sha256=${hashes.sha256}" ${yanked ? `data-yanked="${yanked}"` : ''}>x</A>`,
    );
    const file = files[decodeURIComponent(pathname.replace('/files/', ''))];
    if (pathname !== '/simple/my-pkg/') response.writeHead(file ? 200 : 404).end(file);
    else if (form === 'html') response.end(`\uFEFF<html>\r\n${anchors.join('<br>\r\n')}`);
    else
      response.setHeader('content-type', 'application/vnd.pypi.simple.v1+json').end(JSON.stringify({ files: listed }));
  };
}

const contextOf = (env: NodeJS.ProcessEnv) => taskContext({ env: { PIP_NO_INDEX: '0', PIP_RETRIES: '0', ...env } });
const take = (requirement: string, env: NodeJS.ProcessEnv) =>
  takeSnapshot({ kind: 'sdist', requirement }, contextOf(env));
const versionFrom = async (env: NodeJS.ProcessEnv) => (await take('my-pkg==1.0', env)).files.version;
const failure = (code: string, text: RegExp) => ({ code, message: expect.stringMatching(text) });

describe.each(['json', 'html'] as const)('an index that answers in %s', (form) => {
  let env: NodeJS.ProcessEnv;
  beforeAll(async () => {
    env = { PIP_INDEX_URL: `${(await serve(index(form))).url}/simple` };
  });

  test.each([
    ['My.Pkg == 1.0.0', '1.0'],
    ['my_pkg==0.9', '0.9'],
    ['my-pkg', '1.10+cu12'],
    ['my-pkg==1.*', '1.10+cu12'],
    ['my-pkg>=1, <1.10', '1.9'],
    ['my-pkg>1.11', '2.0rc1'],
  ])('meets %s with %s', async (requirement, version) => {
    expect(await take(requirement, env)).toMatchObject({ files: { version }, commitTime: 1_600_000_000 });
  });

  test('gives a yanked file only to an exact pin, with a warning', async () => {
    const context = contextOf(env);
    expect((await takeSnapshot({ kind: 'sdist', requirement: 'my-pkg==1.11' }, context)).files.version).toBe('1.11');
    expect(logOf(context)).toContain('Warning: my_pkg-1.11.tar.gz is yanked. It eats data.');
    await expect(take('my-pkg>=1.11,<1.12', env)).rejects.toMatchObject(
      failure('source', /2.0rc1, 1.11 \(yanked\), 1.10/),
    );
  });

  test('says where it looked for what is not there', async () => {
    await expect(take('my-pkg==3.0', env)).rejects.toMatchObject(
      failure('source', /no sdist of my-pkg==3.0 in http.*simple/),
    );
    await expect(take('typo==1', env)).rejects.toMatchObject(failure('source', /Check the name/));
  });

  test('is not believed when the bytes have another hash', async () => {
    const server = await serve((request, response) =>
      request.url!.includes('/files/') ? response.end(tarball('6.6')) : index(form)(request, response),
    );
    await expect(versionFrom({ PIP_INDEX_URL: `${server.url}/simple/` })).rejects.toMatchObject(
      failure('source', /but its index says/),
    );
  });
});

describe.each(['json', 'html'] as const)('a page in %s', (form) => {
  const REQUIRES_PYTHON = { '1.0rc1': '', '1.0rc2': '', '1.0': '>=3', '1.1': '>=3.6.*', '2.0': '>=4' };
  const links = Object.entries(REQUIRES_PYTHON).map(([version, python]) => ({
    filename: `my_pkg-${version}.tar.gz`,
    url: `/files/${version}`,
    'requires-python': python,
  }));
  async function indexOf(apiVersion: string) {
    const anchors = links.map(
      (link) =>
        `<a href="${link.url}/${link.filename}" data-requires-python="${link['requires-python'].replace('>', '&gt;')}">`,
    );
    const { url } = await serve((request, response) => {
      const [, folder, version = ''] = request.url!.split('/');
      if (folder === 'files') response.end(tarball(version));
      else if (form === 'html') response.end(`<meta name="pypi:repository-version" content="${apiVersion}">${anchors}`);
      else {
        response.setHeader('content-type', 'application/vnd.pypi.simple.v1+json');
        response.end(JSON.stringify({ meta: { 'api-version': apiVersion }, files: links }));
      }
    });
    return { PIP_INDEX_URL: url };
  }

  test.each([
    ['my-pkg>=1.0a1,<1.0rc2', '1.0rc1'],
    ['my-pkg==1.0.0.*', '1.0'],
    ['my-pkg===1.0', '1.0'],
    ['my-pkg', '1.1'],
  ])('meets %s with %s', async (requirement, version) => {
    expect((await take(requirement, await indexOf('1.9'))).files).toEqual({ version });
  });

  test('gives a file for another Python only to an exact pin, with a warning', async () => {
    const env = await indexOf('1.0');
    await expect(take('my-pkg>=2', env)).rejects.toMatchObject(failure('source', /2.0 \(not for Python 3/));
    const context = contextOf(env);
    await takeSnapshot({ kind: 'sdist', requirement: 'my-pkg==2.0' }, context);
    expect(logOf(context)).toContain('Warning: my_pkg-2.0.tar.gz needs Python >=4');
  });

  test('is not read if it is of version 2 of the API', async () => {
    await expect(take('my-pkg', await indexOf('2.0'))).rejects.toThrow('version 2.0 of the simple API');
  });
});

test('a zip and a tarball of the same files have one identity, and no code of theirs runs', async () => {
  const ran = join(tempFolder(), 'ran');
  const files = { 'setup.py': `open(${JSON.stringify(ran)}, "w")`, 'src/a.py': 'a' };
  const zips = tempFolder();
  await writeZip(join(zips, 'my_pkg-1.0.zip'), {
    'my_pkg-1.0/setup.py': files['setup.py'],
    'my_pkg-1.0/src/a.py': 'a',
  });
  const tars = tempFolder({ 'my_pkg-1.0.tar.gz': tarball('1.0', files, 0) });
  const zip = await take('my-pkg', { PIP_NO_INDEX: 'true', PIP_FIND_LINKS: zips });
  const tar = await take('my-pkg', { PIP_NO_INDEX: 'true', PIP_FIND_LINKS: `/no/such/folder ${pathToFileURL(tars)}` });
  expect(zip).toMatchObject({ identity: tar.identity, files });
  expect(new Date(tar.commitTime! * 1000).getUTCFullYear()).toBe(1980);
  expect(existsSync(ran)).toBe(false);
});

test('an index may be a folder, with any hash that pip knows', async () => {
  const bytes = FILES['my_pkg-1.0.tar.gz']!;
  const indexWith = (md5: string) => {
    const page = `<base href="../../all/"><a href="my_pkg-1.0.tar.gz#md5=${md5}">`;
    const root = tempFolder({ 'simple/my-pkg/index.html': page, 'all/my_pkg-1.0.tar.gz': bytes });
    return { PIP_INDEX_URL: pathToFileURL(join(root, 'simple')).href };
  };
  expect(await versionFrom(indexWith(createHash('md5').update(bytes).digest('hex')))).toBe('1.0');
  await expect(versionFrom(indexWith('0'.repeat(32)))).rejects.toThrow('has the md5');
});

test('a broken archive is the fault of the source', async () => {
  const env = {
    PIP_NO_INDEX: '1',
    PIP_FIND_LINKS: tempFolder({ 'my_pkg-1.0.tar.gz': tarball('1.0').subarray(0, 60) }),
  };
  await expect(versionFrom(env)).rejects.toMatchObject(failure('source', /my-src: The archive is damaged/));
});

test('an index that fails is tried again, then passed over, and is named if no other has the sdist', async () => {
  const [good, down] = [await serve(index('json')), await serve((_, response) => response.writeHead(503).end())];
  const env = { PIP_INDEX_URL: `${down.url.replace('//', '//me:s3cr3t@')}/simple`, PIP_RETRIES: '1' };
  expect(await versionFrom({ ...env, PIP_EXTRA_INDEX_URL: `${good.url}/simple` })).toBe('1.0');
  expect(down.requests).toHaveLength(2);
  await expect(versionFrom(env)).rejects.toMatchObject(
    failure('infrastructure', /Could not read http:..127.*answered 503/),
  );
});

test('a silent index times out', async () => {
  const silent = await serve(() => {});
  await expect(versionFrom({ PIP_INDEX_URL: silent.url, PIP_DEFAULT_TIMEOUT: '0.1' })).rejects.toThrow(
    'no answer in 0.1 seconds',
  );
});

test("an index's credentials, from its URL or from .netrc, go to it alone", async () => {
  const storage = await serve(index('json'));
  const server = await serve((request, response) => {
    if (request.headers.authorization !== basic('me:p@ss/word')) response.writeHead(401).end();
    else if (request.url!.startsWith('/files')) response.writeHead(302, { location: storage.url + request.url }).end();
    else index('json')(request, response);
  });
  const as = (login: string) => server.url.replace('//', `//${login}@`);
  const env = {
    PIP_INDEX_URL: `${as('other:other-password')}/team`,
    PIP_EXTRA_INDEX_URL: `${as('me:p%40ss%2Fword')}/simple`,
  };
  expect(await versionFrom({ PIP_INDEX_URL: env.PIP_EXTRA_INDEX_URL })).toBe('1.0');
  expect(await versionFrom(env)).toBe('1.0');
  expect(storage.requests.map(({ authorization }) => authorization)).toEqual([undefined, undefined]);

  const netrc =
    '# mine\r\nmachine example.com login a password b\r\nmachine 127.0.0.1\r\n  password "p@ss/word" login me\r\ndefault login x password y';
  expect(await versionFrom({ PIP_INDEX_URL: `${server.url}/simple`, HOME: tempFolder({ '.netrc': netrc }) })).toBe(
    '1.0',
  );
});

describe('over TLS', () => {
  const certificate = makeCertificate();

  test("the index needs pip's cert, or to be a trusted host", async () => {
    const server = await serve(index('json'), certificate);
    const env = { PIP_INDEX_URL: `${server.url}/simple` };
    await expect(versionFrom(env)).rejects.toThrow(/self.signed certificate/);
    expect(await versionFrom({ ...env, PIP_CERT: certificate.file })).toBe('1.0');
    expect(await versionFrom({ ...env, PIP_TRUSTED_HOST: '127.0.0.1' })).toBe('1.0');
  });

  test("pip's client certificate is shown", async () => {
    const server = await serve(index('json'), { ...certificate, ca: certificate.cert, requestCert: true });
    const both = join(tempFolder({ pem: Buffer.concat([certificate.key, readFileSync(certificate.file)]) }), 'pem');
    const env = { PIP_INDEX_URL: `${server.url}/simple`, PIP_CERT: certificate.file };
    await expect(versionFrom(env)).rejects.toThrow('Could not read');
    expect(await versionFrom({ ...env, PIP_CLIENT_CERT: both })).toBe('1.0');
  });

  test('a proxy makes a tunnel, unless no_proxy names the host', async () => {
    const server = await serve(index('json'), certificate);
    const proxy = await serve(() => {});
    const logins: unknown[] = [];
    proxy.server.on('connect', (request, client) => {
      logins.push(request.headers['proxy-authorization']);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(client, connect(Number(new URL(server.url).port), '127.0.0.1'), client, () => {});
    });
    const env = {
      PIP_INDEX_URL: `${server.url}/simple`,
      PIP_CERT: certificate.file,
      HTTPS_PROXY: `me:proxy-password@${proxy.host}`,
    };
    expect(await versionFrom(env)).toBe('1.0');
    expect(await versionFrom({ ...env, no_proxy: '.example.com, 127.0.0.1' })).toBe('1.0');
    expect(logins).toEqual([basic('me:proxy-password'), basic('me:proxy-password')]);
  });
});

test("plain HTTP is handed to pip's proxy", async () => {
  const [unreachable, proxy] = [await serve((request) => request.destroy()), await serve(index('html'))];
  expect(await versionFrom({ PIP_INDEX_URL: `${unreachable.url}/simple`, PIP_PROXY: proxy.url })).toBe('1.0');
  expect(proxy.requests[0]!.url).toBe(`${unreachable.url}/simple/my-pkg/`);
});
