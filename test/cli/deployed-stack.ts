import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { planStep } from '../../lib/aws/plan-step';
import { ROOT } from '../support/paths';
import { mustRun } from '../support/programs';

/** The real CDK CLI in an app's folder, which gets links in place of an `npm install`. */
export function cdkIn(cwd: string) {
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules', 'cdk-gpu-wheels'));
  symlinkSync(join(ROOT, 'node_modules', 'aws-cdk-lib'), join(cwd, 'node_modules', 'aws-cdk-lib'));
  const env = { CDK_S3_FORCE_PATH_STYLE: 'true', CDK_HOME: join(cwd, '.cdk') };
  return (...args: string[]) =>
    mustRun(join(ROOT, 'node_modules', '.bin', 'cdk'), [...args, '--no-notices'], { cwd, env });
}

/** Runs the Plan step in this process, with the variables that were deployed with its function. */
export async function invokePlan(FunctionName: string, event: any) {
  const { Environment } = await new LambdaClient().send(new GetFunctionConfigurationCommand({ FunctionName }));
  Object.assign(process.env, Environment!.Variables);
  return planStep(event);
}

/** What moto lacks: CodeBuild's quotas, and invoking a function without Docker. `env` points the CLI here. */
export function useMissingServices() {
  const services = {
    gpuQuota: undefined as number | undefined,
    cpuQuota: 0 as number | undefined,
    mayInvoke: true,
    env: {},
  };

  async function answer(url: string, target: string, body: any): Promise<[number, object, object]> {
    const refuse = (status: number, type: string): [number, object, object] => [
      status,
      { 'x-amzn-errortype': type },
      { message: type },
    ];
    const isGpu = body.QuotaCode === 'L-F1FE1B52';
    if (target.endsWith('GetAWSDefaultServiceQuota')) return [200, {}, { Quota: { Value: isGpu ? 0 : 1 } }];
    if (target.endsWith('GetServiceQuota')) {
      const Value = isGpu ? services.gpuQuota : services.cpuQuota;
      return Value === undefined ? refuse(400, 'NoSuchResourceException') : [200, {}, { Quota: { Value } }];
    }
    if (!services.mayInvoke) return refuse(403, 'AccessDeniedException');
    try {
      return [200, {}, await invokePlan(decodeURIComponent(url.split('/')[3]!), body)];
    } catch (error: any) {
      return [200, { 'x-amz-function-error': 'Unhandled' }, { errorType: error.name, errorMessage: error.message }];
    }
  }

  const server = createServer(async (request, response) => {
    const [status, headers, body] = await answer(
      request.url!,
      String(request.headers['x-amz-target']),
      await json(request),
    );
    response.writeHead(status, { ...headers }).end(JSON.stringify(body));
  });
  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    services.env = { AWS_ENDPOINT_URL_LAMBDA: url, AWS_ENDPOINT_URL_SERVICE_QUOTAS: url };
  });
  afterAll(() => server.close());
  return services;
}
