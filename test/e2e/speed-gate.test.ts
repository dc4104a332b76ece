// A commit makes a function 30% slower. With the real pytest-benchmark, on a clock that only the function moves.
import { lentPytest } from '../runner/jobs';
import { QUICK_BUILD, QUICK_PROJECT, releaseDep } from '../support/backend';
import { COMMIT_TIME, makeRepository } from '../support/git';
import { nightly } from './nightly';

const taking = (seconds: number) => ({ 'demo.py': `def work(clock): clock.now += ${seconds}\n` });
const BENCHMARKS = `
import types, pytest, demo
clock = types.SimpleNamespace(now=0.0)

def read_clock():
    clock.now += 1e-9
    return clock.now

@pytest.mark.benchmark(timer=read_clock)
def test_work(benchmark): benchmark.pedantic(demo.work, (clock,), rounds=3)
`;

const repository = makeRepository({ ...QUICK_PROJECT, ...taking(0.01), 'test_speed.py': BENCHMARKS });
const { index, json } = nightly(`
sources: { demo: { url: "${repository.url}" } }
wheels: { demo: { source: demo, ${QUICK_BUILD} } }
channels: { nightly: { stamp: local } }
tests:
  unit:
    source: demo
    compute: cpu-small
    maxSlowdown: 10%
    env: { PYTHONPATH: "${lentPytest('pytest_benchmark', 'cpuinfo')}" }
    command: python -m pytest
`);
const codesOf = ({ unit }) => unit.warnings?.map(({ code }) => code) ?? [];

type Run = Awaited<ReturnType<typeof json>>;
let [first, slow]: Run[] = [];
let guilty: string;

beforeAll(async () => {
  await releaseDep(index, '1.0');
  first = await json('run');
  repository.commit({ notes: 'before' });
  guilty = repository.commit(taking(0.013));
  repository.commit({ notes: 'after' }, COMMIT_TIME + 60);
  slow = await json('run');
}, 600_000);

test('with no baseline the job passes and says so', () => {
  expect([first.status, codesOf(first)]).toEqual(['passed', ['no-baseline']]);
});

test('a slowdown fails the job once a second attempt confirms it', () => {
  expect(slow).toMatchObject({ status: 'failed', published: [], unit: { failure: 'slowdown' } });
  expect(slow.unit.reason).toContain('in two attempts: test_speed.py::test_work +30.0% (10.0 ms → 13.0 ms)');
});

test('bisect names the commit', async () => {
  expect(await json('bisect', slow.id)).toMatchObject({ code: 0, culprit: { kind: 'commit', to: guilty } });
});

test('an accepted slowdown is published, and is the baseline from then on', async () => {
  const accepted = await json('run', '--accept-slowdown');
  expect([accepted.status, codesOf(accepted)]).toEqual(['passed', ['slowdown-accepted']]);
  repository.commit({ 'test_speed.py': `${BENCHMARKS}# Later\n` }, COMMIT_TIME + 120);
  const next = await json('run');
  expect([next.status, codesOf(next)]).toEqual(['passed', []]);
});
