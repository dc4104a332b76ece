import * as z from 'zod';

/** What one test job did with one wheel that it installed. Extensions are named by their paths in the wheel. */
export const WheelUse = z.object({
  /** Whether any Python process of the job's command loaded a module of the wheel. */
  imported: z.boolean(),
  /** The compiled extensions that such a process loaded. */
  loaded: z.array(z.string()),
  /** The compiled extensions that none did. */
  neverLoaded: z.array(z.string()),
});
export type WheelUse = z.infer<typeof WheelUse>;

/** What several tests did with one wheel between them: an extension was never loaded if none of them loaded it. */
export function combineUse(uses: readonly WheelUse[]): WheelUse {
  const loaded = new Set(uses.flatMap((use) => use.loaded));
  const neverLoaded = new Set(uses.flatMap((use) => use.neverLoaded).filter((path) => !loaded.has(path)));
  return {
    imported: uses.some((use) => use.imported),
    loaded: [...loaded].sort(),
    neverLoaded: [...neverLoaded].sort(),
  };
}

/** What the evidence of a job can show, by the codes that the job's `allow` accepts. The first two can fail a test. */
export const USE_CODES = {
  'other-copy': 'The command installed or loaded a copy of a package that differs from the wheel under test.',
  'checkout-module': 'A module of the project came from the checkout, because the wheel lacks it.',
  'never-imported': 'A wheel was installed, but the command never imported it.',
  'extension-not-loaded': "A compiled extension failed to load, or a GPU test loaded none of a wheel's compiled code.",
  'mostly-skipped': 'More than half of the tests of a GPU job were skipped.',
  'empty-session': 'One call of pytest ran no test, although another did.',
  'gpu-unused': 'A job had a GPU, and its command was never seen to use it.',
} as const;
export type UseCode = keyof typeof USE_CODES;
