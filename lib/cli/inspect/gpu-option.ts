import { InvalidArgumentError } from 'commander';
import { GPUS } from '../../wheels/gpus';

export interface AskedGpu {
  readonly name?: string;
  readonly capability: string;
}

/** Common GPUs that AWS does not rent out, and the generations that have only one capability. */
const OTHER_GPUS: readonly (readonly [name: RegExp, capability: string])[] = [
  [/ p100 /, '6.0'],
  [/ (rtx ?20[678]0|gtx ?16[56]0) /, '7.5'],
  [/ (a30|a800) /, '8.0'],
  [/ (a10|a16|a40|rtx ?30[5-9]0|rtx ?a[2456][05]00) /, '8.6'],
  [/ (l20|l40|rtx ?40[5-9]0|ada) /, '8.9'],
  [/ (h20|h800|gh200|hopper) /, '9.0'],
  [/ gb300 /, '10.3'],
  [/ (rtx ?50[5-9]0|rtx .*blackwell) /, '12.0'],
  [/ (gb10|dgx spark) /, '12.1'],
];

/** Reads `A10G`, `RTX 4090`, `NVIDIA A100-SXM4-80GB`, `g5.xlarge`, `8.6` or `sm_86`. */
export function parseGpu(text: string): AskedGpu {
  const folded = text.trim().toLowerCase();
  const [, major, minor] = /^([1-9]\d?)\.(\d)$/.exec(folded) ?? /^(?:sm_?)?([3-9]|1\d)(\d)$/.exec(folded) ?? [];
  if (major) return { capability: `${major}.${minor}` };
  const words = ` ${folded.replace(/[^a-z\d]+/g, ' ')} `;
  const gpu = GPUS.find(
    ({ name, families }) => words.includes(` ${name.toLowerCase()} `) || families.includes(folded.replace(/\..*/, '')),
  );
  if (gpu) return gpu;
  const capability = OTHER_GPUS.find(([name]) => name.test(words))?.[1];
  if (capability) return { name: words.trim().toUpperCase(), capability };
  throw new InvalidArgumentError(
    `Give a compute capability such as 8.6, an EC2 instance type such as g5.xlarge, or one of ${GPUS.map(({ name }) => name).join(', ')}.`,
  );
}
