// The ways out that a description and its stack name, as a job and the runner's own requests take them.
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { basename } from 'node:path';
import { tempFolder } from '../support/paths';
import { describeWithPodman, podmanEnv, testImage } from '../support/podman';
import { basic, makeCertificate, serve } from '../support/servers';
import { makeWheel } from '../support/wheels';
import { type JobOptions, mustPass, runJob, SAVE_VARIABLES, variablesOf } from './jobs';

const HOST = 'acme-123456789012.d.codeartifact.eu-west-1.amazonaws.com';
const TOKEN = 'eyJ2ZXIiOjEsImlzdSI6MTc5ODc2MTYwMH0';

/** A stand-in for CodeArtifact, with a private authority, behind a proxy that leads every tunnel to it. */
async function closedNetwork() {
  const certificate = makeCertificate(`DNS:${HOST}`);
  const wheel = await makeWheel({ name: 'helper', version: '1' });
  const index = await serve(({ url = '', headers }, response) => {
    if (headers.authorization !== basic(`aws:${TOKEN}`)) response.writeHead(401).end();
    else if (url.endsWith('.whl')) response.end(readFileSync(wheel));
    else response.setHeader('content-type', 'text/html').end(`<a href="/${basename(wheel)}">wheel</a>`);
  }, certificate);
  const proxy = await serve((_, response) => response.writeHead(403).end());
  proxy.server.on('connect', (_, client) => {
    const server = connect(Number(new URL(index.url).port), '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    client
      .on('error', () => {})
      .pipe(server.on('error', () => {}))
      .pipe(client);
  });
  const api = await serve((_, response) => response.end(JSON.stringify({ authorizationToken: TOKEN })));
  process.env.AWS_ENDPOINT_URL_CODEARTIFACT = api.url;
  const fixedEnv = {
    PIP_INDEX_URL: `https://${HOST}/pypi/python/simple/`,
    HTTPS_PROXY: proxy.url,
    GPU_WHEELS_CA_CERTIFICATES: String(certificate.cert),
  };
  const job = (more: JobOptions): JobOptions => ({
    install: ['helper'],
    command: 'python -c "import helper"; cat "$NETRC"',
    env: { PIP_INDEX_URL: 'http://127.0.0.1:1/simple' },
    run: { fixedEnv },
    ...more,
    hostEnv: { PIP_NO_INDEX: '0', ...more.hostEnv },
  });
  return { job, index, api };
}

test('with CodeArtifact, a proxy and an authority from the stack, uv, pip and the runner all get in', async () => {
  const { job, index, api } = await closedNetwork();
  const { text } = await mustPass(job({}));
  expect(text).toContain('helper-1 (with uv)');
  expect(text).toContain('login aws password');
  expect(text).not.toContain(TOKEN);
  expect(api.requests[0].url).toBe('/v1/authorization-token?domain=acme&domain-owner=123456789012');

  await mustPass(job({ hostEnv: { XDG_CACHE_HOME: tempFolder() } }));
  expect(index.requests).toContainEqual({
    method: 'GET',
    url: '/pypi/python/simple/uv/',
    authorization: basic(`aws:${TOKEN}`),
  });
});

describeWithPodman('in a container', () => {
  test('a job has the same ways out', async () => {
    const { job } = await closedNetwork();
    await mustPass(job({ image: await testImage('python'), hostEnv: podmanEnv('host') }));
  });
});

test('a job cannot change a variable of the stack, and a description cannot choose the runner’s programs', async () => {
  const result = await mustPass({
    command: SAVE_VARIABLES,
    env: { TEAM: 'job', https_proxy: 'http://127.0.0.1:2' },
    task: { secrets: { TEAM: 'team' } },
    run: { fixedEnv: { TEAM: 'stack', HTTPS_PROXY: 'http://127.0.0.1:1' }, env: { PATH: '/nowhere' } },
  });
  expect(await variablesOf(result)).toMatchObject({ TEAM: 'stack', https_proxy: 'http://127.0.0.1:1' });
});

test('says what is wrong with certificates that are given as a path', async () => {
  const { failure } = await runJob({ command: 'true', run: { env: { GPU_WHEELS_CA_CERTIFICATES: '/etc/ca.pem' } } });
  expect(failure).toEqual({ code: 'setup', message: expect.stringContaining('Give the text of a PEM file') });
});
