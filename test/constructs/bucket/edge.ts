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
    cdn: (hash = ''): Cdn => ({
      code: fill(properties('AWS::CloudFront::Function').FunctionCode, hash),
      config: properties('AWS::CloudFront::Distribution').DistributionConfig,
    }),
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

/** The code of the edge function, and the distribution that calls it. */
type Cdn = { code: string; config: any };

type Fields = Record<string, { value: string }>;

const fieldsOf = (headers: IncomingHttpHeaders): Fields =>
  Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : [[name, { value }]])),
  );

/** The function as CloudFront calls it. */
export function edge(code: string) {
  const handler = runInNewContext(`${code}; handler`, { require: (name: string) => ({ crypto })[name] });
  return (uri: string, headers: IncomingHttpHeaders = {}) => handler({ request: { uri, headers: fieldsOf(headers) } });
}

/** As S3 reads a path: a bare plus is a space. */
export const keyOf = (uri: string) => decodeURIComponent(uri.slice(1).replaceAll('+', ' '));

/** What a distribution does: choose a behaviour, ask the function, and fetch that exact key from each origin in turn. */
export function distribution({ code, config }: Cdn, s3: S3Client, Bucket: string) {
  const call = edge(code);
  return serve(async ({ url, headers }: IncomingMessage, response: ServerResponse) => {
    const matches = ({ PathPattern }: any) =>
      new RegExp(`^${PathPattern.replaceAll('.', '\\.').replaceAll('*', '.*')}$`).test(url!);
    const { TargetOriginId, FunctionAssociations } = config.CacheBehaviors.find(matches) ?? config.DefaultCacheBehavior;
    const request = FunctionAssociations ? call(url!, headers) : { uri: url };
    if (request.statusCode) {
      const fields = Object.entries<Fields[string]>(request.headers).flatMap(([name, { value }]) => [name, value]);
      return void response.writeHead(request.statusCode, fields).end();
    }
    const group = config.OriginGroups.Items.find(({ Id }: any) => Id === TargetOriginId);
    for (const { OriginId } of group?.Members.Items ?? [{ OriginId: TargetOriginId }]) {
      const { OriginPath = '' } = config.Origins.find(({ Id }: any) => Id === OriginId);
      try {
        const object = await s3.send(new GetObjectCommand({ Bucket, Key: keyOf(OriginPath + request.uri) }));
        const body = await object.Body!.transformToByteArray();
        return void response
          .writeHead(200, { 'content-type': object.ContentType, 'content-length': body.length })
          .end(body);
      } catch (error: any) {
        response.statusCode = error.$metadata.httpStatusCode;
        if (!group?.FailoverCriteria.StatusCodes.Items.includes(response.statusCode)) break;
      }
    }
    response.end();
  });
}
