// A loopback proxy before moto. A caller's access key is its role's name, and IAM's part is played here.
import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { ACCOUNT, REGION } from './resolve';

export interface Call {
  role: string;
  action: string;
  resource: string;
  allowed: boolean;
}

interface Rules {
  allows(role: string, action: string, resource: string): boolean;
  /** The answer of a service that the test plays itself, or undefined to let moto answer. It may be an error. */
  answer(action: string, input: any): object | string | undefined;
}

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
    const made = needs.map(([action, resource]) => ({
      role,
      action,
      resource,
      allowed: rules.allows(role, action, resource),
    }));
    calls.push(...made);
    if (made.some(({ allowed }) => !allowed)) return outgoing.writeHead(403).end();

    const answer = rules.answer(needs[0]![0], input);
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

function apiCall(service: string, { headers }: IncomingMessage, body: Buffer): { needs: Need[]; input: any } {
  const target = headers['x-amz-target'];
  const input = target ? JSON.parse(body.toString()) : Object.fromEntries(new URLSearchParams(body.toString()));
  const action = `${service}:${target ? String(target).split('.').at(-1) : input.Action}`;
  return { input, needs: resourcesOf(service, input).map((resource) => [action, resource]) };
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
  return [input.TopicArn ?? input.executionArn ?? input.stateMachineArn ?? '*'];
}
