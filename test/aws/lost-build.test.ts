import type { CaughtError } from '../../lib/aws/backend';
import { explainLostBuild } from '../../lib/aws/codebuild';
import { machineOf } from '../../lib/config/machine';

const lossOf = (error: CaughtError, compute = 'gpu-small') => explainLostBuild(error, machineOf(compute), 'eu-west-1');

const BUILD = {
  BuildStatus: 'TIMED_OUT',
  Logs: { DeepLink: 'https://example.com/log' },
  Phases: [
    { PhaseType: 'SUBMITTED', PhaseStatus: 'SUCCEEDED' },
    { PhaseType: 'QUEUED', PhaseStatus: 'TIMED_OUT', Contexts: [{ StatusCode: 'BUILD_TIMED_OUT', Message: '' }] },
    { PhaseType: 'COMPLETED' },
  ],
};

test.each([BUILD, { Build: BUILD }])('reads the build in a cause, bare or wrapped', (cause) => {
  expect(lossOf({ Error: 'States.TaskFailed', Cause: JSON.stringify(cause) }, 'gpu-small').message).toBe(
    'The gpu-small build left no result. It ended as TIMED_OUT in the phase QUEUED (BUILD_TIMED_OUT). ' +
      'Its log: https://example.com/log',
  );
});

test.each(['not authorized', JSON.stringify(BUILD).slice(0, 40)])('passes on any other cause: %s', (Cause) => {
  const error = { Error: 'CodeBuild.AccessDeniedException', Cause };
  expect(lossOf(error, 'cpu-small').message).toContain(`${error.Error}: ${Cause}`);
});

test('tells a full queue, which may clear, from a quota of 0', () => {
  const refusal = (count: number) => ({
    Error: 'CodeBuild.AccountLimitExceededException',
    Cause: `Cannot have more than ${count} builds in queue for the account`,
  });
  expect([0, 5, 10].map((count) => lossOf(refusal(count)).kind)).toEqual(['no-quota', 'crowded', 'crowded']);
  expect(lossOf(refusal(5), 'gpu-large').message).toMatch(/L-D906BEE7.*eu-west-1/);
  expect(lossOf(refusal(0), 'prepare').message).toContain('L-9D07B6EF (concurrently running cpu-small');
  expect(lossOf(refusal(5), 'h100').message).toContain('the fleet "h100"');
});

const ended = (...Phases: object[]) => JSON.stringify({ BuildStatus: 'FAULT', Phases });
const phase = (PhaseType: string, DurationInSeconds?: number) => ({ PhaseType, DurationInSeconds });

test.each([
  ['was refused', 0, 'CodeBuild.AccountLimitExceededException', 'Cannot have more than 0 builds in queue'],
  ['never left the queue', 0, 'States.TaskFailed', ended(phase('QUEUED', 28_800), phase('COMPLETED'))],
  ['died', 130, 'States.TaskFailed', ended(phase('QUEUED', 600), phase('PROVISIONING', 40), phase('BUILD', 90))],
  ['has a phase with no end', undefined, 'States.TaskFailed', ended(phase('PROVISIONING', 40), phase('BUILD'))],
  ['names no phase', undefined, 'States.TaskFailed', ended()],
  ['was lost from sight', undefined, 'States.Timeout', undefined],
])('the billed seconds of a build that %s are %s', (_, seconds, name, Cause) => {
  expect(lossOf({ Error: name, Cause }).seconds).toBe(seconds);
});

test("a build that CodeBuild timed out while the runner worked points at the account's cap", () => {
  const Cause = ended({ PhaseType: 'BUILD', PhaseStatus: 'TIMED_OUT' });
  expect(lossOf({ Error: 'States.TaskFailed', Cause }, 'gpu-small').message).toContain('45 minutes');
});

test('a build that timed out in the queue found its machine crowded', () => {
  expect(lossOf({ Error: 'States.TaskFailed', Cause: JSON.stringify(BUILD) }).kind).toBe('crowded');
});
