import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { statementsOf } from '../support/aws/policies';
import { ACCOUNT, REGION } from '../support/aws/resolve';
import { deploymentOf, newPipeline, newStack, resolved } from '../support/aws/synth';

const MIRROR = 'https://acme-ml-210987654321.d.codeartifact.eu-west-1.amazonaws.com/pypi/python/simple/';

function mirrorRights(stack: ReturnType<typeof newStack>, part: string) {
  const template = resolved(stack);
  return statementsOf(template, template.find('AWS::IAM::Role', part).name)
    .filter(({ Action }) => /^(codeartifact|sts):/.test(Action))
    .flatMap(({ Action, Resource }) => [Resource].flat().map((resource) => `${Action} ${resource}`))
    .sort();
}

test('the variables of the stack are deployed, and jobs and prepare may read the CodeArtifact indexes that they name', () => {
  const stack = newStack();
  const own = `https://own-${stack.account}.d.codeartifact.${stack.region}.${stack.urlSuffix}/pypi/extra/simple/`;
  newPipeline(stack, {}, { env: { PIP_INDEX_URL: MIRROR, PIP_EXTRA_INDEX_URL: `https://example.com/simple ${own}` } });
  expect(deploymentOf(stack).env).toEqual({
    PIP_INDEX_URL: MIRROR,
    PIP_EXTRA_INDEX_URL: expect.stringContaining(`own-${ACCOUNT}.d.codeartifact.${REGION}.amazonaws.com/`),
  });
  const rights = [
    'codeartifact:GetAuthorizationToken arn:aws:codeartifact:eu-west-1:210987654321:domain/acme-ml',
    `codeartifact:GetAuthorizationToken arn:aws:codeartifact:${REGION}:${ACCOUNT}:domain/own`,
    'codeartifact:ReadFromRepository arn:aws:codeartifact:eu-west-1:210987654321:repository/acme-ml/python',
    `codeartifact:ReadFromRepository arn:aws:codeartifact:${REGION}:${ACCOUNT}:repository/own/extra`,
    'sts:GetServiceBearerToken *',
  ].sort();
  expect(mirrorRights(stack, 'JobRole')).toEqual(rights);
  expect(mirrorRights(stack, 'PrepareRole')).toEqual(rights);
});

test('an index that only the description names is granted to nobody', () => {
  const stack = newStack();
  newPipeline(stack, { env: { PIP_INDEX_URL: MIRROR } });
  expect(mirrorRights(stack, 'JobRole')).toEqual([]);
});

test.each([
  [{ 'MY-INDEX': 'x' }, 'env.MY-INDEX: The name of a variable can hold only'],
  [{ OUTPUT_DIR: '/tmp' }, '$OUTPUT_DIR is set for every job'],
  [{ HTTPS_PROXY: 'http://me:hunter2@proxy:3128' }, /^(?!.*hunter2).*holds a password/],
])('refuses %j', (env, message) => {
  expect(() => newPipeline(newStack(), {}, { env })).toThrow(message);
});

test.each([
  ['no mirror', ec2.SubnetType.PRIVATE_ISOLATED, {}, {}, 1],
  ['a mirror in the prop', ec2.SubnetType.PRIVATE_ISOLATED, {}, { PIP_INDEX_URL: MIRROR }, 0],
  ['a proxy in the description', ec2.SubnetType.PRIVATE_ISOLATED, { https_proxy: 'http://proxy:3128' }, {}, 0],
  ['a way out', ec2.SubnetType.PRIVATE_WITH_EGRESS, {}, {}, 0],
])('warns of isolated subnets only if nothing leads to packages: %s', (_, subnetType, written, env, warnings) => {
  const stack = newStack();
  const vpc = new ec2.Vpc(stack, 'Vpc', { natGateways: 0, subnetConfiguration: [{ name: 'Jobs', subnetType }] });
  newPipeline(stack, { env: written }, { vpc, env });
  const found = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('isolated subnets'));
  expect(found).toHaveLength(warnings);
});
