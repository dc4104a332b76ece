import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readBlob } from '../../../lib/store';
import type { WheelInfo } from '../../../lib/wheels';
import { tempFolder } from '../../support/paths';
import { type JobOptions, runJob, work } from '../jobs';

export const DEV_STAMP = { mode: 'dev', time: 1_700_000_000 } as const;
export const STAMPED = 'dev20231114221320';

/** A wheel job whose build gives these wheels. */
export const building = (wheels: string[], job: JobOptions = {}) =>
  runJob({ command: `cp ${wheels.join(' ')} "$OUTPUT_DIR"`, ...job, task: { kind: 'wheel', ...job.task } });

export const filenames = ({ outputs }: { outputs: { wheels: WheelInfo[] } }) =>
  outputs.wheels.map(({ filename }) => filename);

export const metadataOf = async (wheel: WheelInfo) => String(await readBlob(work, wheel.metadata));

/** The stored wheel, as a file. */
export async function download(wheel: WheelInfo, folder = tempFolder()) {
  writeFileSync(join(folder, wheel.filename), await readBlob(work, wheel));
  return join(folder, wheel.filename);
}
