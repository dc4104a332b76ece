import { TimeZone } from 'aws-cdk-lib';
import { ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import type { GitHubTriggerOptions, PipelineSpec } from '../../../lib';
import { parseRunInput } from '../../../lib/records/input';
import { may } from '../../support/aws/policies';
import { newPipeline, newStack, resolved } from '../../support/aws/synth';
import { mustRun } from '../../support/programs';

const connectionArn = 'arn:aws:codeconnections:us-east-1:123456789012:connection/1';
const SPEC: Partial<PipelineSpec> = {
  parameters: { Note: { type: 'string', default: '' }, Epochs: { type: 'integer', default: 2 } },
};
const Note = `it's "$(quoted)" & <commit>`;

const stack = newStack();
const pipeline = newPipeline(stack, SPEC);
pipeline.addSchedule('Nightly', {
  schedule: ScheduleExpression.cron({ hour: '2', minute: '30', timeZone: TimeZone.EUROPE_BERLIN }),
  parameters: { Note },
  channel: 'stable',
});
pipeline.addGitHubTrigger('Releases', {
  source: 'core',
  connectionArn,
  branches: ['main'],
  tags: ['v1.*'],
  parameters: { Note },
});
const deployed = resolved(stack);

test('a schedule has its time zone, and an input that names its time', () => {
  const { Target, ...schedule } = deployed.find('AWS::Scheduler::Schedule').Properties;
  expect(schedule).toMatchObject({
    ScheduleExpression: 'cron(30 2 * * ? *)',
    ScheduleExpressionTimezone: 'Europe/Berlin',
  });
  expect(may(deployed, 'SchedulerRole', 'states:StartExecution', Target.Arn)).toBe(true);
  const scheduledTime = '2026-03-22T01:30:00Z';
  const input = JSON.parse(Target.Input.replaceAll('<aws.scheduler.scheduled-time>', scheduledTime));
  expect(parseRunInput(input)).toEqual({
    parameters: { Note },
    channel: 'stable',
    scheduledTime,
    triggerId: expect.stringContaining(`Nightly/${scheduledTime}`),
  });
});

describe('a GitHub trigger', () => {
  const { Source, Triggers, Environment } = deployed.find('AWS::CodeBuild::Project', 'Releases').Properties;

  async function inputOf(event: string, commit: string) {
    const { env: settings, phases } = JSON.parse(Source.BuildSpec);
    const env = {
      ...Object.fromEntries(Environment.EnvironmentVariables.map(({ Name, Value }: any) => [Name, Value])),
      CODEBUILD_WEBHOOK_TRIGGER: event,
      CODEBUILD_RESOLVED_SOURCE_VERSION: commit,
    };
    // A function wins over any real `aws`, whatever a start-up file does to PATH.
    const script = ['exec 3>&1 >/dev/null; aws() { printf "%s\\n" "$@" >&3; }', ...phases.build.commands].join('\n');
    const args = (await mustRun(settings.shell, ['--norc', '-ec', script], { env })).split('\n');
    const arn = deployed.output('StateMachineArn');
    expect(args.slice(0, 5)).toEqual(['stepfunctions', 'start-execution', '--state-machine-arn', arn, '--input']);
    return parseRunInput(JSON.parse(args[5]!));
  }

  test('listens through the connection, to whole names only', () => {
    expect(Source).toMatchObject({ Type: 'GITHUB', Auth: { Type: 'CODECONNECTIONS', Resource: connectionArn } });
    expect(may(deployed, 'ReleasesRole', 'states:StartExecution', deployed.output('StateMachineArn'))).toBe(true);
    const fires = (ref: string) =>
      Triggers.FilterGroups.some(
        ([event, head]: any) => event.Pattern === 'PUSH' && new RegExp(head.Pattern).test(ref),
      );
    const refs = ['heads/main', 'heads/main-old', 'heads/v1.2', 'tags/v1.2', 'tags/v102', 'tags/main'];
    expect(refs.filter((ref) => fires(`refs/${ref}`))).toEqual(['heads/main', 'tags/v1.2']);
  });

  test('starts a run at the commit, and gives only a repeat of one event the same triggerId', async () => {
    const [one, two] = ['a'.repeat(40), 'b'.repeat(40)];
    const input = await inputOf('tag/v1."0', one);
    expect(input).toMatchObject({ refs: { core: one }, parameters: { Note } });
    expect(await inputOf('tag/v1."0', one)).toEqual(input);
    expect((await inputOf('tag/v1.1', one)).triggerId).not.toBe(input.triggerId);
    expect((await inputOf('tag/v1."0', two)).triggerId).not.toBe(input.triggerId);
  });
});

test('pull requests start an untrusted pipeline, which has no channel', () => {
  const stack = newStack();
  const untrusted = newPipeline(stack, {}, { untrusted: true });
  untrusted.addGitHubTrigger('Pulls', { source: 'core', connectionArn, pullRequests: true });
  const deployed = resolved(stack);
  const [[event]] = deployed.find('AWS::CodeBuild::Project', 'Pulls').Properties.Triggers.FilterGroups;
  expect(event.Pattern).toBe('PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED');
  expect(deployed.all('AWS::S3::Bucket')).toHaveLength(1);
  const schedule = ScheduleExpression.expression('rate(1 day)');
  expect(() => untrusted.addSchedule('Daily', { schedule, publish: true })).toThrow('cannot publish');
});

describe('refuses at synth', () => {
  const pipeline = newPipeline(newStack(), SPEC);
  test.each<[string, Partial<GitHubTriggerOptions>]>([
    ['untrusted: true', { pullRequests: true }],
    ['Give branches, tags or pullRequests', { branches: [] }],
    ['Did you mean "core"?', { source: 'cor' }],
    ['give the trigger a connectionArn', { connectionArn: undefined }],
    ['Take that source out of refs', { refs: { core: 'main' } }],
    ['Did you mean "stable"?', { channel: 'stabel' }],
    ['Epochs', { parameters: { Epochs: 'many' } }],
  ])('%s', (message, changes) => {
    const options = { source: 'core', connectionArn, branches: ['main'], ...changes };
    expect(() => pipeline.addGitHubTrigger(message, options)).toThrow(message);
  });
});
