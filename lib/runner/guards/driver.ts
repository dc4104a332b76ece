// What a missing or an old NVIDIA driver explains.
import { driverBranch, driverNeeded, driverText } from '../../wheels/native/driver';
import { compareDotted } from '../../wheels/native/manylinux';
import { isDriverLibrary } from '../../wheels/native/providers';
import type { WheelInfo } from '../../wheels/wheel-info';
import type { Gpu } from '../nvidia-smi';

const UNFOUND_LIBRARY = /([\w.+-]+): cannot open shared object|Error loading shared library ([\w.+-]+)/;
const GPU = '(?:(?:NVIDIA|CUDA|visible)(?:[- ](?:capable|enabled))? )*(?:GPU|CUDA(?:-capable)? device)s?';
/** How CUDA, the frameworks and a package's own check say that there is no driver or no GPU, once they have loaded. */
export const NO_DRIVER = new RegExp(
  [
    'driver version is insufficient|InsufficientDriver|no NVIDIA driver|CUDA driver (?:library )?(?:cannot be|not) found',
    'CUDA_ERROR_NO_DEVICE|NVML Shared Library Not Found|\\b0 active drivers',
    `\\bno ${GPU}(?: devices?)? (?:(?:is|are|was|were) )?(?:available|found|detected)`,
    `\\bno (?:CUDA-capable device|visible GPU)|\\b(?:requires?|needs?) (?:an?|at least one) ${GPU}`,
    `\\b(?:CUDA|${GPU}) (?:is )?(?:not available|unavailable|required)`,
  ].join('|'),
  'i',
);

/** The library that the system's loader could not find, if that is what an error says. */
export function unfoundLibrary(error: string): string | undefined {
  const [, ofGlibc, ofMusl] = UNFOUND_LIBRARY.exec(error) ?? [];
  return ofGlibc ?? ofMusl;
}

export function isAboutDriver(error: string): boolean {
  return isDriverLibrary(unfoundLibrary(error) ?? '') || NO_DRIVER.test(error);
}

/**
 * A sentence that names both versions, if the machine's driver is too old for one of the wheels. That alone fails no
 * job, since an image may bring NVIDIA's compatibility libraries.
 */
export function oldDriver(gpu: Gpu | undefined, wheels: readonly WheelInfo[]): string | undefined {
  if (!gpu) return undefined;
  for (const { filename, audit } of wheels) {
    const cuda = driverNeeded(audit, gpu.capability ?? '');
    if (cuda === undefined) continue;
    const branch = driverBranch(cuda);
    const isTooOld = gpu.cuda ? compareDotted(gpu.cuda, cuda) < 0 : Number.parseInt(gpu.driver, 10) < (branch ?? 0);
    if (!isTooOld) continue;
    return (
      `The driver is too old: ${filename} needs ${driverText(cuda)} or later, and this machine has ${gpu.driver}` +
      `${gpu.cuda ? ` (CUDA ${gpu.cuda})` : ''}. Test on a machine with a newer driver, or build with an older CUDA.`
    );
  }
  return undefined;
}
