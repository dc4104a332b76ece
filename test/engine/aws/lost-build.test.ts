import { explainLostBuild, isZeroQuota } from '../../../lib/engine/aws/lost-build';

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
  expect(explainLostBuild({ Error: 'States.TaskFailed', Cause: JSON.stringify(cause) }, 'gpu-small', 'eu-west-1')).toBe(
    'The gpu-small build left no result. It ended as TIMED_OUT in the phase QUEUED (BUILD_TIMED_OUT). ' +
      'Its log: https://example.com/log',
  );
});

test.each(['not authorized', JSON.stringify(BUILD).slice(0, 40)])('passes on any other cause: %s', (Cause) => {
  const error = { Error: 'CodeBuild.AccessDeniedException', Cause };
  expect(explainLostBuild(error, 'cpu-small', 'eu-west-1')).toContain(`${error.Error}: ${Cause}`);
});

test('tells a full queue, which may clear, from a quota of 0', () => {
  const refusal = (count: number) => ({
    Error: 'CodeBuild.AccountLimitExceededException',
    Cause: `Cannot have more than ${count} builds in queue for the account`,
  });
  expect([0, 5, 10].map((count) => isZeroQuota(refusal(count)))).toEqual([true, false, false]);
  expect(explainLostBuild(refusal(5), 'gpu-large', 'eu-west-1')).toMatch(
    /L-D906BEE7.*eu-west-1, or lower maxConcurrency/,
  );
  expect(explainLostBuild(refusal(5), 'h100', 'eu-west-1')).toContain('the fleet "h100"');
});
