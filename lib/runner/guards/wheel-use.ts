import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import { allows, type Caution, type JobContext, type Observed } from '../job/job';
import type { Python } from '../job/python';
import { borrowedLibraries, missingModules, requireNothingBorrowed } from './checkout';
import { findCopies, howToTest } from './copies';
import type { FrameworkGuard } from './framework';
import { Loads } from './loads';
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
  const loads = new Loads(watch, testimony);
  observed.wheelUse = watch.wheels.map((wheel) => ({
    sha256: wheel.sha256,
    filename: wheel.filename,
    ...loads.useOf(wheel),
  }));
  if (!allows(job, 'other-copy')) {
    loads.requireOwnBytes(job.task.settings.command ?? '');
    await requireSameCopies(hearing, loads);
  }
  const cautions: Caution[] = [];
  if (!allows(job, 'checkout-module')) {
    cautions.push(...(await requireNothingBorrowed(python, watch, testimony, loads)));
    cautions.push(...(await borrowedLibraries(python, watch, testimony, loads)));
  }
  for (const wheel of watch.wheels) {
    cautions.push(...missingModules(wheel, watch, testimony), ...loads.cautions(wheel, job.task.gpu));
  }
  return cautions;
}

/** Every environment that holds a wheel's project must hold that very wheel, and the job's framework if it has one. */
async function requireSameCopies({ job, environment, python, framework, watch }: Hearing, loads: Loads): Promise<void> {
  const isOwn = (site: string): boolean => watch.sites.includes(environment.inside(site));
  for (const copy of await findCopies(job.folders, watch.wheels, isOwn)) {
    const { wheel, differences } = copy;
    const site = environment.inside(copy.site);
    if (loads.servesTool(site)) continue;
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
