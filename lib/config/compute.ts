import { distance } from 'fastest-levenshtein';
import { quote } from '../base/quote';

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

export function gpuCount({ family, size }: ComputeSize): number {
  if (family !== 'gpu') return 0;
  return size === 'large' ? 4 : 1;
}

const SIZE_LIKE = /^(cpu|gpu|arm|arm64|x86|build_general1)?[-_. ]?(nano|micro|tiny|small|medium|large|\d*x+l(arge)?)?$/;

export function computeProblem(name: string): string | undefined {
  if (SIZES.has(name)) return undefined;
  const folded = name.toLowerCase().slice(0, 100);
  const isMistyped = SIZE_LIKE.test(folded) || [...SIZES.keys()].some((size) => distance(folded, size) <= 2);
  // `prepare` is the compute of the job of that name.
  if (!isMistyped && name !== 'prepare' && /^[A-Za-z0-9][\w-]{0,63}$/.test(name)) return undefined;
  const family = [...SIZES.keys()].filter((size) => size.slice(0, 3) === folded.slice(0, 3));
  const sizes = family.length > 0 ? family : [...SIZES.keys()];
  return `There is no compute ${quote(name)}. Use ${sizes.join(', ')}, or a fleet whose name is not like a size.`;
}
