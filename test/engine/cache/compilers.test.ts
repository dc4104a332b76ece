// Which cells wait for a sibling, and which packs of the compiler cache each starts from.
import { sha256 } from '../../../lib/base/hash';
import type { CompilerUse } from '../../../lib/records/caches';
import type { RunInput } from '../../../lib/records/input';
import { compilerLines } from '../../../lib/report/words';
import { DAY, simulateInMemory } from '../pipelines';
import { oneWheel } from '../repositories';

const pack = (name: string) => ({ sha256: sha256(name), size: 1 });
const use = (name: string, savedSeconds = 0, compiledSeconds = 60): CompilerUse => ({
  kernels: { compiled: compiledSeconds / 30, reused: savedSeconds / 30 },
  objects: { compiled: 0, reused: 0 },
  savedSeconds,
  compiledSeconds,
  pack: pack(name),
});
const CELLS = ['a', 'b', 'c'];
const idOf = (cell: string) => `core[python=${cell}]`;

function matrix(keys = 'image: build.example/cuda:1', saved = 60) {
  const project = simulateInMemory(`
wheels:
  core: { source: core, matrix: { python: [a, b, c] }, ${keys} }
tests:
  unit: { source: core, command: pytest }`);
  project.ofSources = { compiles: true, standing: 'own' };
  for (const cell of CELLS) {
    const seen = { compilerUse: cell === 'a' ? use(cell) : use(cell, saved, 60 - saved) };
    project.behaviours[idOf(cell)] = { seen, version: `1.${CELLS.indexOf(cell)}` };
  }
  let edits = 0;
  /** Builds an edited source, and gives the turn in which each cell started. */
  const turns = async (input: RunInput = {}) => {
    project.contents.core = `edit ${edits++}`;
    project.tasks = [];
    const { spans } = await project.timed(await project.start({ publish: false, ...input }), 3);
    return CELLS.map((cell) => (spans.find(({ id }) => id === idOf(cell))!.start - spans[0]!.end) / 30);
  };
  const orders = () => CELLS.map((cell) => project.task(idOf(cell)).compilerCache);
  return { project, turns, orders, packs: () => orders().map((order) => order?.packs) };
}

test('one cell goes first, and the others start from its pack and from their own of the last run', async () => {
  const { turns, packs, orders } = matrix();
  expect(await turns()).toEqual([0, 1, 1]);
  expect(packs()).toEqual([[], [pack('a')], [pack('a')]]);
  expect(new Set(orders().map((order) => order?.folder)).size).toBe(1);
  expect(await turns()).toEqual([0, 1, 1]);
  expect(packs()).toEqual([[pack('a')], [pack('a'), pack('b')], [pack('a'), pack('c')]]);
  await turns({ noCache: true });
  expect(packs()).toEqual([[], [pack('a')], [pack('a')]]);
});

test('cells with no image take turns on one computer, since they need one folder', async () => {
  expect(await matrix('').turns()).toEqual([0, 1, 2]);
});

test('cells that gained little start together, each in its own folder, until that has been forgotten', async () => {
  const { project, turns, orders } = matrix('', 0);
  await turns();
  expect(await turns()).toEqual([0, 0, 0]);
  expect(new Set(orders().map((order) => order?.folder)).size).toBe(3);
  project.time += 31 * DAY;
  expect(await turns()).toEqual([0, 1, 2]);
});

test('no cell waits if there is nothing to compile, if nothing was compiled, or with compilerCache: false', async () => {
  const pure = matrix();
  pure.project.ofSources = {};
  expect(await pure.turns()).toEqual([0, 0, 0]);

  const idle = matrix();
  for (const cell of CELLS) idle.project.behaviours[idOf(cell)] = { version: `1.${CELLS.indexOf(cell)}` };
  expect([await idle.turns(), await idle.turns()]).toEqual([
    [0, 1, 1],
    [0, 0, 0],
  ]);

  const [on, off] = [matrix(''), matrix('compilerCache: false')];
  await on.turns();
  expect([await off.turns(), off.orders()]).toEqual([[0, 0, 0], Array(3).fill(undefined)]);
  expect(off.project.task(idOf('a')).keys.build).toBe(on.project.task(idOf('a')).keys.build);
});

test('an attempt goes on from the pack of one whose machine was taken back, and the report counts both', async () => {
  const project = simulateInMemory('wheels: { core: { source: core } }\ntests: { unit: { command: pytest } }');
  project.behaviours.core = ({ attempt }) =>
    attempt === 1
      ? { fail: 'infrastructure', seen: { compilerUse: use('lost') } }
      : { seen: { compilerUse: use('', 90) } };
  const summary = await project.run();
  expect(project.tasks.flatMap((task) => (task.kind === 'wheel' ? [task.compilerCache?.packs] : []))).toEqual([
    [],
    [pack('lost')],
  ]);
  expect(compilerLines(summary)).toEqual(['Compiler cache: 4 kernels compiled and 3 reused, 1.5 minutes saved.']);
  expect(compilerLines(await project.run())).toEqual([]);
});

test.each([
  ['feature', ['main']],
  ['refs/pull/7/head', ['main']],
  ['v1.0', []],
])('a run at %s reads the pack of main, whose next run starts from %j', async (ref, writers) => {
  const project = oneWheel();
  const build = async (at: string) => {
    project.commit('core', { ref: at });
    project.behaviours.core = { seen: { compilerUse: use(at) } };
    await project.run({ refs: { core: at }, publish: false });
    return project.task('core').compilerCache?.packs;
  };
  await build('main');
  expect(await build(ref)).toEqual([pack('main')]);
  expect(await build('main')).toEqual(writers.map(pack));
});
