import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import { allows, type Caution, type JobContext, type Observed } from '../job/job';
import type { Python } from '../job/python';
import { requireNothingBorrowed } from './checkout';
import { type Copy, findCopies, howToTest } from './copies';
import type { FrameworkGuard } from './framework';
import { requireOwnBytes, sortLoads, useCautions, useOf } from './loads';
import { someOf } from './wheels';
import type { Testimony, Watch } from './witness';

export interface Hearing {
  readonly job: JobContext;
  readonly environment: Environment;
  readonly python: Python;
  readonly framework: FrameworkGuard;
  readonly watch: Watch;
  readonly testimony: Testimony;
}

/** Records what a test did with each wheel, and fails the test if any other code stood in for a wheel's. */
export async function judgeWheelUse(hearing: Hearing, observed: Observed): Promise<Caution[]> {
  const { job, python, watch, testimony } = hearing;
  const loads = sortLoads(watch, testimony);
  const uses = watch.wheels.map((wheel) => ({ wheel, use: useOf(wheel, watch, loads, testimony) }));
  observed.wheelUse = uses.map(({ wheel: { sha256, filename }, use }) => ({ sha256, filename, ...use }));
  if (!allows(job, 'other-copy')) {
    requireOwnBytes(watch, loads, testimony, job.task.settings.command ?? '');
    await requireSameCopies(hearing);
  }
  const borrowed = allows(job, 'checkout-module')
    ? []
    : await requireNothingBorrowed(python, watch, testimony, loads.own);
  return [...borrowed, ...uses.flatMap(({ wheel, use }) => useCautions(wheel, use, testimony))];
}

/** Every environment that holds a wheel's project must hold that very wheel, and the job's framework if it has one. */
async function requireSameCopies({ job, environment, python, framework, watch, testimony }: Hearing): Promise<void> {
  const isOwn = (site: string): boolean => watch.sites.includes(environment.inside(site));
  const isOfTool = ({ site }: Copy): boolean =>
    testimony.loads.some(({ path, byTool }) => byTool && path.startsWith(`${environment.inside(site)}/`));
  for (const copy of await findCopies(job.folders, watch.wheels, isOwn)) {
    if (isOfTool(copy)) continue;
    const { wheel, differences } = copy;
    const site = environment.inside(copy.site);
    if (differences.length > 0) {
      throw new JobFailure(
        'module-not-from-wheel',
        `The command installed another copy of ${wheel.project} in ${site}, and it is not ${wheel.filename}: ` +
          `${someOf(differences)}. ${howToTest(site, job.task.settings.command ?? '')}`,
      );
    }
    const found = watch.framework && (await python.ask('framework', { name: watch.framework, site }));
    if (found) framework.checkCopy(site, found);
  }
}
