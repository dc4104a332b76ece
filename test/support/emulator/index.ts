// MiniStack, an emulator of AWS that runs templates, state machines and Lambda functions, and enforces IAM.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import type { Call } from '../aws/gateway';
import { toolEnvironment } from '../installers';
import { ROOT, tempFolder } from '../paths';
import { mustRun, start } from '../programs';
import { makeCertificate, serve } from '../servers';
import { until } from '../until';

/** MiniStack pins its own botocore. Without the package `docker` it runs functions as processes. */
const MINISTACK = ['ministack==1.5.33', 'hypercorn==0.18.0'];
export const GPU_QUOTA = 'L-F1FE1B52';

/**
 * Runs the emulator for the tests of one file, and points the programs that they start at it, as the account's root.
 * Its builds have `buildVariables`, and those that CodeBuild would set.
 */
export function useEmulator(buildVariables: NodeJS.ProcessEnv) {
  // With IAM enforced, our buckets refuse a request without TLS.
  const { file, cert } = makeCertificate();
  let server: ReturnType<typeof start>;
  const lines = () => server.output.stdout.split('\n').slice(0, -1);
  const emulator = {
    /** For the SDK's clients in the test's own process. */
    config: () => ({ forcePathStyle: true, requestHandler: { httpsAgent: { ca: cert } } }),
    /** What IAM has decided of the calls of each role. */
    calls: (): Call[] =>
      lines()
        .slice(1)
        .map((line) => JSON.parse(line)),
    /** The account's own quotas, by their codes. Any other has AWS's default: 0 for GPU builds, and else 1. */
    quotas: {} as Record<string, number>,
  };

  beforeAll(async () => {
    const python = join(await toolEnvironment(...MINISTACK), 'python');
    const folder = tempFolder();
    Object.assign(process.env, {
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
      AWS_CA_BUNDLE: file,
      NODE_EXTRA_CA_CERTS: file,
      AWS_ENDPOINT_URL_SERVICE_QUOTAS: await serveQuotas(() => emulator.quotas),
      CDK_HOME: folder,
      CDK_DISABLE_VERSION_CHECK: 'true',
      DOCKER_HOST: `unix://${folder}/no-docker.sock`,
    });
    const env = {
      AUTH: 'true',
      USE_SSL: '1',
      MINISTACK_SSL_CERT: file,
      MINISTACK_SSL_KEY: join(dirname(file), 'key.pem'),
      SFTP_ENABLED: '0',
      IOT_MTLS_ENABLED: '0',
      LOG_LEVEL: 'WARNING',
      BUILD_VARIABLES: JSON.stringify({ ...buildVariables, DOCKER_HOST: process.env.DOCKER_HOST }),
    };
    server = start(python, ['-B', join(__dirname, 'serve.py')], { env, input: null });
    await until(() => lines().length > 0 || server.child.exitCode !== null);
    if (lines().length === 0) throw new Error(`MiniStack did not start:\n${server.output.stderr}`);
    process.env.AWS_ENDPOINT_URL = lines()[0];
  });

  afterAll(async () => {
    server.child.stdin.end();
    await server.ended;
  });

  return emulator;
}

/** MiniStack has no Service Quotas. */
async function serveQuotas(quotas: () => Record<string, number>) {
  const { url } = await serve(async (request, response) => {
    const { QuotaCode } = (await json(request)) as { QuotaCode: string };
    const wantsDefault = `${request.headers['x-amz-target']}`.endsWith('GetAWSDefaultServiceQuota');
    const Value = wantsDefault ? Number(QuotaCode !== GPU_QUOTA) : quotas()[QuotaCode];
    if (Value === undefined) response.writeHead(400, { 'x-amzn-errortype': 'NoSuchResourceException' });
    response.end(JSON.stringify({ Quota: { Value } }));
  });
  return url;
}

/** The real CDK CLI in an app's folder, which gets links in place of an `npm install`. */
export function cdkIn(cwd: string) {
  mkdirSync(join(cwd, 'node_modules'), { recursive: true });
  symlinkSync(ROOT, join(cwd, 'node_modules', 'cdk-gpu-wheels'));
  symlinkSync(join(ROOT, 'node_modules', 'aws-cdk-lib'), join(cwd, 'node_modules', 'aws-cdk-lib'));
  return (...args: string[]) => mustRun(join(ROOT, 'node_modules', '.bin', 'cdk'), [...args, '--no-notices'], { cwd });
}
