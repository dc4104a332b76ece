import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { mapConcurrently } from '../../base/concurrency';
import { sha256 } from '../../base/hash';
import type { Store } from '../../store/store';
import { acceptWheels } from '../../wheels';
import { channelKeys } from '../layout';
import type { Release } from '../records/release';
import { publishAll } from './publish';
import type { PublishOptions } from './transfers';

export interface PublishFilesOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly index?: string;
  /** The codes of the audit's findings that are to be accepted. */
  readonly allow?: readonly string[];
  readonly now?: Date;
}

/** Audits wheel files and publishes them as one untested release. Throws if it is refused. */
export async function publishFiles(
  store: Store,
  paths: readonly string[],
  { index, allow, now = new Date(), onProgress }: PublishFilesOptions,
): Promise<Release> {
  const accepted = await acceptWheels(paths, { index, allow });
  const sidecars = await mkdtemp(join(tmpdir(), 'gpu-wheels-'));
  try {
    const pathOf = new Map<string, string>();
    const wheels = await mapConcurrently(accepted.entries(), 4, async ([nth, { info, metadata }]) => {
      const sidecar = join(sidecars, String(nth));
      await writeFile(sidecar, metadata);
      pathOf.set(info.sha256, paths[nth] as string).set(info.metadata.sha256, sidecar);
      return { ...info, index, testedBy: [] };
    });
    // The release's id is a hash of its wheels, so that running the command again after a crash finishes the same
    // release.
    const content = [...new Set(wheels.map(channelKeys.wheel))].sort().join('\n');
    return await publishAll(store, onProgress, {
      id: `manual-${sha256(content).slice(0, 16)}`,
      createdAt: now.toISOString(),
      date: now.toISOString().slice(0, 10),
      datedFolder: false,
      wheels,
      locate: (file) => ({ ...file, path: pathOf.get(file.sha256) as string }),
    });
  } finally {
    await rm(sidecars, { recursive: true, force: true });
  }
}
