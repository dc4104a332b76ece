import { InputError } from '../../base/errors';
import type { Store, StoredFile } from '../../store/store';
import { isPrerelease } from '../../wheels/version';
import { locateFixtures, locateLocks, locateWheel } from '../layout';
import { findRelease } from '../records/history';
import { yankedAmong } from '../records/project';
import type { Release } from '../records/release';
import { publishAll } from './publish';
import type { PublishOptions } from './transfers';

export interface PromoteOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly prereleases?: boolean;
  readonly now?: Date;
}

/** The release keeps its id, so promoting it again after a crash finishes the same work. */
export async function promote(source: Store, target: Store, wanted: string, options: PromoteOptions): Promise<Release> {
  if (source.location === target.location) {
    throw new InputError(`${source.location} is both the source and the target. Promote to another channel.`);
  }
  const release = await findRelease(source, wanted);
  const prerelease = release.wheels.find(({ version }) => isPrerelease(version));
  if (prerelease && !options.prereleases) {
    throw new InputError(
      `Release ${release.id} holds the pre-release ${prerelease.filename}. Add --pre to promote it with that version.`,
    );
  }
  const [yanked] = await yankedAmong(source, release.wheels);
  if (yanked) {
    throw new InputError(
      `Release ${release.id} holds ${yanked.filename}, which is yanked in ${source.location}. Unyank it, or promote another release.`,
    );
  }

  const files = [
    ...release.wheels.flatMap((wheel) => Object.values(locateWheel(source, wheel))),
    ...Object.values(locateFixtures(source, release) ?? {}),
    ...locateLocks(source, release).values(),
  ];
  const { id, createdAt, date, datedFolder, wheels, fixtures, provenance } = release;
  return publishAll(target, options.onProgress, {
    ...{ id, createdAt, date, datedFolder, wheels, fixtures, provenance },
    promotedAt: (options.now ?? new Date()).toISOString(),
    locate: ({ sha256 }) => files.find((file) => file.sha256 === sha256) as StoredFile,
  });
}
