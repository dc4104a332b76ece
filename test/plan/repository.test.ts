// Runs that read their description from a real repository, with the real `prepare` and made-up jobs.

import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { type FromRepositoryOptions, PipelineDefinition } from '../../lib/constructs/pipeline-definition';
import { next } from '../../lib/engine/next';
import { completePlan, plan } from '../../lib/plan/plan';
import { readPlan } from '../../lib/plan/runs';
import type { RunInput } from '../../lib/records/input';
import type { SealedAddress } from '../../lib/records/layout';
import type { PrepareTask, Task } from '../../lib/records/task';
import { Port } from '../../lib/runner/port';
import { runTask } from '../../lib/runner/task';
import { Bisection } from '../../lib/triage/bisect/bisection';
import { repeatedInput } from '../../lib/triage/repeat';
import { makeRepository } from '../support/git';
import { tempFolder } from '../support/paths';
import { Simulation, statuses } from '../support/simulation';
import { contentsOf, PATH, taskContext, unpacked } from '../support/task-context';

const description = ({ unit = '', core = '', source = 'path: ., paths: [src]' } = {}) => `
sources: { code: { ${source} } }
channels: { nightly: { stamp: dev } }
wheels: { core: { source: code, ${core} } }
tests:
  unit: { command: pytest, ${unit} }
`;

class Stack extends Simulation {
  readonly repository = makeRepository({ 'pipeline.yaml': description(), 'src/core.py': '' });
  override renderReport = () => '';
  private count = 0;

  constructor(public options: Partial<FromRepositoryOptions> = {}) {
    super(tempFolder(), description());
  }

  override async start(input: RunInput = {}) {
    const options = { computes: ['cpu-medium', 'gpu-small'], name: 'demo', ...this.options };
    const limits = { ...PipelineDefinition.fromRepository(this.repository.url, options)._limits!, timeoutSeconds: 1e5 };
    const runId = `run-${++this.count}`;
    this.tasks = [];
    await plan(this.context, { runId, input, deployment: this.deployment({ host: 'aws', limits, pathSources: {} }) });
    return runId;
  }

  /** As the state machine does it. */
  override async drive(runId: string) {
    await this.runLane(runId, 0);
    await completePlan(this.context, runId);
    await this.runLane(runId, 1);
    return (await this.conclude(runId))!;
  }

  async runLane(runId: string, lane: number) {
    for (let turn = 0; turn < 20; turn++) {
      const answer = await next(this.context, { runId, lane, turn }, { wake() {} });
      if (answer.action !== 'start') return;
      await this.perform(answer.address, answer.task);
    }
  }

  override async perform(address: SealedAddress, task: Task) {
    if (task.kind !== 'prepare') return super.perform(address, task);
    this.tasks.push(task);
    await runTask(this.context.work, address, { env: { PATH, HOME: this.folder, GIT_CONFIG_NOSYSTEM: '1' } });
    return {};
  }

  /** Commits on a new branch, and goes back to main. */
  aside(branch: string, files: Record<string, string> = { 'src/core.py': branch }) {
    this.repository.git('checkout', '--quiet', '-b', branch);
    const commit = this.repository.commit(files);
    this.repository.git('checkout', '--quiet', 'main');
    return commit;
  }

  async filesOf(id: string) {
    const context = { ...taskContext(), port: new Port(this.context.work) };
    return contentsOf(await unpacked(context, this.task(id).sources.code!.archive));
  }
}

test('each run, rerun, replay and test of a release has the description of its own commit', async () => {
  const stack = new Stack();
  const first = await stack.run();
  expect(first).toMatchObject({ status: 'passed', pipeline: 'demo', published: [{ project: 'core' }] });
  expect(first.jobs[0]).toMatchObject({ status: 'passed', flaky: false, reason: undefined });
  expect(await stack.filesOf('core')).toEqual({ 'src/core.py': '' });

  const commit = stack.repository.commit({ 'pipeline.yaml': description({ unit: 'matrix: { n: [1, 2] }' }) });
  const second = await stack.run();
  expect(statuses(second)).toEqual({ core: 'cached', 'unit[n=1]': 'passed', 'unit[n=2]': 'passed' });
  expect(second.sources).toMatchObject({ repository: { commit }, code: { commit } });

  const again = repeatedInput(await readPlan(stack.context.work, first.id), first);
  for (const input of [again, { replay: { run: first.id } }]) {
    const run = await stack.run(input);
    expect([run.status, Object.keys(statuses(run))]).toEqual(['passed', ['core', 'unit']]);
  }
  // The made-up wheels cannot be fetched, but the jobs show which description the run had.
  expect(Object.keys(statuses(await stack.run({ from: `nightly@${first.releaseId}` })))).toEqual(['core', 'unit']);
});

