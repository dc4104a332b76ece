import { buildLink, executionLink, objectLink } from '../../lib/base/aws-names';

test.each([
  ['eu-west-1', 'eu-west-1.console.aws.amazon.com'],
  ['cn-north-1', 'cn-north-1.console.amazonaws.cn'],
  ['us-gov-west-1', 'us-gov-west-1.console.amazonaws-us-gov.com'],
])('every link of %s goes to the console of its partition', (region, host) => {
  const links = [buildLink(region, 'project:1'), executionLink(region, 'arn'), objectLink(region, 'bucket', 'a/b')];
  for (const link of links.map((link) => new URL(link))) {
    expect([link.host, link.searchParams.get('region')]).toEqual([host, region]);
  }
});
