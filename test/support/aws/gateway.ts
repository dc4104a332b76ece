// A loopback proxy before moto. A caller's access key is its role's name, and IAM's part is played here.
import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { faultsOf, restOperation } from './api-models';
import { ACCOUNT, REGION } from './resolve';

export interface Call {
  role: string;
  action: string;
  resource: string;
  allowed: boolean;
  /** What the service's API model has against the request. */
  faults?: string[];
}

interface Rules {
  allows(role: string, action: string, resource: string): boolean;
  /** The answer of a service that the test plays itself, or undefined to let moto answer. It may be an error. */
  answer(action: string, input: any): object | string | undefined | Promise<object>;
}

/** The calls that AWS would have refused. */
export const refusedOf = (calls: Call[]) => calls.filter(({ allowed, faults }) => !allowed || faults?.length);

type Need = [action: string, resource: string];

export async function startGateway(moto: string, rules: Rules) {
  const calls: Call[] = [];
  const server = createServer(async (incoming, outgoing) => {
    const body = await buffer(incoming);
    const [, role = '', service = ''] = /Credential=([^/]+)\/\d+\/[^/]+\/([^/]+)/.exec(
      `${incoming.headers.authorization}`,
    )!;
    const { needs, input } =
      service === 's3' ? { needs: s3Needs(incoming), input: {} } : apiCall(service, incoming, body);
    // S3 asks for the right to list only of a reader whose key is missing.
    const isBlindRead = needs[0]?.[0] === 's3:GetObject' && !rules.allows(role, ...needs[1]!);
    const exists = () =>
      fetch(moto + incoming.url, { method: 'HEAD', headers: { authorization: incoming.headers.authorization! } });
    if (isBlindRead && (await exists()).ok) needs.pop();
    const made = needs.map(([action, resource]) => ({
      role,
      action,
      resource,
      allowed: rules.allows(role, action, resource),
      faults: service === 'lambda' ? [] : faultsOf(action, input),
    }));
    calls.push(...made);
    if (made.some(({ allowed }) => !allowed)) return outgoing.writeHead(403).end();

    const answer = await rules.answer(needs[0]![0], input);
    if (answer instanceof Error && service === 'lambda')
      return outgoing.writeHead(200, { 'x-amz-function-error': 'Unhandled' }).end(answer.message);
    if (answer instanceof Error) return outgoing.writeHead(400, { 'x-amzn-errortype': answer.name }).end('{}');
    if (answer !== undefined) return outgoing.end(typeof answer === 'string' ? answer : JSON.stringify(answer));
    const { expect: _, 'transfer-encoding': __, ...headers } = incoming.headers;
    const options = { method: incoming.method, path: incoming.url, headers: { ...headers, host: new URL(moto).host } };
    return request(moto, options, (response) =>
      response.pipe(outgoing.writeHead(response.statusCode!, response.headers)),
    )
      .on('error', (error) => outgoing.destroy(error))
      .end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    calls,
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

function s3Needs({ method, url, headers }: IncomingMessage): Need[] {
  const { pathname, searchParams } = new URL(url!, 'http://s3');
  const arnOf = (path: string) => `arn:aws:s3:::${decodeURIComponent(path).replace(/^\//, '')}`;
  if (/^\/[^/]+\/?$/.test(pathname)) {
    return [[method === 'GET' ? 's3:ListBucket' : `s3:${method}Bucket`, arnOf(pathname.replace(/\/$/, ''))]];
  }
  const object = arnOf(pathname);
  // Without the right to list, a read of a missing key is denied.
  const read = (arn: string): Need[] => [
    ['s3:GetObject', arn],
    ['s3:ListBucket', arn.split('/')[0]!],
  ];
  if (method === 'GET' || method === 'HEAD') return read(object);
  if (method === 'DELETE')
    return [[searchParams.has('uploadId') ? 's3:AbortMultipartUpload' : 's3:DeleteObject', object]];
  const source = headers['x-amz-copy-source'];
  return [
    ['s3:PutObject', object],
    ...(headers['if-match'] ? read(object) : []),
    ...(source ? read(arnOf(String(source))) : []),
  ];
}

function apiCall(service: string, incoming: IncomingMessage, body: Buffer): { needs: Need[]; input: any } {
  const [operation, input] = operationOf(service, incoming, `${body}`);
  const action = `${service}:${operation === 'Invoke' ? 'InvokeFunction' : operation}`;
  return { input, needs: resourcesOf(service, input).map((resource) => [action, resource]) };
}

function operationOf(service: string, { headers, method, url }: IncomingMessage, body: string): [string, any] {
  const target = headers['x-amz-target'];
  if (target) return [String(target).split('.').at(-1)!, JSON.parse(body)];
  if (url === '/') {
    const input = Object.fromEntries(new URLSearchParams(body));
    return [input.Action!, input];
  }
  const { name, members } = restOperation(service, method!, url!);
  return [name, { ...members, ...(name === 'Invoke' ? { Payload: JSON.parse(body) } : JSON.parse(body)) }];
}

function resourcesOf(service: string, input: any): string[] {
  const prefix = `arn:aws:${service}:${REGION}:${ACCOUNT}`;
  if (service === 'secretsmanager') {
    return [input.SecretId.startsWith('arn:') ? input.SecretId : `${prefix}:secret:${input.SecretId}-AbCdEf`];
  }
  if (service === 'codebuild') {
    const names: string[] = input.ids ?? [input.id ?? input.projectName];
    return names.map((name) => `${prefix}:project/${name.split(':')[0]}`);
  }
  if (service === 'servicequotas') return [`${prefix}:${input.ServiceCode}/${input.QuotaCode}`];
  if (input.jobId) return [`${prefix}:job/${input.jobId}`];
  if (input.FunctionName) return [`${prefix}:function:${input.FunctionName}`];
  if (input.StackName) return [`${prefix}:stack/${input.StackName}/1`];
  if (input.logGroupName) return [`${prefix}:log-group:${input.logGroupName}:*`];
  return [input.TopicArn ?? input.executionArn ?? input.stateMachineArn ?? '*'];
}