test('a push while the run is being planned changes neither its files nor its right to publish', async () => {
  const stack = new Stack();
  const runId = await stack.start({ refs: { code: stack.repository.git('rev-parse', 'HEAD') } });
  await expect(completePlan(stack.context, runId)).rejects.toThrow(/has not read/);
  await stack.runLane(runId, 0);
  stack.repository.commit({ 'src/core.py': 'newer' });
  const whole = await completePlan(stack.context, runId);
  expect(await completePlan(stack.context, runId)).toEqual(whole);
  await stack.runLane(runId, 1);
  expect(await stack.conclude(runId)).toMatchObject({ published: [{}], sources: { code: { standing: 'own' } } });
  expect(await stack.filesOf('core')).toEqual({ 'src/core.py': '' });
});

test('a run that is concluded before its description was compiled does not pass', async () => {
  const stack = new Stack();
  const runId = await stack.start();
  await stack.runLane(runId, 0);
  expect(await stack.conclude(runId)).toMatchObject({ status: 'failed', reason: expect.stringContaining('before') });
});

describe('a file that cannot be run fails before any job', () => {
  const stack = new Stack();
  const { repository } = stack;
  const write = (text: string | Buffer) => () => repository.commit({ 'pipeline.yaml': text });
  const replace = (make: (path: string) => void) => () => {
    repository.git('rm', '--quiet', '-r', '--ignore-unmatch', 'pipeline.yaml');
    make(join(repository.folder, 'pipeline.yaml'));
    return repository.commit();
  };

  test.each([
    ['past a limit', write(description({ unit: 'secrets: { A: b }' })), /\npipeline.yaml:6: error: .*limit "secrets"/],
    ['invalid', write(description({ unit: 'comand: x' })), /\npipeline.yaml:6: error: .*Did you mean "command"/],
    ['too large', write(`# ${'x'.repeat(3e6)}`), /larger than 1 MB/],
    ['not UTF-8', write(Buffer.from('\uFEFFname: a', 'utf16le')), /, pipeline.yaml cannot be read: it is not UTF-8/],
    ['missing', replace(() => {}), /there is no pipeline.yaml/],
    ['a link', replace((path) => symlinkSync(join(tempFolder({ a: description() }), 'a'), path)), /is a link/],
  ])('if it is %s', async (_, commit, reason) => {
    const hash = commit();
    const run = await stack.run();
    expect(run).toMatchObject({ status: 'failed', reason: expect.stringMatching(reason), jobs: [{ id: 'prepare' }] });
    expect([run.reason, stack.started]).toEqual([expect.stringContaining(hash.slice(0, 12)), ['prepare']]);
  });
});

test('the first prepare is given only the repository, and the second nothing that the description chose for it', async () => {
  const stack = new Stack({ sources: { rules: { url: 'https://git.example/rules.git', secret: 'ci/rules' } } });
  const env = 'env: { PIP_CONSTRAINT: /etc/passwd, HTTPS_PROXY: "http://127.0.0.1:9" }';
  const overridden = 'env: { HTTPS_PROXY: "http://127.0.0.1:8" }';
  stack.repository.commit({ 'pipeline.yaml': description({ core: env, unit: env }) + overridden });
  expect((await stack.run()).status).toBe('passed');
  const [first, second] = stack.tasks as PrepareTask[];
  expect([Object.keys(first!.sources), first!.secrets, second!.sources]).toEqual([['repository'], [], {}]);
  expect(JSON.stringify([first, second])).not.toMatch(/passwd|127\.0\.0\.1:[89]/);
  expect(stack.task('core').run.env).toMatchObject({ HTTPS_PROXY: 'http://127.0.0.1:9' });
});

test('a folder of the repository is a source, and a link to a folder outside is not', async () => {
  const stack = new Stack();
  const { repository } = stack;
  mkdirSync(join(repository.folder, 'src/inner'));
  symlinkSync(tempFolder({ 'folder/private': '' }), join(repository.folder, 'src/outside'));
  repository.commit({ 'pipeline.yaml': description({ source: 'path: src' }) });
  await stack.run();
  expect(await stack.filesOf('core')).toEqual({ 'core.py': '', outside: expect.stringMatching(/^-> /) });

  repository.commit({ 'pipeline.yaml': description({ source: 'path: src/outside/folder' }) });
  const run = await stack.run();
  expect([run.reason, statuses(run)]).toEqual([
    expect.stringMatching(/^prepare failed: .*no folder src\/outside\/folder/),
    { core: 'skipped', unit: 'skipped' },
  ]);
});

describe('who publishes', () => {
  const stack = new Stack();
  const { repository } = stack;
  const old = repository.git('rev-parse', 'HEAD');
  const merged = stack.aside('merged');
  repository.git('merge', '--quiet', '--no-ff', 'merged', '--message', 'Merge');
  stack.aside('feature');
  stack.aside('release/1');
  repository.git('tag', '--annotate', '--message', 'One', 'v1', stack.aside('tagged'));
  repository.git('update-ref', 'refs/remotes/origin/main', 'feature');

  test.each<[string, Partial<FromRepositoryOptions>, boolean]>([
    ['main', {}, true],
    [old, {}, true],
    ['v1', {}, true],
    ['feature', {}, false],
    [merged, {}, false],
    ['v1', { publishTags: ['release-*'] }, false],
    ['release/1', { publishBranches: ['release/*'] }, true],
    ['main', { publishBranches: [] }, false],
    ['feature', { branch: 'feature' }, true],
    ['feature', { branch: 'main' }, false],
  ])('%s with %j: %s', async (ref, options, publishes) => {
    stack.options = options;
    const runId = await stack.start({ refs: { code: ref }, publish: true });
    await stack.runLane(runId, 0);
    const { graph } = await completePlan(stack.context, runId);
    expect([graph.jobs.length, graph.unpublished]).toEqual([
      2,
      publishes ? undefined : expect.stringContaining('"publishBranches"'),
    ]);
  });

  test("main's description cannot be joined with a branch's code", async () => {
    await expect(stack.start({ refs: { repository: 'main', code: 'feature' } })).rejects.toThrow(/one commit/);
  });
});

