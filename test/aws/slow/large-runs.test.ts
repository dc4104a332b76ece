// The largest run that is allowed, through the synthesised state machine and the real handlers, over a store in memory.

import { json } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { concludeStep } from '../../../lib/aws/conclude-step';
import * as environment from '../../../lib/aws/environment';
import { START_RETRIES } from '../../../lib/aws/limits';
import { HISTORY_LIMIT, nextStep } from '../../../lib/aws/next-step';
import { loadSummary } from '../../../lib/engine/summarise';
import { workKeys } from '../../../lib/records/layout';
import { Task } from '../../../lib/records/task';
import { readRecord } from '../../../lib/store/records';
import { Execution } from '../../support/aws/execution';
import { statesError } from '../../support/aws/functions';
import { newPipeline, newStack, resolved } from '../../support/aws/synth';
import { type Memory, memoryStore } from '../../support/memory-store';
import { serve } from '../../support/servers';
import { Simulation } from '../../support/simulation';

jest.mock('../../../lib/aws/environment', () => ({
  ...jest.requireActual('../../../lib/aws/environment'),
  runContext: jest.fn(),
}));

const LANES = 40;
const stack = newStack();
newPipeline(stack, {}, { maxConcurrency: LANES });
const deployed = resolved(stack);
let execution: Execution;

beforeAll(async () => {
  const { url } = await serve(async (request, response) => {
    const { taskToken, output }: any = await json(request);
    if (taskToken) execution.wake(taskToken, output);
    response.end(JSON.stringify(taskToken ? {} : { events: [{ id: execution.events }] }));
  });
  const { Variables } = deployed.find('AWS::Lambda::Function', 'Next').Properties.Environment;
  Object.assign(process.env, Variables, { AWS_ENDPOINT_URL: url });
});

/** One wheel and 999 tests. `mishap` may give the error with which a try of an attempt's build ends. */
async function run(mishap: (attempt: { ordinal: number; attempt: number }, tries: number) => Error | undefined) {
  const tests = Object.fromEntries(Array.from({ length: 999 }, (_, n) => [`test${n}`, { command: 'pytest' }]));
  const description = JSON.stringify({ sources: { core: { path: '.' } }, wheels: { core: { source: 'core' } }, tests });
  const memory: Memory = new Map();
  const simulation = new Simulation('/store', description, (location) => memoryStore(memory, location));
  const { context } = simulation;
  jest.mocked(environment.runContext).mockReturnValue(context);
  const runId = await simulation.start({}, { host: 'aws' });
  const planned = { status: 'planned', runId, lanes: [...Array(LANES).keys()] };
  // Lanes that raced here would only redo their work: that costs time, and no events.
  const inTurn = pLimit(1);
  const tries = new Map<string, number>();

  execution = new Execution(deployed.definition, {}, `arn:${runId}`, {
    async invoke(functionArn, event: any) {
      if (functionArn.includes('plan')) return planned;
      if (functionArn.includes('conclude')) return concludeStep(event, { getRemainingTimeInMillis: () => 900_000 });
      return inTurn(() => nextStep(event));
    },
    async startBuild({ LogsConfigOverride, EnvironmentVariablesOverride }) {
      const name: string = LogsConfigOverride.CloudWatchLogs.StreamName.split('/')[1];
      const [attempt = 0, ordinal = 0] = name.split('-').map(Number);
      tries.set(name, (tries.get(name) ?? 0) + 1);
      const error = mishap({ ordinal, attempt }, tries.get(name)!);
      if (error) throw error;
      const { Value: token } = EnvironmentVariablesOverride.find(({ Name }: any) => Name.endsWith('TOKEN'));
      const address = { runId, ordinal, attempt, token };
      return simulation.perform(address, (await readRecord(context.work, workKeys.task(address), Task))!);
    },
  });
  return { ...(await execution.ended), summary: (await loadSummary(context, runId))! };
}

test('1,000 jobs on 40 lanes fit the history, though every tenth loses a build', async () => {
  const lost = statesError('States.TaskFailed', '{"BuildStatus":"FAULT"}');
  const { status, summary } = await run(({ ordinal, attempt }) =>
    ordinal % 10 === 0 && attempt === 1 ? lost : undefined,
  );
  expect([status, summary.published.length, execution.count('Build')]).toEqual(['SUCCEEDED', 1, 1001 + 101]);
  expect(execution.events).toBeLessThan(HISTORY_LIMIT * 0.7);
}, 600_000);

test('a run that would overflow the history, as every start is throttled, ends in time and says why', async () => {
  const throttled = statesError('CodeBuild.AWSCodeBuildException', 'Rate exceeded');
  const { error, summary } = await run((_, tries) => (tries <= START_RETRIES ? throttled : undefined));
  expect([error, summary.published]).toEqual(['RunFailed', []]);
  expect(summary.jobs.at(-1)?.failure?.message).toContain('history is nearly full');
  expect(execution.events).toBeLessThan(HISTORY_LIMIT);
}, 600_000);
