// A pipeline run the way AWS will run it, from the synthesised assembly, with every call checked against its role.
import { readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { CfnParameter } from 'aws-cdk-lib';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { sha256 } from '../../lib/base/hash';
import { Account, type Faults } from '../support/aws/account';
import { statesError } from '../support/aws/functions';
import { newPipeline, newStack } from '../support/aws/synth';
import { makeRepository } from '../support/git';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { serve, serveGit } from '../support/servers';
import { makeWheel } from '../support/wheels';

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
const ordinal = (request: any) => request.EnvironmentVariablesOverride[2].Value;
const statuses = ({ jobs }: any) => Object.fromEntries(jobs.map(({ id, status }: any) => [id, status]));
const job = ({ jobs }: any, id: string) => jobs.find((job: any) => job.id === id);

/** Runs, and gives what the run left behind. */
async function run(input?: unknown, faults?: Faults) {
  account.builds.length = 0;
  account.notices.length = 0;
  const execution = await account.execute(input, faults);
  return { execution, summary: await account.summary(execution), builds: [...account.builds].reverse() };
}

afterEach(() => expect(account.gateway.calls.filter(({ allowed }) => !allowed)).toEqual([]));

describe('a pipeline with a git source, a path source and secrets', () => {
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
    newPipeline(stack, spec, { notificationTopic: new Topic(stack, 'Topic') });
    account = await Account.deploy(moto, stack, { Greeting: GREETING });
  });
  afterAll(() => account.close());

  test('passes and publishes, though starts are refused, Conclude pauses and every step comes twice', async () => {
    const refusals = new Map([
      ['cpumedium', ['AccountLimitExceededException']],
      ['cpusmall', ['AWSCodeBuildException', 'AWSCodeBuildException']],
    ]);
    const onStart = (request: any) => {
      const refusal = refusals.get(project(request)!)?.pop();
      if (refusal) throw statesError(`CodeBuild.${refusal}`, 'Try later');
    };
    const faults = { onStart, twice: true, hurried: true };
    const { execution, summary, builds } = await run({ triggerId: 'first' }, faults);

    expect(summary.reason).toBeUndefined();
    expect(statuses(summary)).toEqual({ prepare: 'passed', core: 'passed', long: 'passed', unit: 'passed' });
    expect(JSON.parse(execution.output!)).toMatchObject({ status: 'passed', published: 1 });
    expect([...refusals.values()].flat()).toEqual([]);
    expect(builds).toHaveLength(4);
    expect(account.steps.filter((step) => step === 'Conclude')).toHaveLength(2);
    expect(summary.sources.core.commit).toBe(commit);
    expect(account.notices).toEqual([]);

    const [tested] = job(summary, 'unit').result.outputs.installed;
    expect(sha256(await account.read('ChannelNightly', `files/${tested}/${WHEEL}`))).toBe(tested);
    expect(`${await account.read('ChannelNightly', 'simple/core/index.html')}`).toContain(`#sha256=${tested}`);

    const shared = builds.filter(({ request }) => project(request) === 'cpusmall');
    expect(shared.map(({ request }) => request.TimeoutInMinutesOverride)).toEqual([90 + 15, 10 + 15]);
    const unit = shared[1]!;
    expect(unit.request.LogsConfigOverride.CloudWatchLogs).toMatchObject({
      GroupName: account.stack.output('LogGroup'),
      StreamName: `${execution.name}/2-${ordinal(unit.request)}`,
    });
    expect(readdirSync(`${unit.folder}/junit`)).toHaveLength(1);
  });

  test('no secret reached a log, a record or the template, and each role read only its own', async () => {
    const records = (await account.list('WorkStore')).map(({ key }) => account.read('WorkStore', key));
    const logs = [...account.builds, ...account.functions.values()].map(({ log }) => log);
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
    expect(account.steps).toEqual(['Plan']);
    expect(await account.list('WorkStore')).toEqual(before);
  });

  test('a failing test is built once, fails the execution, publishes nothing and is told of once', async () => {
    const before = await account.list('ChannelStable');
    const parameters = { Outcome: "<failure message='wrong answer'/>" };
    const { execution, summary, builds } = await run({ parameters, channel: 'stable' });

    expect(execution).toMatchObject({ status: 'FAILED', error: 'RunFailed', cause: expect.stringContaining('unit') });
    expect(statuses(summary)).toEqual({ prepare: 'passed', core: 'cached', long: 'cached', unit: 'failed' });
    expect(job(summary, 'unit').failure.code).toBe('tests-failed');
    expect(builds.map(({ buildStatus }) => buildStatus)).toEqual(['SUCCEEDED', 'FAILED']);
    expect(await account.list('ChannelStable')).toEqual(before);

    await account.deliver(execution);
    expect(account.notices).toEqual([
      expect.objectContaining({ Subject: 'demo failed: unit', Message: expect.stringContaining('wrong answer') }),
    ]);
    expect(account.notices[0]!.Message).toContain(execution.executionArn);
    const metrics = account.functions.get(account.stack.find('AWS::Lambda::Function', 'Conclude').name)!.log;
    expect(
      metrics
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      { Runs: 1, FailedRuns: 0, CacheHits: 0 },
      { Runs: 1, FailedRuns: 1, CacheHits: 2 },
    ]);
  });

  test('a run with `from` tests the published wheel', async () => {
    const { summary } = await run({ from: 'nightly@latest' });
    expect(summary).toMatchObject({ status: 'passed', published: [] });
    expect(job(summary, 'core').reason).toContain('Taken from nightly@');
  });

  test('bad input fails at once, and is told of', async () => {
    account.notices.length = 0;
    const execution = await account.execute({ chanel: 'stable' });
    expect(execution).toMatchObject({ status: 'FAILED', error: 'BadInput' });
    expect(account.steps).toEqual(['Plan']);
    expect(account.notices.map(({ Message }) => Message)).toEqual([expect.stringContaining('Did you mean "channel"?')]);
  });
});

