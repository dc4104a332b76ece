import type { StackManifest } from '../../lib/aws/settings';
import { AwsHost } from '../../lib/cli/hosts/aws-host';
import { tempFolder } from '../support/paths';
import { serve } from '../support/servers';

const manifest: StackManifest = {
  stateMachineArn: 'arn:aws:states:us-east-1:123456789012:stateMachine:demo',
  planFunction: 'plan',
  workStore: tempFolder(),
  logGroup: 'builds',
  channels: {},
  computes: [],
  secrets: [],
};
const output = `<OutputKey>Manifest</OutputKey><OutputValue>${JSON.stringify(manifest)}</OutputValue>`;
const stacks = `<Stacks><member><Outputs><member>${output}</member></Outputs></member></Stacks>`;

test('a run that has just started is running, even while Step Functions denies that it exists', async () => {
  let known = false;
  const { url } = await serve(({ url, headers }, response) => {
    const target = String(headers['x-amz-target']);
    if (target.endsWith('DescribeExecution')) {
      if (known) return response.end('{"status":"ABORTED"}');
      return response.writeHead(400, { 'x-amzn-errortype': 'ExecutionDoesNotExist' }).end('{}');
    }
    if (target.endsWith('StartExecution') || url!.endsWith('/invocations')) return response.end('{}');
    return response.end(
      `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`,
    );
  });
  process.env.AWS_ENDPOINT_URL = url;
  const host = await AwsHost.open('Demo');
  const runId = await host.start({});

  expect(await host.summary('another')).toBeUndefined();
  expect(await host.summary(runId)).toMatchObject({ status: 'running' });
  known = true;
  expect(await host.summary(runId)).toMatchObject({ status: 'stopped' });
  known = false;
  expect(await host.summary(runId)).toBeUndefined();
});