test("a branch is tested and leaves nothing for main's builds, even if its jobs use no source", async () => {
  const stack = new Stack();
  stack.repository.commit({ 'pipeline.yaml': description({ core: 'cacheDirs: [build]' }) });
  const sourceless = 'wheels: { core: { command: x, cacheDirs: [build] } }\ntests: { unit: { command: x } }';
  stack.aside('feature', { 'pipeline.yaml': sourceless });
  stack.behaviours.core = { seen: { cacheDirs: { sha256: sha256('planted'), size: 1 } } };
  const run = await stack.run({ refs: { repository: 'feature' } });
  expect(run).toMatchObject({ status: 'passed', published: [], reason: expect.stringContaining('publishTags') });
  await stack.run();
  expect(stack.task('core').cacheDirs).toBeUndefined();
});

test("a tag that may not publish leaves nothing for main's builds either", async () => {
  const stack = new Stack({ publishTags: ['v*'] });
  stack.repository.commit({ 'pipeline.yaml': description({ core: 'cacheDirs: [build]' }) });
  stack.aside('feature', { notes: '' });
  stack.repository.git('tag', 'scratch', 'feature');
  await stack.run({ refs: { repository: 'scratch' } });
  expect(stack.task('core').rights).toMatchObject({ publish: false, keepCacheDirs: false });
});

test('main reuses no wheel that a branch built from the outputs of another job', async () => {
  const stack = new Stack();
  const fixtures = 'fixtures: { library: { command: x } }\n';
  stack.repository.commit({ 'pipeline.yaml': `${description({ core: 'needs: [library]' })}${fixtures}` });
  stack.aside('feature', { 'pipeline.yaml': `${description({ core: 'needs: [library]' })}${fixtures}` });
  await stack.run({ refs: { code: 'feature' } });
  expect(statuses(await stack.run())).toMatchObject({ library: 'cached', core: 'passed' });
});

test("main reuses no wheel that a branch built beside a cell of the branch's own", async () => {
  const stack = new Stack();
  stack.repository.commit({ 'pipeline.yaml': description({ core: 'matrix: { n: [1] }' }) });
  stack.aside('feature', { 'pipeline.yaml': description({ core: 'matrix: { n: [0, 1] }' }) });
  stack.aside('honest', { notes: '' });
  await stack.run({ refs: { code: 'feature' } });
  expect(statuses(await stack.run({ refs: { code: 'honest' } }))['core[n=1]']).toBe('passed');
  expect(statuses(await stack.run())['core[n=1]']).toBe('cached');
});

test('a wheel of another project is refused before any test, whichever of its names gives it away', async () => {
  const stack = new Stack({ projects: ['mine'] });
  stack.repository.commit({ 'pipeline.yaml': description({ core: 'project: mine' }) });
  await stack.run({ publish: false });
  const [wheel] = (await stack.run()).jobs[1]!.result!.outputs.wheels;
  const forgeries = [{}, { project: 'mine' }, { filename: wheel!.filename.replace('core', 'mine') }];
  for (const forged of forgeries) {
    stack.behaviours.core = { claims: { wheels: [{ ...wheel!, ...forged }] } };
    const run = await stack.run({ noCache: true });
    expect([run.reason, statuses(run)]).toEqual([
      expect.stringMatching(/project "core" .*limit "projects"|of another project, "core"/),
      { core: 'failed', unit: 'skipped' },
    ]);
  }
  expect(await stack.listed()).toEqual([]);
});

test('bisect finds a commit that changed only the description, past one whose description is invalid', async () => {
  const stack = new Stack();
  stack.behaviours.unit = ({ settings }) => (settings.env.BROKEN ? { fail: 'command' } : {});
  await stack.run();
  const texts = ['tests: [', description(), description({ unit: 'env: { BROKEN: "1" }' })];
  const commits = [texts[0], texts[0], ...texts].map((text, at) =>
    stack.repository.commit({ 'pipeline.yaml': text!, notes: `${at}` }),
  );
  const bad = await stack.run();
  const bisection = await Bisection.open(stack.context, bad, bad.jobs[2]!, {});
  const details: (string | undefined)[] = [];
  const { candidates } = await bisection.run({
    run: ({ input }) => stack.run(input),
    onAnswer: (_, { detail }) => details.push(detail),
  });
  expect(candidates).toMatchObject([{ kind: 'commit', name: 'repository', to: commits.at(-1) }]);
  expect(details).toContainEqual(expect.stringContaining('cannot be run'));
});
