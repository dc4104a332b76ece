import { readdirSync } from 'node:fs';
import { request as forward, type RequestListener } from 'node:http';
import { sha256 } from '../../../lib/base/hash';
import { findEngine } from '../../../lib/runner/images/engine';
import { pullImage } from '../../../lib/runner/images/pull';
import { deriveImage, describeWithPodman, podman, podmanEnv, startRegistry, testImage } from '../../support/podman';
import { basic, serve } from '../../support/servers';
import { contentsOf, logOf, runPrepare, taskContext } from '../../support/task-context';
import { fakeEngines } from './fake-engines';

const DIGEST = `sha256:${sha256('manifest')}`;
const failure = (text: RegExp) => ({ code: 'infrastructure', message: expect.stringMatching(text) });

/** Puts the token exchange of Docker Hub and NGC in front of a registry. */
function behindTokens(registry: RequestListener, login?: string) {
  return serve((request, response) => {
    const { authorization, host } = request.headers;
    if (request.url!.startsWith('/token?')) {
      response.writeHead(!login || authorization === basic(login) ? 200 : 401).end('{"token":"bearer-token"}');
    } else if (authorization === 'Bearer bearer-token') {
      registry(request, response);
    } else {
      response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${host}/token",service="test"` }).end();
    }
  });
}

describe('with no engine at all, as on AWS,', () => {
  const pin = async (image: string) => {
    const context = taskContext({ run: { host: 'aws' }, env: fakeEngines({}).env });
    return (await runPrepare({ images: [image] }, context)).images[image];
  };

  test('a tag is pinned by HEAD requests and an anonymous token', async () => {
    const { host, requests } = await behindTokens((request, response) => {
      expect(request.headers.accept).toContain('manifest.list.v2+json');
      response.writeHead(200, { 'docker-content-digest': DIGEST }).end();
    });
    expect(await pin(`${host}/team/app:v1`)).toBe(`${host}/team/app@${DIGEST}`);
    expect(requests.map(({ method, url }) => `${method} ${decodeURIComponent(url!)}`)).toEqual([
      'HEAD /v2/team/app/manifests/v1',
      'GET /token?service=test&scope=repository:team/app:pull',
      'HEAD /v2/team/app/manifests/v1',
    ]);
  });

  test.each<[string, (realm: string) => string[], string[]?]>([
    ['Basic, then Bearer', (realm) => ['Basic realm="a, b"', `Bearer realm="${realm}"`]],
    ['Bearer, then Basic', (realm) => [`Bearer realm="${realm}", Basic realm="registry"`]],
    ['other capitals and a bare value', (realm) => [`bearer Realm = ${realm}, Service=test`]],
    [
      'its own scopes',
      (realm) => [`Bearer realm="${realm}",scope="aws repository:a:pull,push"`],
      ['aws', 'repository:a:pull,push'],
    ],
  ])('a challenge may have %s', async (_, challenges, scopes = ['repository:app:pull']) => {
    const { host } = await serve((request, response) => {
      const { pathname, searchParams } = new URL(request.url!, `http://${host}`);
      if (pathname === '/token') response.end(JSON.stringify({ token: searchParams.getAll('scope').join('+') }));
      else if (request.headers.authorization === `Bearer ${scopes.join('+')}`) response.end('manifest');
      else response.writeHead(401, { 'www-authenticate': challenges(`http://${host}/token`) }).end();
    });
    expect(await pin(`${host}/app`)).toBe(`${host}/app@${DIGEST}`);
  });

  test('a digest may be a SHA-512, be it written or answered', async () => {
    const long = `sha512:${'a'.repeat(128)}`;
    const { host } = await serve((request, response) =>
      response.writeHead(200, { 'docker-content-digest': request.url!.endsWith('latest') ? long : DIGEST }).end(),
    );
    expect([await pin(`${host}/app`), await pin(`${host}/app@${long}`)]).toEqual(Array(2).fill(`${host}/app@${long}`));
  });

  test('a request that is throttled is sent again', async () => {
    const { host, requests } = await serve((_, response) =>
      response.writeHead(requests.length === 1 ? 429 : 200, { 'docker-content-digest': DIGEST }).end(),
    );
    expect(await pin(`${host}/app`)).toBe(`${host}/app@${DIGEST}`);
  });

  test('the manifest is hashed where the registry names no digest', async () => {
    const { host } = await serve((_, response) => response.end('manifest'));
    expect(await pin(`${host}/app`)).toBe(`${host}/app@${DIGEST}`);
  });

  test.each([
    [404, /no such image or tag/],
    [401, /if it is private, name a secret for 127.* under "registries"/],
    [429, /limits pulls/],
  ])('a %d names the image, the registry and the fix', async (status, advice) => {
    const { host } = await serve((_, response) => response.writeHead(status).end());
    const pinning = pin(`${host}/app@${DIGEST}`);
    await expect(pinning).rejects.toMatchObject(failure(advice));
    await expect(pinning).rejects.toThrow(`Could not find ${host}/app@${DIGEST} in ${host}: it answered ${status}.`);
  });

  test('an image of some laptop is refused', async () => {
    await expect(pin('localhost/mine')).rejects.toThrow('Push it to a registry');
  });
});

