// The commands of a trigger that reports a status, run by bash with the real AWS CLI, under the trigger's own policy.

import { refProblem } from '../../../lib/config/formats';
import { refusedOf, startGateway } from '../../support/aws/gateway';
import { allows } from '../../support/aws/policies';
import { newPipeline, newStack, resolved } from '../../support/aws/synth';
import { toolEnvironment } from '../../support/installers';
import { run } from '../../support/programs';

const options = { source: 'core', connectionArn: 'arn:aws:x', pullRequests: true, reportStatus: true };
const stack = newStack();
const sources = { core: { url: 'https://github.com/example/core.git', connection: 'arn:aws:x' } };
newPipeline(stack, { sources }, { untrusted: true }).addGitHubTrigger('Pulls', options);
const deployed = resolved(stack);
const { name: project, Properties } = deployed.find('AWS::CodeBuild::Project', 'Pulls');
const executionArn = `${deployed.output('StateMachineArn').replace(':stateMachine:', ':execution:')}:the-run`;

/** Runs build 5, of pull request 7, beside `others`. The run goes through `statuses`, unless it is stopped. */
async function check(statuses: string[], others: [sourceVersion: string, buildNumber: number][] = []) {
  const builds = [['pr/7', 5], ...others].map(([sourceVersion, n]) => ({
    id: `${project}:${n}`,
    sourceVersion,
    buildNumber: n,
  }));
  const inputs: any[] = [];
  let described = { status: 'RUNNING', cause: 'unit failed.' };
  const answers: Record<string, (request: any) => object | string> = {
    'states:StartExecution': ({ input }) => {
      inputs.push(JSON.parse(input));
      return { executionArn };
    },
    'states:DescribeExecution': () => {
      if (described.status === 'RUNNING') described.status = statuses.shift()!;
      return described;
    },
    'states:StopExecution': ({ cause }) => {
      described = { status: 'ABORTED', cause };
      return {};
    },
    'codebuild:ListBuildsForProject': () => ({ ids: builds.map(({ id }) => id) }),
    'codebuild:BatchGetBuilds': ({ ids }) => ({ builds: builds.filter(({ id }) => ids.includes(id)) }),
  };
  const gateway = await startGateway('', {
    allows: (role, action, resource) => allows(deployed, role, action, resource),
    answer: (action, request) => answers[action]!(request),
  });
  const { env: settings, phases } = JSON.parse(Properties.Source.BuildSpec);
  const env = {
    ...Object.fromEntries(Properties.Environment.EnvironmentVariables.map(({ Name, Value }: any) => [Name, Value])),
    PATH: `${await toolEnvironment('awscli==1.46.3')}:${process.env.PATH}`,
    AWS_ENDPOINT_URL: gateway.endpoint,
    AWS_DEFAULT_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: Properties.ServiceRole.split('/').at(-1),
    BASH_ENV: undefined,
    CODEBUILD_BUILD_ID: `${project}:${Math.random()}`,
    CODEBUILD_BUILD_NUMBER: '5',
    CODEBUILD_SOURCE_VERSION: 'pr/7',
    CODEBUILD_WEBHOOK_TRIGGER: 'pr/7',
    CODEBUILD_RESOLVED_SOURCE_VERSION: 'a'.repeat(40),
  };
  // CodeBuild runs the commands in one shell, and ends the build at the first that fails.
  const commands = phases.build.commands.map((command: string) => `${command}\n[ $? = 0 ] || exit 1`);
  const script = ['sleep() { :; }', ...commands].join('\n');
  const result = await run(settings.shell, ['--norc', '-c', script], { env }).finally(gateway.close);
  expect(refusedOf(gateway.calls)).toEqual([]);
  return { ...result, input: inputs[0] };
}

test('CodeBuild reports the build, which waits on a size that the run does not use, and that doctor checks', () => {
  expect(Properties).toMatchObject({
    Source: { ReportBuildStatus: true, BuildStatusConfig: { Context: 'demo (Pulls)' } },
    Environment: { Type: 'ARM_CONTAINER', ComputeType: 'BUILD_GENERAL1_SMALL' },
    TimeoutInMinutes: 36 * 60,
  });
  expect(JSON.parse(deployed.output('Manifest')).computes).toContain('arm-small');

  const sizeBeside = (...computes: string[]) => {
    const stack = newStack();
    const tests = Object.fromEntries(computes.map((compute) => [compute, { compute, command: 'true' }]));
    newPipeline(stack, { tests }, { untrusted: true }).addGitHubTrigger('Pulls', options);
    return resolved(stack).find('AWS::CodeBuild::Project', 'Pulls').Properties.Environment;
  };
  expect(sizeBeside('arm-small')).toMatchObject({ Type: 'ARM_CONTAINER', ComputeType: 'BUILD_GENERAL1_MEDIUM' });
  expect(() => sizeBeside('arm-small', 'arm-medium', 'arm-large', 'cpu-large')).toThrow('that no job uses');
});

test('the build ends as its own run does, whatever older pushes and other pull requests there are', async () => {
  const passed = await check(
    ['RUNNING', 'SUCCEEDED'],
    [
      ['pr/7', 4],
      ['pr/70', 6],
    ],
  );
  expect(passed).toMatchObject({ code: 0, input: { refs: { core: `refs/pull/7/head^{${'a'.repeat(40)}}` } } });
  expect(refProblem(passed.input.refs.core)).toBeUndefined();
  const failed = await check(['FAILED']);
  expect(failed).toMatchObject({ code: 1, stdout: 'Started the run the-run.\nFAILED\tunit failed.\n' });
  // With one triggerId, the second run would succeed as a duplicate.
  expect(failed.input.triggerId).not.toBe(passed.input.triggerId);
}, 300_000);

test('a newer push to the pull request stops the run', async () => {
  const { code, stdout } = await check(['RUNNING', 'SUCCEEDED'], [['pr/7', 10]]);
  expect([code, stdout]).toEqual([1, expect.stringContaining('ABORTED\tA newer push')]);
}, 300_000);
