import type { EvidenceFault } from '../../config/warning-codes';
import type { WheelUse } from '../../wheels/use';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import { allows, type Caution, type JobContext, type Observed } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import { forProbe, type Python } from '../job/python';
import { borrowedLibraries, missingModules, productOf, requireNothingBorrowed } from './checkout';
import { findCopies, howToTest } from './copies';
import { isAboutDriver } from './driver';
import { failedExtensions, loadErrors } from './extensions';
import type { FrameworkGuard } from './framework';
import { Loads } from './loads';
import { missingRequirements } from './requirements';
import { isOfTests } from './shadows';
import { importError, someOf } from './wheels';
import type { Testimony, Watch } from './witness';

export interface Hearing {
  readonly job: JobContext;
  readonly environment: Environment;
  readonly python: Python;
  readonly framework: FrameworkGuard;
  readonly watch: Watch;
  readonly testimony: Testimony;
  readonly startedAt: Date;
}

/** Records what a test did with each wheel, and fails the test if any other code stood in for a wheel's. */
export async function judgeWheelUse(hearing: Hearing, observed: Observed): Promise<Caution[]> {
  const { job, python, watch, testimony } = hearing;
  const loads = new Loads(watch, testimony);
  const cautions: Caution[] = [];
  const unlessAllowed = (code: EvidenceFault, check: () => Promise<void>): Promise<void> =>
    check().catch((error: unknown) => {
      if (!(error instanceof JobFailure) || !allows(job, code)) throw error;
      cautions.push({ code, message: error.message });
    });
  observed.wheelUse = [];
  for (const wheel of watch.wheels) {
    const use = await findUse(hearing, loads, wheel);
    observed.wheelUse.push({ sha256: wheel.sha256, filename: wheel.filename, ...use });
    cautions.push(
      ...(await failedExtensions(job, wheel, use, testimony)),
      ...missingModules(job, wheel, watch, testimony),
      ...loads.addedExtensions(wheel),
    );
    if (job.task.gpu && use.imported && use.extensionLoaded === false) {
      const message = `This GPU test loaded none of the compiled code of ${wheel.filename}: ${someOf(use.neverLoaded, ', ')}.`;
      cautions.push({ code: 'not-tested-on-gpu', message });
    }
  }
  await unlessAllowed('other-copy', async () => {
    loads.requireOwnBytes(job.task.settings.command ?? '');
    await requireSameCopies(hearing, loads);
  });
  await unlessAllowed('checkout-module', async () => {
    cautions.push(...(await requireNothingBorrowed(python, watch, testimony, loads)));
    cautions.push(...(await borrowedLibraries(python, watch, testimony, loads)));
  });
  for (const wheel of watch.wheels) {
    cautions.push(...(await missingRequirements(job, python, wheel, productOf(wheel, loads), hearing.startedAt)));
  }
  return cautions;
}

async function findUse({ job, python, testimony }: Hearing, loads: Loads, wheel: NeededWheel): Promise<WheelUse> {
  const errors = new Map<string, string>();
  // A package that no process kept may have raised an error that a test swallowed. Importing it again tells.
  for (const root of wheel.roots) {
    if (testimony.kept.includes(root) || !testimony.loads.some(({ name }) => name === root)) continue;
    const error = await importError(python, root);
    if (error === undefined) continue;
    job.log.line(`The command tried to import ${root}, which fails:\n${error}`);
    errors.set(root, error);
  }
  const use = loads.useOf(wheel, [...errors.keys()]);
  const isProduct = (file: string): boolean => isUnder(wheel, moduleName(file) ?? '') && !isOfTests(file.split('/'));
  const modules = [...wheel.files.keys()].filter(isProduct);
  const { extensions, importable } = await python.ask('holdings', { wheel: forProbe([wheel])[0], modules });
  const said = [...errors.values(), ...loadErrors(use, testimony).values()];
  return {
    ...use,
    importable,
    ...(extensions.length > 0 && { extensionLoaded: extensions.some((file) => use.loaded.includes(file)) }),
    ...(!job.task.gpu && said.some(isAboutDriver) && { lackedDriver: true }),
  };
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