test('locally too, a public tag is pinned without an engine', async () => {
  const { host } = await serve((_, response) => response.writeHead(200, { 'docker-content-digest': DIGEST }).end());
  const { images } = await runPrepare({ images: [`${host}/app`] }, taskContext({ env: fakeEngines({}).env }));
  expect(Object.values(images)).toEqual([`${host}/app@${DIGEST}`]);
});

test("locally, a registry that will not tell us is left to the engine's own login", async () => {
  const { host } = await serve((_, response) => response.writeHead(401).end());
  const stored = JSON.stringify([
    { Id: 'sha256:1', RepoDigests: [`mirror.example/app@sha256:${'0'.repeat(64)}`, `${host}/app@${DIGEST}`] },
  ]);
  const docker = fakeEngines({ docker: `'image inspect'*) echo '${stored}' ;;` });
  const { images } = await runPrepare({ images: [`${host}/app:v1`] }, taskContext({ env: docker.env }));
  expect(Object.values(images)).toEqual([`${host}/app@${DIGEST}`]);
  expect(docker.calls()).toContain(`pull --quiet ${host}/app:v1`);
});

describeWithPodman('with podman and a real registry', () => {
  const LOGIN = '$oauthtoken:nvapi-s3cr3t';
  const contextWith = (env = {}) => taskContext({ env: { ...podmanEnv(), HOME: process.env.HOME, ...env } });
  const made: string[] = [];
  let registry: Awaited<ReturnType<typeof startRegistry>>;
  let open: string;
  let guarded: Awaited<ReturnType<typeof serve>>;

  beforeAll(async () => {
    registry = await startRegistry();
    open = registry.host;
    guarded = await behindTokens((request, response) => {
      const { method, headers, url } = request;
      request.pipe(
        forward(`http://${open}${url}`, { method, headers }, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
        ),
      );
    }, LOGIN);
  });

  afterAll(async () => {
    registry.stop();
    await podman('rmi', '--ignore', ...made);
  });

  async function build(version: string) {
    const name = await deriveImage('sh', `localhost/pin-${process.pid}:1`, `echo ${version} > /version`);
    made.push((await podman('image', 'inspect', '--format', '{{.Id}}', name)).trim());
    return name;
  }
  const versionOf = async (image: string) =>
    (await podman('run', '--rm', '--pull=never', image, 'cat', '/version')).trim();

  test('a run keeps the private image that it pinned, though the tag moves, and its key is left nowhere', async () => {
    const name = await build('first');
    await podman('push', '--quiet', name, `${open}/app:v1`);
    await podman('rmi', name);
    const image = `${guarded.host}/app:v1`;
    const registries = { [guarded.host]: 'ngc-key' };
    const context = contextWith({ NGC_KEY: 'nvapi-s3cr3t' });

    const prepared = await runPrepare({ images: [image], registries }, context);
    expect(guarded.requests.filter(({ url }) => url!.includes('/blobs/'))).toEqual([]);
    await podman('push', '--quiet', await build('second'), `${open}/app:v1`);
    const engine = await findEngine(context);
    await pullImage(engine, prepared.images[image]!, registries, context);

    expect(await versionOf(prepared.images[image]!)).toBe('first');
    expect(JSON.stringify([prepared, logOf(context), contentsOf(context.port.location)])).not.toMatch(
      /s3cr3t|bearer-token/,
    );
    expect(readdirSync(context.scratch)).toEqual([]);
    await expect(pullImage(engine, image, {}, context)).rejects.toMatchObject(failure(/Could not pull/));
    await expect(pullImage(engine, image, registries, contextWith({ NGC_KEY: 'wrong' }))).rejects.toThrow(
      `Could not log in to ${guarded.host}`,
    );
  });

  test('a stale copy never stands in for a tag that cannot be pulled', async () => {
    const image = `${open}/stale:v1`;
    await podman('tag', await testImage('sh'), image);
    try {
      await expect(runPrepare({ images: [image] }, contextWith())).rejects.toMatchObject(
        failure(/Could not pull .*stale:v1 from 127/),
      );
    } finally {
      await podman('untag', image, image);
    }
  });

  test('an image that only this machine has is pinned by its id', async () => {
    const name = await build('local');
    const short = name.replace('localhost/', '');
    // Should the short name be taken for Docker Hub's, the request ends at this proxy.
    const context = contextWith({ https_proxy: (await serve(() => {})).url });
    const { images } = await runPrepare({ images: [name, short] }, context);
    expect(images).toEqual({ [name]: `sha256:${made.at(-1)}`, [short]: `sha256:${made.at(-1)}` });
    await pullImage(await findEngine(context), images[name]!, {}, context);
    expect(await versionOf(images[name]!)).toBe('local');
    await expect(runPrepare({ images: ['localhost/absent'] }, context)).rejects.toMatchObject(
      failure(/no image localhost.absent/),
    );
  });
});
