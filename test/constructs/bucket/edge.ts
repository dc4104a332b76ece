import * as crypto from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { GetObjectCommand, type S3Client } from '@aws-sdk/client-s3';
import { App, Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { WheelBucket } from '../../../lib/constructs/wheel-bucket';
import type { WheelBucketProps } from '../../../lib/constructs/wheel-bucket-props';
import { tempFolder } from '../../support/paths';
import { run } from '../../support/programs';
import { serve } from '../../support/servers';

/** The resources of a bucket, in which every reference to another resource becomes `reference`. */
export function synth(props: WheelBucketProps) {
  const outdir = tempFolder();
  const stack = new Stack(new App({ outdir }), 'Test');
  new WheelBucket(stack, 'Wheels', props);
  const template = Template.fromStack(stack);
  const properties = (type: string) => Object.values(template.findResources(type))[0]!.Properties;
  const fill = (value: any, reference: string): string =>
    typeof value === 'string'
      ? value
      : (value['Fn::Join']?.[1].map((part: any) => fill(part, reference)).join('') ?? reference);
  return {
    edgeCode: (hash = '') => fill(properties('AWS::CloudFront::Function').FunctionCode, hash),
    invoke(event: object, bucket = '') {
      const { Code, Environment } = properties('AWS::Lambda::Function');
      const variables = Object.entries(Environment?.Variables ?? {}).map(([name, value]) => [
        name,
        fill(value, bucket),
      ]);
      const script = `require('./index.js').handler(${JSON.stringify(event)})`;
      const cwd = join(outdir, `asset.${Code.S3Key.replace('.zip', '')}`);
      return run(process.execPath, ['-e', script], { cwd, env: Object.fromEntries(variables) });
    },
  };
}

type Fields = Record<string, { value: string }>;

const fieldsOf = (headers: IncomingHttpHeaders): Fields =>
  Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : [[name, { value }]])),
  );

/** The function as CloudFront calls it: with a request, and later with that request and the origin's response. */
export function edge(code: string) {
  const handler = runInNewContext(`${code}; handler`, { require: (name: string) => ({ crypto })[name] });
  return (uri: string, headers: IncomingHttpHeaders = {}, originHeaders?: IncomingHttpHeaders) =>
    handler({
      request: { uri, headers: fieldsOf(headers) },
      response: originHeaders && { statusCode: 200, statusDescription: 'OK', headers: fieldsOf(originHeaders) },
    });
}

/** As S3 reads a path: a bare plus is a space. */
export const keyOf = (uri: string) => decodeURIComponent(uri.slice(1).replaceAll('+', ' '));

/** What a distribution does: ask the function, fetch that exact key, and show the function all but an error. */
export function distribution(code: string, s3: S3Client, Bucket: string) {
  const call = edge(code);
  return serve(async ({ url, headers }: IncomingMessage, response: ServerResponse) => {
    const send = (answer: { statusCode: number; headers: Fields }, body?: Uint8Array) => {
      const fields = Object.entries(answer.headers).flatMap(([name, { value }]) => [name, value]);
      response.writeHead(answer.statusCode, fields).end(body);
    };
    const request = call(url!, headers);
    if (request.statusCode) return send(request);
    try {
      const object = await s3.send(new GetObjectCommand({ Bucket, Key: keyOf(request.uri) }));
      const originHeaders = {
        'content-type': object.ContentType,
        'content-length': `${object.ContentLength}`,
        'cache-control': object.CacheControl,
        ...Object.fromEntries(Object.entries(object.Metadata!).map(([name, value]) => [`x-amz-meta-${name}`, value])),
      };
      send(call(request.uri, headers, originHeaders), await object.Body!.transformToByteArray());
    } catch (error: any) {
      response.writeHead(error.$metadata.httpStatusCode).end();
    }
  });
}
