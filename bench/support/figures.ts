export function median(samples: readonly number[]): number {
  return samples.toSorted((a, b) => a - b)[Math.floor(samples.length / 2)] ?? Number.NaN;
}

/** Prints a ratio beside its target, and makes the benchmark exit 1 if it misses. */
export function judge(what: string, ratio: number, bound: 'at most' | 'at least', target: number): void {
  const met = bound === 'at most' ? ratio <= target : ratio >= target;
  console.log(`${what}: ${ratio.toFixed(2)} times (${bound} ${target}: ${met ? 'met' : 'MISSED'})`);
  if (!met) process.exitCode = 1;
}

/** The seconds that `work` takes. */
export function timed(work: () => unknown): number {
  const began = performance.now();
  work();
  return (performance.now() - began) / 1000;
}
