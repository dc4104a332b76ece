import { bundleScript } from '../../support/bundle';
import { mustRun } from '../../support/programs';

/** In a process of its own, where it is several times as fast as in jest's sandbox. */
const SCRIPT = `
import { tryRandomRuns } from './test/engine/random-runs';
tryRandomRuns(2000).then((met) => console.log(JSON.stringify(met)));
`;

test('in 2,000 random pipelines no attempt starts twice, no run hangs, and nothing untested is published', async () => {
  const met = JSON.parse(await mustRun(process.execPath, [await bundleScript(SCRIPT)]));
  // Otherwise the checks could hold just because nothing happened.
  const events = [
    'published',
    'cached',
    'skipped',
    'infrastructure',
    'budget',
    'a step was killed',
    'a result was late',
  ];
  expect(events.filter((event) => !(met[event] >= 10))).toEqual([]);
});
