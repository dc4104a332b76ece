// What a release's record says of each wheel's tests, and the words in which every report shows it.
import * as z from 'zod';
import { firstOf } from '../../base/text';
import { builtFor } from '../../wheels/runs-on';
import { combineUse, type WheelInfo, WheelUse } from '../../wheels/wheel-info';

export const TestGpu = z.object({
  model: z.string(),
  capability: z.string().optional(),
  driver: z.string().optional(),
});
export type TestGpu = z.infer<typeof TestGpu>;

/** A fault that a job's `allow` accepted. */
export const Accepted = z.object({ code: z.string(), message: z.string() });
export type Accepted = z.infer<typeof Accepted>;

/** What one test that passed showed of one wheel that it installed. */
export const WheelEvidence = z.object({
  job: z.string(),
  /** Absent if the test ran without a GPU. */
  gpu: TestGpu.optional(),
  /** Whether the test was seen to use that GPU. Absent from what earlier releases stored. */
  gpuUsed: z.boolean().optional(),
  /** Absent if the test's result does not say, as a pass that version 0.1.0 cached does not. */
  use: WheelUse.optional(),
  accepted: z.array(Accepted).optional(),
});
export type WheelEvidence = z.infer<typeof WheelEvidence>;

const MOST_NAMES = 6;

/** Whether a test that had a GPU tested a wheel on it: it used both. What a record does not say is not held against it. */
export function isTestedOnGpu({ gpuUsed, use }: Pick<WheelEvidence, 'gpuUsed' | 'use'>): boolean {
  return gpuUsed !== false && use?.imported !== false && use?.extensionLoaded !== false;
}

/** The distinct GPUs that a wheel was tested on. */
export function testedGpus(evidence: readonly WheelEvidence[]): TestGpu[] {
  const gpus = evidence.filter(isTestedOnGpu).flatMap(({ gpu }) => gpu ?? []);
  return [...new Map(gpus.map((gpu) => [gpuLabel(gpu), gpu])).values()];
}

/** `NVIDIA A10G (8.6, driver 550.90.07)` */
export function gpuLabel({ model, capability, driver }: TestGpu): string {
  const details = [capability, driver && `driver ${driver}`].filter(Boolean);
  return details.length > 0 ? `${model} (${details.join(', ')})` : model;
}

/** Labelled facts about a wheel: first what it was built for, and then what its tests showed. Unknowns are left out. */
export function wheelFacts(wheel: Pick<WheelInfo, 'audit'> & { evidence?: WheelEvidence[] }): [string, string][] {
  const { audit, evidence = [] } = wheel;
  const uses = evidence.flatMap(({ job, use }) => (use ? { job, ...use } : []));
  const importers = uses.filter(({ imported }) => imported).map(({ job }) => job);
  const { loaded, neverLoaded } = combineUse(uses);
  // A test whose result does not say may have loaded anything.
  const isAllKnown = uses.length > 0 && uses.length === evidence.length;
  const accepted = evidence.flatMap(({ accepted = [] }) => accepted.map(({ code }) => code));
  const facts: [string, string[]][] = [
    ['Built for', builtFor(audit)],
    ['Tested on', testedGpus(evidence).map(gpuLabel)],
    ['Imported by', isAllKnown && importers.length === 0 ? ['no test'] : importers],
    ['Extensions loaded', loaded],
    ['Never loaded', isAllKnown ? neverLoaded : []],
    ['Allowed', [...new Set([...(audit?.accepted ?? audit?.allowed ?? []), ...accepted])]],
  ];
  return facts
    .filter(([, items]) => items.length > 0)
    .map(([label, items]) => [label, label === 'Built for' ? items.join(', ') : firstOf(items, MOST_NAMES)]);
}

/** What a release's record keeps of one benchmark, for later runs to compare theirs with. */
export const Figure = z.object({
  /** If several files of a job have the same name, it is followed by its file: `BM_gemm (fp16.json)`. */
  name: z.string(),
  /** The median time of one call. */
  seconds: z.number().positive(),
  /** The file that it was read from, or the call of pytest that measured it. */
  file: z.string().optional(),
  /** It was too slow, and its run accepted that. Faster figures from before it count no longer. */
  accepted: z.boolean().optional(),
});
export type Figure = z.infer<typeof Figure>;

export const Figures = z.object({
  /** The model of the GPU or, for a job without one, of the processor. */
  hardware: z.string(),
  /** The run that measured them. A cached pass brings the same figures to several releases. */
  measuredIn: z.string().optional(),
  benchmarks: z.array(Figure),
});
export type Figures = z.infer<typeof Figures>;
