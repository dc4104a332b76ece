// What the emulator of deploy/ cannot show: faults, errors by name, timeouts, and the calls of the state machine's role.

import { readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { CfnParameter } from 'aws-cdk-lib';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { eventsOf } from '../../lib/aws/next-step';
import { sha256 } from '../../lib/base/hash';
import { sealed, workKeys } from '../../lib/records/layout';
import { Account, type Faults } from '../support/aws/account';
import type { Build } from '../support/aws/builds';
import { statesError } from '../support/aws/functions';
import { refusedOf } from '../support/aws/gateway';
import { newPipeline, newStack } from '../support/aws/synth';
import { makeRepository } from '../support/git';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { serve, serveGit } from '../support/servers';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';
import { addUser, asUser } from './aws-user';

const GIT_TOKEN = 'git-token-5f1c9a';
const JOB_SECRET = 'job-secret-77e0b2';
const GREETING = 'a "quoted" value';
const LONG_TEXT = `\${HOME}${'x'.repeat(30_000)}`;
const WHEEL = 'core-1.0-py3-none-any.whl';

const UNIT_TEST = `
python -c "import core"
echo "$API_KEY"
[ "$(cat "$DATA_DIR/expected.txt")" = "$GREETING" ] && [ "\${#API_KEY}" = ${JOB_SECRET.length} ]
echo "<testsuite><testcase name='answers'>$OUTCOME</testcase></testsuite>" > "$JUNIT_DIR/unit.xml"
`;

const moto = useMoto();
let account: Account;
let commit: string;

const project = (request: any) => /project(prepare|cpusmall|cpumedium|gpusmall)/.exec(request.ProjectName)?.[1];
const attemptOf = ({ request }: Build) => request.LogsConfigOverride.CloudWatchLogs.StreamName.split('/')[1];
const statuses = ({ jobs }: any) => Object.fromEntries(jobs.map(({ id, status }: any) => [id, status]));
const job = ({ jobs }: any, id: string) => jobs.find((job: any) => job.id === id);

/** Runs, and gives what the run left behind. */
async function run(input?: unknown, faults?: Faults) {
  const execution = await account.execute(input, faults);
  const { builds, notices, execution: machine } = account;
  return {
    execution,
    machine,
    summary: await account.summary(execution),
    builds: [...builds].reverse(),
    notices: [...notices],
  };
}

afterEach(() => expect(refusedOf(account.gateway.calls)).toEqual([]));

describe('a pipeline with a git source, a path source and secrets', () => {
  let first: Awaited<ReturnType<typeof run>>;
  const refusals = new Map([
    ['cpumedium', ['AccountLimitExceededException']],
    ['cpusmall', ['AWSCodeBuildException', 'AWSCodeBuildException']],
  ]);

  beforeAll(async () => {
    const wheels = tempFolder();
    await makeWheel({ name: 'core', version: '1.0', folder: wheels });
    const repository = makeRepository({}, wheels);
    commit = repository.git('rev-parse', 'HEAD');
    const server = await serveGit(dirname(wheels), `x-access-token:${GIT_TOKEN}`);
    const secrets = new SecretsManagerClient();
    await secrets.send(new CreateSecretCommand({ Name: 'ci/git', SecretString: GIT_TOKEN }));
    await secrets.send(new CreateSecretCommand({ Name: 'ci/api', SecretString: JOB_SECRET }));

    const stack = newStack();
    const greeting = new CfnParameter(stack, 'Greeting').valueAsString;
    const spec = {
      parameters: { Outcome: { type: 'string', default: '' } },
      sources: {
        core: { url: `${server.url}/${basename(wheels)}`, secret: 'ci/git' },
        data: { path: tempFolder({ 'expected.txt': GREETING }) },
      },
      wheels: { core: { source: 'core', module: 'core', command: 'cp ./*.whl "$OUTPUT_DIR"' } },
      fixtures: {
        long: {
          compute: 'cpu-small',
          timeout: '90m',
          command: `printf %s '${LONG_TEXT}' | sha256sum | grep ${sha256(LONG_TEXT)} > "$OUTPUT_DIR/hash"`,
        },
      },
      tests: {
        unit: {
          compute: 'cpu-small',
          timeout: '10m',
          extraSources: ['data'],
          secrets: { API_KEY: 'ci/api' },
          env: { GREETING: greeting, OUTCOME: '${{ Parameters.Outcome }}' },
          command: UNIT_TEST,
        },
      },
    };
    addUser(stack, newPipeline(stack, spec, { notificationTopic: new Topic(stack, 'Topic') }));
    account = await Account.deploy(moto, stack, { Greeting: GREETING });

    const onStart = (request: any) => {
      const refusal = refusals.get(project(request)!)?.pop();
      if (refusal) throw statesError(`CodeBuild.${refusal}`, 'Try later');
    };
    first = await run({ triggerId: 'first' }, { onStart, twice: true, hurried: true });
  }, 300_000);
  afterAll(() => account.close());

  test('passes and publishes, though starts are refused, Conclude pauses and every step comes twice', async () => {
    const { execution, machine, summary, builds, notices } = first;
    expect(summary.reason).toBeUndefined();
    expect(statuses(summary)).toEqual({ prepare: 'passed', core: 'passed', long: 'passed', unit: 'passed' });
    expect(JSON.parse(execution.output!)).toMatchObject({ status: 'passed', published: 1 });
    expect([...refusals.values()].flat()).toEqual([]);
    expect(builds).toHaveLength(4);
    expect(machine.count('Conclude')).toBe(2);
    // Each lane parks while `prepare` runs, and another lane's turn ends every park.
    expect(machine.woken).toBeGreaterThanOrEqual(2);
    expect(machine.timedOut).toBe(0);
    expect(summary.sources.core.commit).toBe(commit);
    expect(notices).toEqual([]);

    const [tested] = job(summary, 'unit').result.outputs.installed;
    expect(sha256(await account.read('ChannelNightly', `files/${tested}/${WHEEL}`))).toBe(tested);
    expect(`${await account.read('ChannelNightly', 'simple/core/index.html')}`).toContain(`#sha256=${tested}`);

    const shared = builds.filter(({ request }) => project(request) === 'cpusmall');
    expect(shared.map(({ request }) => request.TimeoutInMinutesOverride)).toEqual([90 + 15, 10 + 15]);
    const unit = shared[1]!;
    expect(unit.request.LogsConfigOverride.CloudWatchLogs).toMatchObject({
      GroupName: account.stack.output('LogGroup'),
      StreamName: `${execution.name}/1-3`,
    });
    expect(readdirSync(`${unit.folder}/junit`)).toHaveLength(1);
  });

  test('no secret reached a log, a record or the template, and each role read only its own', async () => {
    const records = (await account.list('WorkStore')).map(({ key }) => account.read('WorkStore', key));
    const logs = [...first.builds, ...account.functions.values()].map(({ log }) => log);
    const everything = [...(await Promise.all(records)), ...logs, JSON.stringify(account.stack.resources)].join('\n');
    expect(everything).not.toMatch(new RegExp(`${GIT_TOKEN}|${JOB_SECRET}`));
    const reads = account.gateway.calls
      .filter(({ action }) => action.startsWith('secretsmanager:'))
      .map(({ role, action, resource }) => `${/prepare|job/.exec(role)} ${action} ${/ci\/\w+/.exec(resource)}`);
    expect([...new Set(reads)].sort()).toEqual([
      'job secretsmanager:GetSecretValue ci/api',
      'prepare secretsmanager:DescribeSecret ci/api',
      'prepare secretsmanager:GetSecretValue ci/git',
    ]);
  });

  test('a trigger that is delivered again succeeds and does nothing', async () => {
    const before = await account.list('WorkStore');
    const execution = await account.execute({ triggerId: 'first' });
    expect(execution).toMatchObject({ status: 'SUCCEEDED', output: '"duplicate"' });
    expect(account.execution.tasks).toEqual(['Plan']);
    expect(await account.list('WorkStore')).toEqual(before);
  });

  test('a run with `from` tests the published wheel', async () => {
    const { summary } = await run({ from: 'nightly@latest' });
    expect(summary).toMatchObject({ status: 'passed', published: [] });
    expect(job(summary, 'core').reason).toContain('Taken from nightly@');
  });

  test('bad input fails at once, and is told of', async () => {
    const execution = await account.execute({ chanel: 'stable' });
    expect(execution).toMatchObject({ status: 'FAILED', error: 'BadInput' });
    expect(account.execution.tasks).toEqual(['Plan']);
    expect(account.notices.map(({ Message }) => Message)).toEqual([expect.stringContaining('Did you mean "channel"?')]);
  });

  test('`start` refuses bad input before there is an execution', async () => {
    const refused = await asUser(account, 'start', '--param', 'Outcone=2').ended;
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('Outcome') });
    expect(account.started).toEqual([]);
  });

  test('`status` shows a run that has no plan yet as running', async () => {
    const name = 'unplanned';
    const executionArn = first.execution.executionArn.replace(first.execution.name, name);
    const unplanned = { executionArn, name, status: 'RUNNING', startDate: Date.now() / 1000 };
    account.executions.push(unplanned);
    const { stdout } = await asUser(account, 'status', name, '--json').ended;
    expect(JSON.parse(stdout)).toMatchObject({ status: 'running', jobs: [] });
  });
});

