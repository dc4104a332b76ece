// `npm run fuzz [-- --seconds N --seed N NAME...]` feeds each parser fresh inputs, and shrinks the first that breaks it.
import { parseArgs } from 'node:util';
import fc from 'fast-check';
import { FUZZ_TARGETS } from '../test/support/fuzz-targets';

const { values, positionals } = parseArgs({
  options: { seconds: { type: 'string', default: '10' }, seed: { type: 'string', default: String(Date.now() | 0) } },
  allowPositionals: true,
});
const [seconds, seed] = [Number(values.seconds), Number(values.seed)];
const known = Object.keys(FUZZ_TARGETS);
if (!(seconds > 0 && Number.isInteger(seed) && positionals.every((name) => known.includes(name)))) {
  console.error(`Usage: npm run fuzz -- [--seconds N] [--seed N] [${known.join(' | ')}]...`);
  process.exit(2);
}

for (const [name, property] of Object.entries(FUZZ_TARGETS)) {
  if (positionals.length > 0 && !positionals.includes(name)) continue;
  const run = fc.check(property, { seed, numRuns: Number.POSITIVE_INFINITY, interruptAfterTimeLimit: seconds * 1000 });
  console.log(`${name}: ${run.numRuns} inputs from seed ${seed}, ${run.failed ? 'FAILED' : 'no failure'}`);
  if (run.failed) {
    console.log(fc.defaultReportMessage(run), run.errorInstance);
    process.exitCode = 1;
  }
}
