import { InvalidArgumentError } from 'commander';
import { GPUS } from '../../wheels/gpus';

export interface AskedGpu {
  readonly name?: string;
  readonly capability: string;
}

/** Reads `A10G`, `NVIDIA A100-SXM4-80GB`, `g5.xlarge`, `8.6` or `sm_86`. */
export function parseGpu(text: string): AskedGpu {
  const folded = text.trim().toLowerCase();
  const [, major, minor] = /^([1-9]\d?)\.(\d)$/.exec(folded) ?? /^(?:sm_?)?([3-9]|1\d)(\d)$/.exec(folded) ?? [];
  if (major) return { capability: `${major}.${minor}` };
  const words = ` ${folded.replace(/[^a-z\d]+/g, ' ')} `;
  const gpu = GPUS.find(
    ({ name, families }) => words.includes(` ${name.toLowerCase()} `) || families.includes(folded.replace(/\..*/, '')),
  );
  if (gpu) return gpu;
  throw new InvalidArgumentError(
    `Give a compute capability such as 8.6, an EC2 instance type such as g5.xlarge, or one of ${GPUS.map(({ name }) => name).join(', ')}.`,
  );
}