describe('a pipeline whose builds go wrong', () => {
  const on = (name: string, outcome: NonNullable<Faults['insteadOfBuild']>): Faults => ({
    insteadOfBuild: (build, really) => (project(build.request) === name ? outcome(build, really) : undefined),
  });
  const die = async (build: Build) => {
    const Phases = [{ PhaseType: 'PROVISIONING', PhaseStatus: 'FAULT', Contexts: [{ Message: 'Internal error' }] }];
    build.buildStatus = 'FAULT';
    throw statesError('States.TaskFailed', JSON.stringify({ Build: { BuildStatus: 'FAULT', Phases } }));
  };
  const queueFull = (size: number) =>
    statesError(
      'CodeBuild.AccountLimitExceededException',
      `Cannot have more than ${size} builds in queue for the account`,
    );
  let image: string;

  beforeAll(async () => {
    const digest = `sha256:${sha256('{}')}`;
    const registry = await serve((_, response) =>
      response.writeHead(200, { 'docker-content-digest': digest }).end('{}'),
    );
    image = `${registry.host}/cuda`;
    const stack = newStack();
    const onCpu = { compute: 'cpu-small', command: 'echo 1 > "$OUTPUT_DIR/one"' };
    const fixtures = {
      models: { image: `${image}:13`, command: 'true' },
      many: { ...onCpu, matrix: { n: ['1', '2', '3'] } },
      late: { ...onCpu, env: { LATE: 'yes' } },
    };
    const props = { notificationTopic: new Topic(stack, 'Topic') };
    newPipeline(stack, { sources: undefined, wheels: undefined, tests: undefined, fixtures }, props);
    account = await Account.deploy(moto, stack);
  });
  afterAll(() => account.close());

  test('a run passes though a build and every wake-up are lost, and its history is as long as reckoned', async () => {
    const faults = on('cpusmall', (build) => (attemptOf(build) === '1-2' ? die(build) : undefined));
    const { summary, machine, builds } = await run({ only: 'many', noCache: true }, { ...faults, losesWakeUps: true });

    expect(summary.status).toBe('passed');
    expect(builds.map(attemptOf).sort()).toEqual(['1-0', '1-1', '1-2', '1-3', '2-2']);
    expect([machine.woken, machine.timedOut > 0]).toEqual([0, true]);
    const besideTurns = machine.events - eventsOf({ starts: builds.length, parks: machine.timedOut });
    // Plan, Conclude, three choices, the ends of the execution and the Map, and 11 for each of three lanes.
    expect(besideTurns).toBe(2 * 5 + 3 * 2 + 2 + 2 + 4 + 3 * 11);
  });

  test('a job whose builds all die fails after three, with the phase and the image', async () => {
    const before = await account.list('ChannelNightly');
    const { execution, summary, builds } = await run({ only: 'models' }, on('gpusmall', die));
    const { code, message } = job(summary, 'models').failure;
    expect([execution.status, code]).toEqual(['FAILED', 'infrastructure']);
    expect(builds.map(attemptOf)).toEqual(['1-0', '1-1', '2-1', '3-1']);
    expect(message).toMatch(new RegExp(`FAULT in the phase PROVISIONING \\(Internal error\\).*${image}@sha256:`));
    expect(await account.list('ChannelNightly')).toEqual(before);
  });

  test('a pass that arrives after its build was given up counts neither in that run nor in the next', async () => {
    let finishLate: () => Promise<void>;
    const faults = on('cpusmall', async (build, really) => {
      if (attemptOf(build) === '1-1') finishLate = really;
      if (attemptOf(build) === '2-1') await finishLate();
      throw statesError('States.Timeout', '');
    });
    const { execution, summary } = await run({ only: 'late' }, faults);
    const { seal } = JSON.parse(`${await account.read('WorkStore', workKeys.plan(execution.name))}`);
    const key = workKeys.result(sealed({ runId: execution.name, attempt: 1, ordinal: 1 }, seal));
    const late = JSON.parse(`${await account.read('WorkStore', key)}`);
    expect([late.failure, summary.status]).toEqual([undefined, 'failed']);
    expect(statuses((await run({ only: 'late' })).summary).late).toBe('passed');
  });

  test.each([
    [0, 1],
    [5, 3 * 11],
  ])("if others' builds fill a queue of %d, a job fails at try %d and names the quota", async (size, tries) => {
    let refused = 0;
    const onStart = (request: any) => {
      if (project(request) !== 'gpusmall') return;
      refused++;
      throw queueFull(size);
    };
    const { execution, summary } = await run({ only: 'models' }, { onStart });
    expect([execution.status, refused]).toEqual(['FAILED', tries]);
    expect(job(summary, 'models').failure.message).toMatch(/L-F1FE1B52.* in us-east-1/);
  });

  test("where one build fills the queue, the run's other jobs wait behind it and lose no attempt", async () => {
    let refused = 0;
    const onStart = () => {
      if (!account.builds.some(({ buildStatus }) => buildStatus === 'IN_PROGRESS')) return;
      refused++;
      throw queueFull(1);
    };
    // The first build lasts until the other two jobs have been turned away, and their lanes have parked again.
    const faults = on('cpusmall', async (_, really) => {
      await until(() => account.builds.length > 2 || (refused >= 2 && account.execution.parked === 2));
      await really();
    });
    const { summary, builds } = await run({ only: 'many', noCache: true }, { ...faults, onStart });
    expect([summary.status, builds.length]).toEqual(['passed', 4]);
    expect(summary.jobs.map(({ attempts }: any) => attempts.length)).toEqual([1, 1, 1, 1]);
  });
});
