export interface ComputeSize {
  readonly family: 'cpu' | 'arm' | 'gpu';
  readonly size: 'small' | 'medium' | 'large' | 'xlarge' | '2xlarge';
}

const GENERAL_SIZES = ['small', 'medium', 'large', 'xlarge', '2xlarge'] as const;
const ALL: readonly ComputeSize[] = [
  ...(['cpu', 'arm'] as const).flatMap((family) => GENERAL_SIZES.map((size) => ({ family, size }))),
  { family: 'gpu', size: 'small' },
  { family: 'gpu', size: 'large' },
];
const SIZES = new Map(ALL.map((size) => [`${size.family}-${size.size}`, size]));

/** The on-demand machine that `name` stands for, or undefined for the name of a fleet. */
export function computeSize(name: string): ComputeSize | undefined {
  return SIZES.get(name);
}
