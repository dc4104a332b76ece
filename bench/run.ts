// `npm run bench [-- NAME...]` runs the benchmarks in this folder, one at a time so that none disturbs another.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

const SUFFIX = '.bench.ts';
const LOADERS = ['--import', 'tsx', '--require', join(__dirname, '..', 'scripts', 'text-modules.cjs')];
const known = readdirSync(__dirname)
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const chosen = process.argv.length > 2 ? process.argv.slice(2) : known;

for (const name of chosen) {
  if (!known.includes(name)) {
    console.error(`There is no benchmark "${name}". Choose from: ${known.join(', ')}.`);
    process.exit(2);
  }
  console.log(`\n## ${name}\n`);
  const { status } = spawnSync(process.execPath, [...LOADERS, join(__dirname, name + SUFFIX)], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exitCode = 1;
}
