import { join } from 'node:path';
import { mapConcurrently } from '../../base/concurrency';
import type { Channel, Release } from '../../channel';
import { unpackTar } from '../../runner/archives/unpack';
import { fetchFile, streamFile } from '../../store';
import { fileName } from './file-name';
import { saveLocks } from './locks';
import type { Parts } from './parts';

export function releaseParts(channel: Channel, release: Release): Parts {
  return {
    locks: (folder) => saveLocks(channel.locateLocks(release), folder),
    async wheels(folder) {
      await mapConcurrently(release.wheels, 8, (wheel) =>
        fetchFile(channel.locate(wheel).wheel, join(folder, fileName(wheel.index ?? ''), fileName(wheel.filename))),
      );
    },
    async fixtures(folder) {
      const archive = channel.locateFixtures(release)?.archive;
      if (archive) await unpackTar(streamFile(archive), folder);
    },
  };
}