describe('a pipeline whose GPU builds go wrong', () => {
  const onGpu = (outcome: NonNullable<Faults['insteadOfBuild']>): Faults => ({
    insteadOfBuild: (build, stop) => (project(build.request) === 'gpusmall' ? outcome(build, stop) : undefined),
  });
  let image: string;

  beforeAll(async () => {
    const digest = `sha256:${sha256('{}')}`;
    const registry = await serve((_, response) =>
      response.writeHead(200, { 'docker-content-digest': digest }).end('{}'),
    );
    image = `${registry.host}/cuda`;
    const stack = newStack();
    const matrix = { n: ['1', '2', '3', '4'] };
    const fixtures = { models: { image: `${image}:13`, command: 'true' }, many: { matrix, command: 'true' } };
    const props = { notificationTopic: new Topic(stack, 'Topic') };
    newPipeline(stack, { sources: undefined, wheels: undefined, tests: undefined, fixtures }, props);
    account = await Account.deploy(moto, stack);
  });
  afterAll(() => account.close());

  test('a build that dies without a result is an infrastructure failure, with its phase and image', async () => {
    const Phases = [{ PhaseType: 'PROVISIONING', PhaseStatus: 'FAULT', Contexts: [{ Message: 'Internal error' }] }];
    const fault = onGpu(async (build) => {
      build.buildStatus = 'FAULT';
      throw statesError('States.TaskFailed', JSON.stringify({ Build: { BuildStatus: 'FAULT', Phases } }));
    });
    const { execution, summary } = await run({ only: 'models' }, fault);
    const { code, message } = job(summary, 'models').failure;
    expect([execution.status, code]).toEqual(['FAILED', 'infrastructure']);
    expect(message).toMatch(new RegExp(`FAULT in the phase PROVISIONING \\(Internal error\\).*${image}@sha256:`));
    expect(await account.list('ChannelNightly')).toEqual([]);
  });

  test.each([
    [0, 1],
    [5, 11],
  ])(
    'if the queue holds %d builds, each job fails at try %d and names the quota and the region',
    async (size, tries) => {
      let refused = 0;
      const onStart = (request: any) => {
        if (project(request) !== 'gpusmall') return;
        refused++;
        const cause = `Cannot have more than ${size} builds in queue for the account`;
        throw statesError('CodeBuild.AccountLimitExceededException', cause);
      };
      const { execution, summary } = await run({}, { onStart });
      expect(execution.status).toBe('FAILED');
      expect(refused).toBe(5 * tries);
      for (const { failure } of summary.jobs.slice(1)) expect(failure.message).toMatch(/L-F1FE1B52.* in us-east-1/);
    },
  );

  test('a stopped run leaves none of its builds running, and is reported as stopped', async () => {
    const stopping = onGpu((build, stop) => {
      const environment = { environmentVariables: [{ name: 'GPU_WHEELS_RUN', value: 'another' }] };
      account.builds.unshift({ ...build, id: `${build.id}-of-another-run`, environment });
      stop();
      return Promise.reject(statesError('States.TaskFailed', 'stopped'));
    });
    const { summary, builds } = await run({ only: 'models' }, stopping);
    expect(summary.status).toBe('stopped');
    expect(builds.map(({ buildStatus }) => buildStatus)).toEqual(['SUCCEEDED', 'STOPPED', 'IN_PROGRESS']);
    expect(account.notices.map(({ Subject }) => Subject)).toEqual([expect.stringContaining('stopped')]);
  });
});
