export { Bisection, type BisectOptions, type Conclusion, type Probe, type Prober } from './bisection';
export { tally } from './evidence';
export type { Candidate, Span } from './span';
export { type Answer, accidentOf, hasSymptom } from './symptom';
