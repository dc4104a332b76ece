import type { Findings } from './findings';
import { SECTIONS } from './jobs';
import type { Job, Pipeline } from './pipeline';

/** Warns of what is legal, but seldom meant. */
export function advise({ jobs }: Pipeline, findings: Findings): void {
  const wheels = new Map(jobs.filter(({ kind }) => kind === 'wheel').map((job) => [job.id, job]));
  const tests = jobs.filter(({ kind }) => kind === 'test');
  if (wheels.size === 0) return;
  if (tests.length === 0) {
    const message = 'No test installs these wheels, so nothing can be published. Add a job under "tests".';
    findings.warn(['wheels'], 'untested', message);
    return;
  }

  const warn = (job: Job, code: string, message: string): void =>
    findings.warn([SECTIONS[job.kind], job.name], code, message);
  const tested = new Set(tests.flatMap(({ needs }) => needs));
  for (const wheel of [...wheels.values()].filter(({ id }) => !tested.has(id))) {
    warn(
      wheel,
      'untested',
      `No test installs the wheels of ${wheel.id}, so they cannot be published. Add one that does.`,
    );
  }
  for (const test of tests.filter(({ needs }) => !needs.some((id) => wheels.has(id)))) {
    warn(
      test,
      'no-wheels',
      `${test.id} agrees with no cell of a wheel job on their matrix keys, so it installs no wheel.`,
    );
  }
}
