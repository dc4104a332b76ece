// Why lib/config/read/yaml-tree.ts expands aliases and merge keys itself. Each text is read by our reader, and by `yaml`
// with `merge: true`: once with its own limit of 100 aliases, and once with that limit off. Every text is under the
// 1 MB that a description may have. The library is stopped after 10 seconds.
import { runInNewContext } from 'node:vm';
import * as yaml from 'yaml';
import { Findings, StopChecking } from '../lib/config/findings';
import { readYaml } from '../lib/config/read/yaml-tree';

const LIMIT_MS = 10_000;

const lines = (count: number, line: (at: number) => string): string =>
  Array.from({ length: count }, (_, at) => line(at)).join('\n');

const CASES = [
  {
    name: '200 jobs that merge one anchor',
    text: `base: &base { retries: 1 }\n${lines(200, (at) => `job${at}: { <<: *base }`)}`,
    wanted: 'read',
  },
  { name: '40,000 aliases of a number', text: `a: [&a 1${', *a'.repeat(40_000)}]`, wanted: 'read' },
  { name: '90 aliases that make 45 MB', text: `a: [&a ${'x'.repeat(500_000)}${', *a'.repeat(90)}]`, wanted: 'refused' },
  {
    name: '40 merges, each twice the last',
    text: lines(40, (at) => `a${at}: &a${at} ${at === 0 ? '{ x: 1 }' : `{ <<: [*a${at - 1}, *a${at - 1}] }`}`),
    wanted: 'refused',
  },
];

function attempt(read: () => unknown): { outcome: string; shown: string } {
  const started = performance.now();
  let outcome = 'read';
  try {
    runInNewContext('read()', { read }, { timeout: LIMIT_MS });
  } catch (error) {
    const isRefusal = error instanceof StopChecking || error instanceof ReferenceError;
    if (!isRefusal && Object(error).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    outcome = isRefusal ? 'refused' : 'stopped';
  }
  return { outcome, shown: `${outcome}, ${((performance.now() - started) / 1000).toFixed(2)} s` };
}

const row = (name: string, ...cells: string[]): void =>
  console.log(name.padEnd(34) + cells.map((cell) => cell.padEnd(20)).join(''));

row('', 'should be', 'ours', 'yaml', 'yaml, no limit');
for (const { name, text, wanted } of CASES) {
  const ours = attempt(() => readYaml(text, new Findings()));
  const theirs = [100, -1].map((maxAliasCount) => attempt(() => yaml.parse(text, { merge: true, maxAliasCount })));
  row(name, wanted, ...[ours, ...theirs].map(({ shown }) => shown));
  if (ours.outcome !== wanted) process.exitCode = 1;
}
